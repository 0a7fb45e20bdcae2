"""Chooses how a value becomes text: by the user's serializer, by its declared type, or by what it is."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

from durable_execution.errors import SerializationError
from durable_execution.serialization import plain, tagged
from durable_execution.serialization.faults import Fault, clip, safe_str, type_name
from durable_execution.serialization.json_text import has_surrogate, parse
from durable_execution.serialization.repeats import refuse_repeats
from durable_execution.serialization.shapes import Check, anything, json_check, outer_check

# Bounded, because a class defined in a handler is a new type in each invocation.
_CACHED_TYPES = 256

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
    try:
        return _stored_codec(declared)
    except TypeError:  # Annotated metadata need not be hashable
        return _stored_codec.__wrapped__(declared)


def external_codec(declared: Any, serializer: Serializer | None) -> Codec:
    """For text that others write or read. It is plain JSON, and only the declared type decides what it becomes."""
    if serializer is not None:
        return _SerializerCodec(serializer)
    try:
        return _external_codec(declared)
    except TypeError:
        return _external_codec.__wrapped__(declared)


@lru_cache(_CACHED_TYPES)
def _stored_codec(declared: Any) -> Codec:
    if (check := json_check(declared)) is None:
        try:
            adapter = _adapter(declared)
        except Exception:
            check = outer_check(declared)
        else:
            return _JsonCodec(declared, adapter.write_stored, adapter.read_stored, anything, _STORED_FIX)
    return _JsonCodec(declared, tagged.write, tagged.read, check, _STORED_FIX)


@lru_cache(_CACHED_TYPES)
def _external_codec(declared: Any) -> Codec:
    write, read, fix = plain.write, parse, _EXTERNAL_FIX
    if (check := json_check(declared)) is None:
        try:
            adapter = _adapter(declared)
        except Exception as error:
            check = outer_check(declared)
            reason = clip(safe_str(error).partition("\n")[0], 300)
            fix = f"Declare a type that pydantic can read, or pass a serializer. pydantic says: {reason}"
        else:
            write, read, check = adapter.write_external, adapter.read_external, anything
    return _JsonCodec(declared, write, lambda text: read(text or "null"), check, fix)


def _adapter(declared: Any) -> Any:
    from durable_execution.serialization.adapters import Adapter

    return Adapter(declared)


class _JsonCodec:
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
    if isinstance(error, Fault):
        return SerializationError(f"{action}: {error}. {error.fix or fix}")
    return SerializationError(f"{action}: {type(error).__name__}: {clip(safe_str(error), 500).rstrip('.')}. {fix}")


def _cause(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, Fault) else error
