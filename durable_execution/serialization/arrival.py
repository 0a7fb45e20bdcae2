"""Finds where a value would be changed by being written as JSON and validated again."""

import dataclasses
from enum import Enum
from typing import Any

from durable_execution.serialization import records
from durable_execution.serialization.faults import clip

_SEQUENCES = (list, tuple)


def change_in(sent: Any, read: Any, path: str, *, is_typed: bool = False) -> str | None:
    """Outside dataclasses and models, a value may become JSON's nearest type or the declared one, as any input does."""
    if records.is_record(type(sent)):
        if records.same_class(type(sent), type(read)):
            fields = _fields(read)
            return _first([(item, fields.get(name), f"{path}.{name}") for name, item in _fields(sent).items()], True)
        if not is_typed and type(read) is dict:
            return None
    elif isinstance(sent, _SEQUENCES) and isinstance(read, _SEQUENCES) and len(sent) == len(read):
        return _first(
            [(*pair, f"{path}[{index}]") for index, pair in enumerate(zip(sent, read, strict=True))], is_typed
        )
    elif isinstance(sent, dict) and isinstance(read, dict) and sent.keys() == read.keys():
        return _first([(item, read[key], f"{path}[{key!r}]") for key, item in sent.items()], is_typed)
    elif not is_typed or _is_equal(sent, read):
        return None
    return f"{path} would arrive as {clip(repr(read), 100)}, not {clip(repr(sent), 100)}"


def _first(parts: list[tuple[Any, Any, str]], is_typed: bool) -> str | None:
    return next(filter(None, (change_in(*part, is_typed=is_typed) for part in parts)), None)


def _fields(record: Any) -> dict[str, Any]:
    return records.dataclass_fields(record) if dataclasses.is_dataclass(record) else dict(record)


def _is_equal(sent: Any, read: Any) -> bool:
    kind = type(sent)
    cannot_compare = (
        kind is type(read)
        and not any("__eq__" in vars(base) for base in kind.__mro__[:-1])
        and not isinstance(sent, Enum)
    )
    try:
        return cannot_compare or bool(sent == read)
    except (TypeError, ValueError):  # as an array's comparison does
        return type(sent) is type(read)
