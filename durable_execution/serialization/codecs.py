"""Chooses how a value becomes text: by the user's serializer, by its declared type, or by what it is."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Protocol, get_args

from durable_execution.errors import SerializationError
from durable_execution.serialization import plain, records, tagged
from durable_execution.serialization.faults import ValueFault, clip, safe_str, type_name, v1_fault
from durable_execution.serialization.json_text import has_surrogate, parse
from durable_execution.serialization.masking import refuse_masked
from durable_execution.serialization.repeats import refuse_repeats
from durable_execution.serialization.shapes import Check, anything, as_declared, json_check, outer_check
from durable_execution.serialization.signatures import UNDECLARED, Presumed

if TYPE_CHECKING:
    from durable_execution.serialization.adapters import Adapter

# Bounded, because a class defined in a handler is a new type in each invocation.
_CACHED_TYPES = 256

_UNDECLARED_START = '{"$t":"undeclared","v":'

_WRITE_FIX = "Correct the value or its declared type, or pass a serializer."
_STORED_FIX = "Keep the declared type and serializer compatible with what running executions have stored."
_EXTERNAL_FIX = "Send JSON that matches the declared type, or change that type."


class Serializer(Protocol):
    """Turns values into text and back. The text may be anything, even empty, and is stored unchanged."""

    def serialize(self, value: Any, /) -> str:
        """The text to store or send. What it raises becomes a `SerializationError`."""

    def deserialize(self, text: str, /) -> Any:
        """The value that the caller gets, on the first run as on every replay."""


class Codec(Protocol):
    """Both methods raise only SerializationError."""

    def encode(self, value: Any) -> str: ...

    def decode(self, text: str) -> Any: ...


def stored_codec(declared: Any, serializer: Serializer | None) -> Codec:
    """For results that this package writes and reads back. Types are kept, declared or not."""
    if serializer is not None:
        return _SerializerCodec(serializer)
    if type(declared) is Presumed:
        return _PresumedCodec(stored_codec(declared.declared, None), _write_undeclared, _read_undeclared)
    try:
        return _stored_codec(declared, _order_of(declared))
    except TypeError:  # Annotated metadata need not be hashable
        return _stored_codec.__wrapped__(declared, ())


def external_codec(declared: Any, serializer: Serializer | None) -> Codec:
    """For text that others write or read. It is plain JSON, and only the declared type decides what it becomes."""
    if serializer is not None:
        return _SerializerCodec(serializer)
    if type(declared) is Presumed:
        loose = external_codec(UNDECLARED, None)
        return _PresumedCodec(external_codec(declared.declared, None), loose.encode, loose.decode)
    try:
        return _external_codec(declared, _order_of(declared))
    except TypeError:
        return _external_codec.__wrapped__(declared, ())


def _order_of(declared: Any) -> tuple[Any, ...]:
    """Part of a cache's key, as `A | B` equals `B | A` but is not read alike."""
    if declared is UNDECLARED or type(declared) is type:
        return ()
    return tuple((argument, _order_of(argument)) for argument in get_args(declared))


@lru_cache(_CACHED_TYPES)
def _stored_codec(declared: Any, _order: object) -> Codec:
    if (check := json_check(declared)) is not None:
        return _JsonCodec(declared, partial(_write_as, declared), tagged.read, check, _STORED_FIX)
    try:
        adapter = _adapter(declared)
    except Exception:
        codec = _JsonCodec(declared, tagged.write, tagged.read, outer_check(declared), _STORED_FIX)
    else:
        codec = _JsonCodec(declared, adapter.write_stored, adapter.read_stored, anything, _STORED_FIX)
    codec.doubted = declared
    return codec


@lru_cache(_CACHED_TYPES)
def _external_codec(declared: Any, _order: object) -> Codec:
    write, read, fix, adapter = plain.write, parse, _EXTERNAL_FIX, None
    if (check := json_check(declared)) is None:
        try:
            adapter = _adapter(declared)
        except Exception as error:
            check = outer_check(declared)
            reason = clip(safe_str(error).partition("\n")[0], 300)
            fix = f"Declare a type that pydantic can read, or pass a serializer. pydantic says: {reason}"
        else:
            write, read, check = adapter.write_external, adapter.read_external, anything

    def write_unmasked(value: Any) -> str:
        refuse_masked(value, text := write(value))
        return text

    codec = _JsonCodec(declared, write_unmasked, lambda text: read(text or "null"), check, fix)
    codec.adapter = adapter
    return codec


def _write_as(declared: Any, value: Any) -> str:
    try:
        return tagged.write(value)
    except ValueFault as fault:
        if fault.is_too_deep:
            raise
        return tagged.write(as_declared(declared, value))


def refusal(codec: object) -> str | None:
    """Why no result could be stored by this codec, if its declared type shows that."""
    return codec.refusal() if isinstance(codec, _JsonCodec) else None


def adapter_of(codec: Codec) -> Adapter | None:
    """What validates the text that an external codec reads, if pydantic does."""
    return codec.adapter if isinstance(codec, _JsonCodec) else None


def _adapter(declared: Any) -> Adapter:
    from durable_execution.serialization.adapters import Adapter

    if isinstance(declared, type) and records.is_v1_model(declared):
        raise v1_fault(declared)
    return Adapter(declared)


class _JsonCodec:
    adapter: Adapter | None = None
    doubted: Any = UNDECLARED
    """The declared type, until it is known that some value of it could be stored."""

    def __init__(
        self, declared: Any, write: Callable[[Any], str], read: Callable[[str], Any], check: Check, read_fix: str
    ) -> None:
        self._as = "" if json_check(declared) is anything else f" as {type_name(declared)}"
        self._write = write
        self._read = read
        self._check = check
        self._read_fix = read_fix

    def encode(self, value: Any) -> str:
        try:
            refuse_repeats(value)  # first, as the check too follows every reference
            self._check(value)
            return self._write(value)
        except Exception as error:
            action = f"Cannot serialize a value of type {type_name(type(value))}{self._as}"
            raise _failure(action, error, _WRITE_FIX) from _cause(error)

    def decode(self, text: str) -> Any:
        try:
            value = self._read(text)
            self._check(value)
        except Exception as error:
            raise _failure(f"Cannot read the payload{self._as}", error, self._read_fix) from _cause(error)
        return value

    def refusal(self) -> str | None:
        if self.doubted is UNDECLARED:
            return None
        from durable_execution.serialization.hopeless import fault_in

        if (fault := fault_in(self.doubted)) is None:
            self.doubted = UNDECLARED
            return None
        return f"No value can be stored{self._as}: {fault}. {fault.fix}"


class _PresumedCodec:
    """Goes by the declared type where the value has it, and otherwise as if none were declared."""

    def __init__(self, declared: Codec, write: Callable[[Any], str], read: Callable[[str], Any]) -> None:
        self._declared = declared
        self._write = write
        self._read = read

    def encode(self, value: Any) -> str:
        try:
            return self._declared.encode(value)
        except SerializationError:
            with suppress(SerializationError):
                return self._write(value)
            raise

    def decode(self, text: str) -> Any:
        try:
            return self._declared.decode(text)
        except SerializationError:
            with suppress(SerializationError):
                return self._read(text)
            raise


def _write_undeclared(value: Any) -> str:
    return _UNDECLARED_START + stored_codec(UNDECLARED, None).encode(value) + "}"


def _read_undeclared(text: str) -> Any:
    if not text.startswith(_UNDECLARED_START):
        raise SerializationError("It was stored by its declared type.")
    return stored_codec(UNDECLARED, None).decode(text)


class _SerializerCodec:
    def __init__(self, serializer: Serializer) -> None:
        self._serializer = serializer

    def encode(self, value: Any) -> str:
        try:
            text: object = self._serializer.serialize(value)
        except Exception as error:
            action = f"{self._name}.serialize() failed on a value of type {type_name(type(value))}"
            raise _failure(action, error, "Correct the serializer or the value.") from error
        if not isinstance(text, str):
            raise SerializationError(
                f"{self._name}.serialize() returned {type_name(type(text))}. Return a str; use base64 for binary data."
            )
        if has_surrogate(text):
            raise SerializationError(
                f"{self._name}.serialize() returned a lone surrogate, which UTF-8 cannot carry. Escape it."
            )
        return text

    def decode(self, text: str) -> Any:
        try:
            return self._serializer.deserialize(text)
        except Exception as error:
            fix = "It must read all that was written for running executions."
            raise _failure(f"{self._name}.deserialize() failed", error, fix) from error

    @property
    def _name(self) -> str:
        return str(getattr(self._serializer, "__name__", type(self._serializer).__name__))


def _failure(action: str, error: Exception, fix: str) -> SerializationError:
    if isinstance(error, ValueFault):
        return SerializationError(f"{action}: {error}. {error.fix or fix}")
    return SerializationError(f"{action}: {type(error).__name__}: {clip(safe_str(error), 500).rstrip('.')}. {fix}")


def _cause(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, ValueFault) else error
