"""Digests of the plain data that a call is given. They go into ids, so how a value is spelled is a stored format."""

import contextlib
import dis
import zlib
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from enum import Enum
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any, cast

from ..cpython import code_at
from ..serialization import records
from .ids import FIXED, UNORDERED, Fingerprint, short_digest

_VALUES = 64
"""How many values of each argument are looked at. The first ones tell most calls apart, and a replay pays for each."""
_SHORT = 64
_CHARACTERS = 16_384
"""How much is looked at, at each end of a text."""
_UNKNOWN = "?"
_NUMBERS = frozenset({type(None), bool, int, float})
_BY_TEXT = frozenset({"decimal", "fractions", "ipaddress", "pathlib", "uuid"})
"""The modules of values that equal text stands for. They are not imported, as that would slow a cold start."""
_MAPPINGS = frozenset({dict, OrderedDict, Counter, defaultdict})
_EMPTY_FACTORIES = (list, dict, set, tuple, frozenset)


def fingerprint(body: Any, args: Sequence[Any], *, callers_depth: int = 1) -> Fingerprint:
    """A digest of the arguments, and one of the call's subject: the texts among them and in what the body captured.

    The second shows a swap when something else, such as an index or a `ctx.uuid4()`, stays with the position.
    `callers_depth` counts the frames above the one that calls this, up to the one that may have defined the body.
    """
    subject: list[Any] = []
    if body is not None and (type(body) is not FunctionType or body.__closure__ or body.__defaults__):
        body, args = _unwrapped(body, args)
        captured = list(_captured(body, code_at(callers_depth + 1)))
        subject = [value for value in captured if type(value) is str] or captured
    if subject or len(args) > 1:
        subject += [arg for arg in args if type(arg) is str]
    return _digest(args), _digest(subject) if subject else ""


def map_fingerprint(items: Iterable[Any]) -> Fingerprint:
    return short_digest(";".join(map(spell, items))), ""


def bulk_fingerprint(items: Sequence[Any]) -> Fingerprint:
    """In pieces, as the text of a million items would not fit in memory."""
    pieces = (map_fingerprint(items[start : start + 1000])[0] for start in range(0, len(items), 1000))
    return short_digest(";".join(pieces)), ""


def parallel_fingerprint(branches: Iterable[tuple[str, Any, Sequence[Any]]]) -> Fingerprint:
    """From each branch's name, body and arguments.

    A list, a dict or a set may be a cache or a log rather than data, and any edit can change what a body captures. So
    those may change, but not from one branch to another.
    """
    fixed, containers, changeable = [], [], []
    caller = code_at(2)
    for name, given_body, given_args in branches:
        body, args = _unwrapped(given_body, given_args)
        fixed.append(f"{name!a}({','.join(spell(arg) for arg in args if not isinstance(arg, list | dict | set))})")
        containers.append(",".join(spell(arg) for arg in args if isinstance(arg, list | dict | set)))
        changeable.append(",".join([containers[-1], *map(spell, _captured(body, caller))]))
    parts = [short_digest(";".join(each)) for each in (fixed, containers, sorted(changeable), changeable)]
    return parts[0][FIXED] + parts[1][FIXED.stop :], parts[2][UNORDERED] + parts[3][UNORDERED.stop :]


def _unwrapped(body: Any, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    while isinstance(body, partial):
        args, body = (*body.args, *args, *(body.keywords[name] for name in sorted(body.keywords))), body.func
    return body, args


def _digest(values: Iterable[Any]) -> str:
    text = ""
    for value in values:
        if (spelled := spell(value)) != _UNKNOWN:
            text = f"{text},{spelled}" if text else spelled
    return text and short_digest(text)


def spell(value: Any) -> str:
    """Text that is the same for equal values in any process. What has no such form is spelled "?"."""
    if type(value) is str and len(value) <= _SHORT:
        return ascii(value)
    if type(value) is int:
        return hex(value)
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
            if len(value) <= _SHORT:
                return ascii(value)
            ends = value if len(value) <= 2 * _CHARACTERS else value[:_CHARACTERS] + value[-_CHARACTERS:]
            return f"{len(value)}#{zlib.crc32(ends if cls is bytes else ends.encode('utf-8', 'surrogatepass'))}"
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
        if cls is timedelta or (cls.__module__.partition(".")[0] in _BY_TEXT and _is_value(value)):
            return str(value)
        if records.is_record(cls):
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


def _is_value(value: Any) -> bool:
    """Whether it hashes by what it holds. Such a thing does not change, and a set of them has no fixed order."""
    hashing: object = type(value).__hash__
    return hashing is not None and hashing is not object.__hash__ and type(value) not in _NUMBERS


def _captured(body: Any, caller: CodeType) -> Iterator[Any]:
    """The values that a body holds on to, as in `lambda step, token: pay(who)` or `customer.pay`."""
    if type(body) is not FunctionType:
        return filter(_is_value, [body.__self__ if isinstance(body, MethodType) else body])
    held = list(body.__defaults__ or ())
    for index in _steady_cells(body.__code__, caller):
        with contextlib.suppress(ValueError):  # not assigned yet
            held.append(body.__closure__[index].cell_contents)  # type: ignore[index]
    return filter(_is_value, held)


@lru_cache(1024)
def _steady_cells(body: CodeType, caller: CodeType) -> list[int]:
    """Leaves out the variables that the body, or a function beside it, assigns. A replay may skip those functions."""
    assigned = {*_assigned_in(body), *(name for inner in _inner_code(caller) for name in _assigned_in(inner))}
    return [index for index, name in enumerate(body.co_freevars) if name not in assigned]


def _assigned_in(code: CodeType) -> Iterator[str]:
    stored = (each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF")
    yield from (name for name in stored if name in code.co_freevars)
    for inner in _inner_code(code):
        yield from _assigned_in(inner)


def _inner_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]
