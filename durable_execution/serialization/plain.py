"""Untagged JSON, for readers that know nothing of this package."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from math import isfinite
from typing import Any

from durable_execution.serialization import records, scalars
from durable_execution.serialization.faults import MAX_DEPTH, ValueFault, clip, error_name, safe_str, too_deep, v1_fault
from durable_execution.serialization.json_text import dump
from durable_execution.serialization.repeats import bounded_str


def write(value: Any) -> str:
    return dump(_plain(value, 0))


def summarize(error: BaseException) -> dict[str, str]:
    return {"type": error_name(error), "message": bounded_str(error)}


def _plain(value: Any, depth: int) -> Any:
    cls = type(value)
    if cls is str or cls is int or cls is bool or value is None:
        return value
    if isinstance(value, float):
        if not isfinite(value):
            raise ValueFault(f"JSON has no {value}", "Use None or a string in its place.")
        return value
    if isinstance(value, Enum):
        return _plain(value.value, depth)
    if isinstance(value, BaseException):
        return summarize(value)
    if (builtin := scalars.from_numpy(value)) is not value:
        return _plain(builtin, depth)
    if records.is_v1_model(cls):
        raise v1_fault(cls)
    is_record = records.is_dataclass(cls) and not hasattr(cls, "__pydantic_serializer__")
    if not is_record and not isinstance(value, (dict, list, tuple, set, frozenset)):
        return _by_pydantic(value)
    if depth >= MAX_DEPTH:
        raise too_deep()
    if is_record:
        return _plain_dict(records.dataclass_fields(value), depth + 1)
    if isinstance(value, dict):
        return _plain_dict(value, depth + 1)
    items = _plain_items(value, depth + 1)
    return sorted(items, key=dump) if isinstance(value, (set, frozenset)) else items


def _plain_items(items: Iterable[Any], depth: int) -> list[Any]:
    tree = []
    try:
        for item in items:
            tree.append(_plain(item, depth))
    except ValueFault as fault:
        fault.at_item(len(tree))
        raise
    return tree


def _plain_dict(mapping: dict[Any, Any], depth: int) -> dict[str, Any]:
    tree = {}
    try:
        for key, item in mapping.items():
            name = key if type(key) is str else _plain_key(key)
            if name in tree:
                raise ValueFault(f"two keys are both written as {clip(name, 40)!r}", "Use keys of one type.")
            tree[name] = _plain(item, depth)
    except ValueFault as fault:
        fault.at_item(key)
        raise
    return tree


def _plain_key(key: Any) -> str:
    name: str = str(key) if type(key) is int else next(iter(_by_pydantic({key: None})))
    return name


def _by_pydantic(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    unknown: list[type] = []

    def fallback(part: Any) -> Any:
        if isinstance(part, BaseException):
            return summarize(part)
        unknown.append(type(part))
        return None

    fix = "Use JSON values, a dataclass or a pydantic model, or pass a serializer."
    try:
        tree = to_jsonable_python(value, by_alias=True, inf_nan_mode="null", fallback=fallback)
    except Exception as error:
        raise ValueFault(f"{type(value).__qualname__} has no JSON form ({clip(safe_str(error), 200)})", fix) from error
    if unknown:
        raise ValueFault(f"{unknown[0].__qualname__} has no JSON form", fix)
    return tree
