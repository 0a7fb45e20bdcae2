"""What it takes to turn a value that was read from plain JSON into the very value that was written."""

from collections import OrderedDict, defaultdict, deque
from typing import Any

from durable_execution.serialization import hidden, records, tagged
from durable_execution.serialization.faults import ValueFault
from durable_execution.serialization.json_text import dump
from durable_execution.serialization.shapes import plain_scalar

Patch = dict[str, Any]
"""Empty if there is nothing to do. Its keys are a stored format, which docs/values.md lists."""

_ABSENT = object()


class Comparison:
    def __init__(self) -> None:
        self.replaces = False
        """Whether JSON got some part wrong, rather than only leaving out what is not a field."""
        self.loses = False
        """Whether some attribute has no stored form."""

    def patch(self, value: Any, copy: Any, depth: int = 0) -> Patch:
        """Raises a ValueFault if a part that differs has no stored form."""
        cls = type(value)
        if cls is type(copy):
            if cls is str or cls is int or cls is bool or value is None:
                return {} if value == copy else self._replace(value, depth)
            if (cls in (list, tuple, deque) or records.is_namedtuple(cls)) and len(value) == len(copy):
                return self._items(value, copy, depth + 1)
            if _is_like(value, copy) and _has_keys_of(value, copy):
                return self._entries(value, copy, depth + 1)
        is_record = records.is_record(cls)
        if is_record and records.same_class(cls, type(copy)) and _fields(copy).keys() <= _fields(value).keys():
            with hidden.writing(value):
                return self._record(value, copy, depth + 1)
        if is_record or not records.survived(value if cls is type(copy) else plain_scalar(value), copy, whole=True):
            return self._replace(value, depth)
        return {}

    def _replace(self, value: Any, depth: int) -> Patch:
        if not depth:
            raise ValueFault("its JSON is read as something else")
        self.replaces = True
        return {"=": tagged.tag(value, depth, None)}

    def _items(self, value: Any, copy: Any, depth: int) -> Patch:
        # The items of a list tend to need the same, so each patch is written once.
        groups: dict[str, tuple[list[int], Patch]] = {}
        for index, item in enumerate(value):
            if patch := self.patch(item, copy[index], depth):
                groups.setdefault(dump(patch), ([], patch))[0].append(index)
        items = [[None if len(indexes) == len(value) else indexes, patch] for indexes, patch in groups.values()]
        return {"items": items} if items else {}

    def _entries(self, value: Any, copy: Any, depth: int) -> Patch:
        patches = self._by_key(value, copy, depth)
        try:
            entries = [[tagged.tag(key, depth, None), patch] for key, patch in patches.items()]
        except ValueFault:  # a key such as a path, which only its place can name
            if list(value) != list(copy):
                raise
            return {"values": self._items(list(value.values()), list(copy.values()), depth)}
        return {"entries": entries} if entries else {}

    def _by_key(self, value: dict[Any, Any], copy: dict[Any, Any], depth: int) -> dict[Any, Patch]:
        patches = ((key, self.patch(item, copy.get(key, _ABSENT), depth)) for key, item in value.items())
        return {key: patch for key, patch in patches if patch}

    def _record(self, value: Any, copy: Any, depth: int) -> Patch:
        patch: Patch = {"fields": self._by_key(_fields(value), _fields(copy), depth)}
        if records.is_model(type(value)):
            patch["unset"] = sorted(copy.model_fields_set - value.model_fields_set)
            patch["set"] = sorted(value.model_fields_set - copy.model_fields_set)
        patch["hidden"], patch["lost"] = hidden.split(value, lambda item: tagged.tag(item, depth, None))
        self.loses |= bool(patch["lost"])
        return {key: part for key, part in patch.items() if part}


def _is_like(value: Any, copy: Any) -> bool:
    """Whether they are mappings that could differ only in their entries."""
    if type(value) is OrderedDict:
        return list(value) == list(copy)
    return type(value) is dict or type(value) is defaultdict


def _has_keys_of(value: dict[Any, Any], copy: dict[Any, Any]) -> bool:
    keys = {key: key for key in value}
    return all(key in keys and records.survived(keys[key], key) for key in copy)


def _fields(record: Any) -> dict[str, Any]:
    if records.is_model(type(record)):
        return records.model_state(record)
    declared = record.__dataclass_fields__
    return {name: item for name, item in records.dataclass_fields(record).items() if declared[name].init}


def apply(value: Any, patch: Patch, losses: list[tuple[Any, list[str]]]) -> Any:
    """Changes `value` in place where it can. `losses` gets the attributes that could not be set up again."""
    if not patch:
        return value
    if "=" in patch:
        return tagged.untag(patch["="], 0)
    if value is _ABSENT:
        raise ValueFault("a part of it is no longer in its declared type")
    if "items" in patch:
        items = list(value)
        for indexes, inner in patch["items"]:
            for index in range(len(items)) if indexes is None else indexes:
                items[index] = apply(items[index], inner, losses)
        if type(value) is deque:
            return deque(items, value.maxlen)
        return tuple.__new__(type(value), items) if isinstance(value, tuple) else items
    if "values" in patch:
        value.update(dict(zip(value, apply(list(value.values()), patch["values"], losses), strict=True)))
        return value
    if "entries" in patch:
        for stored_key, inner in patch["entries"]:
            key = tagged.untag(stored_key, 0)
            value[key] = apply(value.get(key, _ABSENT), inner, losses)
        return value
    if records.is_record(type(value)):
        _apply_to_record(value, patch, losses)
    elif "fields" in patch:
        raise ValueFault("a part of it is no longer declared as a model or a dataclass")
    return value


def _apply_to_record(record: Any, patch: Patch, losses: list[tuple[Any, list[str]]]) -> None:
    cls, fields = type(record), _fields(record)
    is_model = records.is_model(cls)
    for name, inner in patch.get("fields", {}).items():
        if name in (cls.model_fields if is_model else cls.__dataclass_fields__):
            hidden.put(record, {name: apply(fields.get(name, _ABSENT), inner, losses)})
        elif is_model and record.model_extra is not None:  # else the field has been removed since
            record.model_extra[name] = apply(fields.get(name, _ABSENT), inner, losses)
    if is_model:
        record.model_fields_set.difference_update(patch.get("unset", ()))
        record.model_fields_set.update(patch.get("set", ()))
    hidden.put(record, {name: tagged.untag(item, 0) for name, item in patch.get("hidden", {}).items()})
    if missing := hidden.revive(record, patch.get("lost", {})):
        losses.append((record, missing))
