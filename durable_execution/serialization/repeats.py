"""Finds values that are small in memory but vast as text, because they hold the same parts many times."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from durable_execution.serialization import records
from durable_execution.serialization.faults import MAX_DEPTH, ValueFault, args_of, safe_str, too_deep

_LIMIT_MB = 100
_LIMIT = _LIMIT_MB * 1024 * 1024
_VALUE_BYTES = 8
# Text this short takes little more room than the reference to it, so it is not worth remembering.
_SHORT = 64
_LARGE_INT = 10**_SHORT
# pydantic writes a declared type to this depth, which is past MAX_DEPTH.
_DEEPEST = 256
_SCALARS = frozenset({str, int, float, bool, type(None)})


def refuse_repeats(value: Any, *, in_error: bool = False) -> None:
    """Raises a ValueFault if writing `value` would repeat too much. Takes time in proportion to its size in memory."""
    if type(value) not in _SCALARS:
        walk = _Walk(as_text=False, in_error=in_error)
        walk.size(value, 0)
        if walk.repeated > _LIMIT:
            if walk.too_deep:
                raise too_deep()
            raise ValueFault(
                f"it holds the same objects so many times that their copies would take over {_LIMIT_MB} MB",
                "JSON cannot share a part, so keep each one once and refer to it by a key or an index.",
            )


def bounded_str(value: Any) -> str:
    """`safe_str`, with a placeholder for a value, or an exception's argument, that would repeat too much."""
    if isinstance(value, BaseExceptionGroup) or not _is_vast(value):  # a group's text leaves out its members
        return safe_str(value)
    if isinstance(value, BaseException):
        shown = Exception(*(_placeholder(arg) if _is_vast(arg) else arg for arg in args_of(value)))
        if shown.args and not _is_vast(shown):
            return safe_str(shown)
    return _placeholder(value)


def _placeholder(value: Any) -> str:
    return f"<{type(value).__name__} too large to show>"


def _is_vast(value: Any) -> bool:
    walk = _Walk(as_text=True, in_error=False)
    with suppress(Exception):  # a value's own code can fail in any way
        walk.size(value, 0)
    return walk.repeated > _LIMIT


class _Walk:
    """Visits each object once. Meeting one again adds its whole written size to `repeated`."""

    __slots__ = ("_as_text", "_in_error", "_sizes", "_visited", "repeated", "too_deep")

    def __init__(self, as_text: bool, in_error: bool) -> None:
        self.repeated = 0
        self.too_deep = False
        self._as_text = as_text
        self._in_error = in_error
        self._sizes: dict[int, int] = {}
        # A descriptor may make a new object on each read. Were that freed, another could take its id.
        self._visited: list[Any] = []

    def size(self, value: Any, depth: int) -> int:
        key = id(value)
        if (size := self._sizes.get(key)) is not None:
            self.repeated += size
            self.too_deep |= size == 0
            return size
        if depth > MAX_DEPTH:
            self.too_deep = True
            if depth > _DEEPEST:
                return 0
        self._sizes[key] = 0  # marks it as open, so that a cycle ends here
        self._visited.append(value)
        size = _VALUE_BYTES
        cls = type(value)
        parts: Iterable[Any] = ()
        if cls is list or cls is tuple:
            parts = value
        elif issubclass(cls, dict):
            parts = (*value, *value.values())
        elif issubclass(cls, (str, bytes, bytearray)):
            size += len(value)
        elif cls is int:
            size += value.bit_length() // 4
        elif issubclass(cls, BaseException) and not self._as_text:
            size += self._kept_of(value, depth + 1)
        else:
            parts = _parts(value)
        for part in parts:
            cls = type(part)
            if cls is str and (length := len(part)) <= _SHORT:
                size += _VALUE_BYTES + length
            elif (cls is int and abs(part) < _LARGE_INT) or cls is float or cls is bool or part is None:
                size += _VALUE_BYTES
            else:
                size += self.size(part, depth + 1)
        self._sizes[key] = size
        return size

    def _kept_of(self, error: BaseException, depth: int) -> int:
        """An exception is stored without an argument or field that repeats too much, so such a one does not count."""
        if self._in_error:  # how many others an exception leads to is bounded as it is recorded
            return 0
        self._in_error, kept = True, 0
        for part in (*args_of(error), *vars(error).values()):
            before, too_deep = self.repeated, self.too_deep
            size = self.size(part, depth)
            self.too_deep = too_deep
            if self.repeated - before > _LIMIT:
                self.repeated = before
            else:
                kept += size
        self._in_error = False
        return kept


def _parts(value: Any) -> Iterable[Any]:
    cls = type(value)
    if issubclass(cls, (list, tuple, set, frozenset, deque)):
        return list(value)
    if issubclass(cls, BaseException):
        if records.is_validation_error(cls):  # its text shows the inputs
            return [line["input"] for line in value.errors(include_url=False)]
        return args_of(value)
    if records.is_model(cls):
        return records.model_state(value).values()
    if hasattr(cls, "__dataclass_fields__") and records.is_dataclass(cls):  # the first test is the quicker
        return records.dataclass_state(value).values()
    return ()
