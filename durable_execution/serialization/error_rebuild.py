"""Makes an exception from its record, without calling its `__init__`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from types import BuiltinFunctionType
from typing import Any

from durable_execution.errors import StepError
from durable_execution.serialization import botocore_errors, http_objects
from durable_execution.serialization.classes import descendants, find_class, name_of, named, stand_in
from durable_execution.serialization.error_capture import GAP, HTTP, TRACEBACK_NOTE, slots_of
from durable_execution.serialization.error_gaps import NotStored, guards
from durable_execution.serialization.error_trace import bare_name
from durable_execution.serialization.faults import MAX_DEPTH, ValueFault, safe_str
from durable_execution.serialization.json_text import TAG
from durable_execution.serialization.records import is_validation_error

Untag = Callable[[Any, int], Any]

_MAX_BASES = 32


def rebuild(record: Any, untag: Untag, depth: int) -> Exception:
    """The recorded class, else its nearest loaded base, else StepError. Raises if the record is malformed."""
    if depth > 2 * MAX_DEPTH:
        raise ValueFault("it is nested too deeply")
    parts = _Parts(record, untag, depth + 1)
    error = _first_that_builds(parts)
    if parts.cause is not None:
        vars(BaseException)["__cause__"].__set__(error, parts.cause)
    if parts.context is not None:
        vars(BaseException)["__context__"].__set__(error, parts.context)
    notes = list(parts.notes)
    if parts.lost:
        notes.append(f"Not kept when this error was stored: {', '.join(parts.lost)}")
    if parts.trace:
        notes.append(TRACEBACK_NOTE + "\n".join(parts.trace))
    if notes:
        vars(error)["__notes__"] = notes  # add_note() fails on a frozen dataclass
    return error


class _Parts:
    """A record, checked and decoded."""

    def __init__(self, record: Any, untag: Untag, depth: int) -> None:
        self._record = record
        self._untag = untag
        self._depth = depth
        self.name: str = self._get("class", str)
        if not self.name:
            raise ValueError("the record names no class")
        self.message: str = self._get("message", str)
        self.bases = self._texts("bases")[:_MAX_BASES]
        self.is_namesake: bool = self._get("namesake", bool)
        self.notes = self._texts("notes")
        self.trace = self._texts("trace")
        self.lost = self._texts("lost")
        self.args = tuple(self.part("an argument", node) for node in self._get("args", list))
        self.fields = {name: self.part(name, node) for name, node in self._get("fields", dict).items()}
        self.members = [rebuild(member, untag, depth) for member in self._get("exceptions", list)]
        self.cause = rebuild(record["cause"], untag, depth) if "cause" in record else None
        self.context = rebuild(record["context"], untag, depth) if "context" in record else None
        self.validation: dict[str, Any] = self._get("validation", dict)

    def part(self, name: str, node: Any) -> Any:
        """An argument or a field. The first release stored null for what it left out, and that still reads as None."""
        kind = node.get(TAG) if type(node) is dict else None
        gap = NotStored("argument" if name == "an argument" else f"attribute {name}")
        if kind == GAP:
            return gap
        if _has_own_tags(node) and kind is None:
            return {key: self.part(f"{name}[{key!r}]", item) for key, item in node.items()}
        try:
            return http_objects.build(node["c"], node["v"]) if kind == HTTP else self._untag(node, self._depth)
        except ValueFault:  # such as a class that only the skipped body would have imported
            self.lost.append(name)
            return gap

    def value(self, name: str, node: Any) -> Any:
        try:
            return self._untag(node, self._depth)
        except ValueFault:
            self.lost.append(name)
            return None

    def _get(self, key: str, cls: type) -> Any:
        part = self._record.get(key, cls())
        if type(part) is not cls:
            raise TypeError(f"{key} is not a {cls.__name__}")
        return part

    def _texts(self, key: str) -> list[str]:
        return [text for text in self._get(key, list) if type(text) is str]


def _has_own_tags(node: Any) -> bool:
    """Whether it is, or is a plain dict that holds, one of the forms that only an error's record has."""
    if type(node) is not dict:
        return False
    return node[TAG] in (GAP, HTTP) if TAG in node else any(map(_has_own_tags, node.values()))


def _first_that_builds(parts: _Parts) -> Exception:
    # A context's record has a bare name, as too little of it is kept to make its class.
    for name in (parts.name, *parts.bases) if ":" in parts.name else ():
        # An extension's class may refuse to be made this way; then a base has to do.
        with suppress(Exception):
            cls = botocore_errors.find(name) if botocore_errors.owns(name) else find_class(name, BaseException)
            if cls is None:
                continue
            if parts.is_namesake and name == parts.name:
                cls = _namesake_below(cls, parts.bases)
            # Raised in workflow code, these would cancel it, end a coroutine or exit the process.
            if not issubclass(cls, Exception) or issubclass(cls, StopIteration):
                break
            return _build_with_message(cls, parts)
    return StepError(parts.message, error_type=bare_name(parts.name))


def _namesake_below(base: type[Any], bases: list[str]) -> type[Any]:
    """The subclass that goes by the name of `base` and has the most of the recorded bases."""
    fitting = [
        cls for cls in named(name_of(base), descendants(base)) if all(_is_among(b, bases) for b in cls.__mro__[1:])
    ]
    return max(reversed(fitting), key=lambda cls: len(cls.__mro__), default=base)


def _is_among(cls: type, names: list[str]) -> bool:
    return name_of(cls) in names or not issubclass(cls, Exception) or cls is Exception


def _build_with_message(cls: type[Exception], parts: _Parts) -> Exception:
    if is_validation_error(cls):
        return _build_validation_error(cls, parts)
    if any(type(item) is NotStored for item in parts.fields.values()):
        with suppress(Exception):  # if the class refuses subclasses, the attribute raises when it is used instead
            cls = stand_in((cls,), **guards(cls, parts.message))
    if issubclass(cls, BaseExceptionGroup):  # its message counts the members, and some may not have fitted
        return _build(cls, parts.args, parts)
    for args in (parts.args, (parts.message,)):
        error = _build(cls, args, parts)
        if safe_str(error) == parts.message:
            return error
    # Its __str__ needs something that was not kept.
    message = parts.message
    with suppress(Exception):
        return _build(stand_in((cls,), __str__=lambda self: message), parts.args, parts)
    return _build(cls, parts.args, parts)


def _build(cls: type[Exception], args: tuple[Any, ...], parts: _Parts) -> Exception:
    error: Exception
    if issubclass(cls, BaseExceptionGroup):
        args = (parts.args[0] if parts.args else "", parts.members)
        error = BaseExceptionGroup.__new__(cls, *args)
    else:
        error = _native_new(cls)(cls)
    # Through the descriptors, as the class may be frozen or define properties of these names.
    vars(BaseException)["args"].__set__(error, args)
    slots = slots_of(cls)
    for name, item in parts.fields.items():
        if name in slots:
            with suppress(AttributeError, TypeError):  # read-only, or a number that was not kept
                slots[name].__set__(error, item)
        elif not name.startswith("__"):
            vars(error)[name] = item
    return error


def _native_new(cls: Any) -> Any:
    """The `__new__` of the builtin that gives the class its layout."""
    while not isinstance(new := vars(cls).get("__new__"), BuiltinFunctionType):
        cls = cls.__base__
    return new


def _build_validation_error(cls: Any, parts: _Parts) -> Exception:
    from pydantic_core import PydanticCustomError, PydanticKnownError

    lines = []
    for line in parts.validation["errors"]:
        context = {key: parts.value(key, node) for key, node in line["ctx"].items()} or None
        details = {"loc": tuple(line["loc"]), "input": parts.value("input", line["input"])}
        details["type"] = PydanticCustomError(line["type"], line["msg"], context)
        with suppress(KeyError, TypeError):  # not one of pydantic's own types
            if PydanticKnownError(line["type"], context).message() == line["msg"]:
                details |= {"type": line["type"]} | ({"ctx": context} if context else {})
        lines.append(details)
    error: Exception = cls.from_exception_data(parts.validation["title"], lines)
    return error
