"""Digests of the plain data that a call is given. They go into ids, so how a value is spelled is a stored format."""

from __future__ import annotations

import dis
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from enum import Enum
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any, cast

from ..runtime.ids import UNORDERED, Fingerprint, short_digest
from ..serialization import records

_VALUES = 64
"""How many values of each argument are looked at. The first ones tell most calls apart, and a replay pays for each."""
_CHARACTERS = 256
"""How much is looked at, at each end of a text."""
_UNKNOWN = "?"
_NUMBERS = frozenset({type(None), bool, int, float})
_BY_TEXT = frozenset({("uuid", "UUID"), ("decimal", "Decimal")})
_MAPPINGS = frozenset({dict, OrderedDict, Counter, defaultdict})
_EMPTY_FACTORIES = (list, dict, set, tuple, frozenset)


def fingerprint(body: Any, args: Sequence[Any], *, callers_depth: int = 1) -> Fingerprint:
    """`callers_depth` counts the frames above the one that calls this, up to the one that may have defined the body."""
    captured = ""
    if type(body) is not FunctionType:
        args = _bound(body, args)
    elif body.__closure__ or body.__defaults__:
        captured = _digest(_captured(body, sys._getframe(callers_depth + 1).f_code))
    return _digest(args), captured


def map_fingerprint(items: Iterable[Any]) -> Fingerprint:
    return short_digest(";".join(map(spell, items))), ""


def parallel_fingerprint(branches: Iterable[tuple[str, Any, Sequence[Any]]]) -> Fingerprint:
    """From each branch's name, body and arguments.

    A list, a dict or a set may be a cache or a log rather than data, so those have the second digest to themselves. Its
    first half is of them in any order, which tells a swap from any other change.
    """
    fixed, changeable = [], []
    for name, body, given in branches:
        args = _bound(body, given)
        fixed.append(f"{name!a}({','.join(spell(arg) for arg in args if not isinstance(arg, list | dict | set))})")
        changeable.append(",".join(spell(arg) for arg in args if isinstance(arg, list | dict | set)))
    unordered, ordered = short_digest(";".join(sorted(changeable))), short_digest(";".join(changeable))
    return short_digest(";".join(fixed)), unordered[:UNORDERED] + ordered[UNORDERED:]


def _bound(body: Any, args: Sequence[Any]) -> Sequence[Any]:
    while isinstance(body, partial):
        args, body = (*body.args, *args, *(body.keywords[name] for name in sorted(body.keywords))), body.func
    return args


def _digest(values: Iterable[Any]) -> str:
    text = ""
    for value in values:
        if (spelled := hex(value) if type(value) is int else spell(value)) != _UNKNOWN:
            text = f"{text},{spelled}" if text else spelled
    return text and short_digest(text)


def spell(value: Any) -> str:
    """Text that is the same for equal values in any process. What has no such form is spelled "?"."""
    if type(value) is str and len(value) <= _CHARACTERS:
        return ascii(value)
    try:
        return _Speller().spell(value)
    except Exception:  # a body's thread may be changing the value, or it is a class's own code that raises
        return _UNKNOWN


class _Speller:
    __slots__ = ("_left",)

    def __init__(self, values: int = _VALUES) -> None:
        self._left = values

    def spell(self, value: Any) -> str:
        self._left -= 1
        cls = type(value)
        if cls is str or cls is bytes:
            if len(value) > 2 * _CHARACTERS:
                return f"{value[:_CHARACTERS]!a}{len(value)}{value[-_CHARACTERS:]!a}"
            return ascii(value)
        if cls in _NUMBERS:
            return hex(value) if cls is int else repr(value)
        if cls is list or isinstance(value, tuple):
            return f"[{len(value)}:{self._each(value)}]"
        if cls in _MAPPINGS:
            return self._mapping(value)
        if cls is set or cls is frozenset:
            return f"{{{len(value)}:{','.join(sorted(self._unordered(value)))}}}"
        if isinstance(value, Enum):
            return ascii(value.name)
        if isinstance(value, date | time):
            return value.isoformat()
        if cls is timedelta or (cls.__module__, cls.__name__) in _BY_TEXT:
            return str(value)
        if records.is_model(cls) or records.is_dataclass(cls):
            return self._record(value)
        return _UNKNOWN

    def _each(self, values: Iterable[Any]) -> str:
        spelled = []
        for value in values:
            if self._left <= 0:
                break
            spelled.append(self.spell(value))
        return ",".join(spelled)

    def _unordered(self, values: Any) -> list[str]:
        """Each value gets an equal share, or which of them are looked at would depend on their order."""
        if not 0 < len(values) <= self._left:
            return []
        share = self._left // len(values)
        self._left -= len(values)
        return [_Speller(share).spell(value) for value in values]

    def _mapping(self, mapping: dict[Any, Any]) -> str:
        keys = self._unordered(mapping)
        pairs = sorted(zip(keys, mapping.values(), strict=False), key=lambda pair: pair[0])
        values = self._each(value for _, value in pairs) if len(set(keys)) == len(keys) else ""
        return f"{{{len(mapping)}:{','.join(sorted(keys))}:{values}}}"

    def _record(self, record: Any) -> str:
        fields, cls = {}, cast(Any, type(record))
        for name, default in _comparable_fields(cls):
            # So that adding a field with a default changes nothing for the executions that are in flight.
            if type(value := getattr(record, name, default)) is not type(default) or value != default:
                fields[name] = value
        return f"({','.join(fields)}:{self._each(fields.values())})"


@lru_cache(256)
def _comparable_fields(cls: Any) -> list[tuple[str, Any]]:
    """Names and defaults. A field that a factory can fill, as with an id or the time, is left out."""
    import dataclasses

    if records.is_model(cls):
        fields = [(name, field.default, field.default_factory) for name, field in cls.model_fields.items()]
    else:
        fields = [
            (field.name, field.default, field.default_factory) for field in dataclasses.fields(cls) if field.compare
        ]
    plain = [(name, default) for name, default, factory in fields if factory in (None, dataclasses.MISSING)]
    empty = [(name, factory()) for name, _, factory in fields if factory in _EMPTY_FACTORIES]
    return sorted(plain + empty, key=lambda field: field[0])


def _is_text(value: Any) -> bool:
    """What cannot change and is no number: these are what a set puts in another order in each process."""
    return isinstance(value, str | bytes | Enum | date) or (type(value).__module__, type(value).__name__) in _BY_TEXT


def _captured(body: Callable[..., Any], caller: CodeType) -> Iterator[Any]:
    """For a body that the caller defines, the caller's variables that it uses, as in `lambda step, token: pay(who)`."""
    if (cells := _callers_cells(body.__code__, caller)) is not None:
        yield from filter(_is_text, body.__defaults__ or ())
        for index in cells:
            try:
                value = body.__closure__[index].cell_contents  # type: ignore[index]
            except ValueError:  # not assigned yet
                continue
            if _is_text(value):
                yield value


@lru_cache(1024)
def _callers_cells(body: CodeType, caller: CodeType) -> list[int] | None:
    if body not in caller.co_consts:
        return None
    own = set(caller.co_cellvars) - set(_assigned_within(caller))
    return [index for index, name in enumerate(body.co_freevars) if name in own]


def _assigned_within(code: CodeType) -> Iterator[str]:
    """The variables that inner functions assign. A replay may skip those functions."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from (each.argval for each in dis.get_instructions(inner) if each.opname == "STORE_DEREF")
            yield from _assigned_within(inner)
