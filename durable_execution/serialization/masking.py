"""Finds a secret that pydantic has written as its mask."""

import sys
from collections import deque
from collections.abc import Iterable
from typing import Any

from durable_execution.serialization import records
from durable_execution.serialization.faults import ValueFault
from durable_execution.serialization.json_text import dump

SECRET_FIX = (
    "History would hold the secret, so pass its name and look it up in a step. To send it anyway, use "
    "get_secret_value(), in a field_serializer if it is a field."
)
_MASK = "**********"


def is_secret(cls: type) -> bool:
    return any(base.__name__ == "_SecretBase" and base.__module__ == "pydantic.types" for base in cls.__mro__)


def refuse_masked(value: Any, text: str) -> None:
    """A secret that is excluded, or that a serializer of the user's reveals, leaves no mask in the text."""
    if "pydantic.types" in sys.modules:
        _search(value, text, set())


def _search(value: Any, text: str, seen: set[int]) -> None:
    cls = type(value)
    if cls in (str, int, float, bool) or value is None or id(value) in seen:
        return
    if is_secret(cls):
        secret = value.get_secret_value()
        mask = _MASK if secret and isinstance(secret, bytes) else str(value)
        if mask != str(secret) and dump(mask) in text:
            raise ValueFault(f"the secret in a {cls.__name__} would be sent as {mask}", SECRET_FIX)
        return
    seen.add(id(value))
    for key, part in _parts(value, text):
        try:
            _search(part, text, seen)
        except ValueFault as fault:
            fault.at_item(key)
            raise
    seen.remove(id(value))


def _parts(value: Any, text: str) -> Iterable[tuple[Any, Any]]:
    cls = type(value)
    if isinstance(value, dict):
        return (*value.items(), *enumerate(value))
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return enumerate(value)
    if records.is_model(cls):
        computed = cls.model_computed_fields if _MASK in text else ()
        return (records.model_state(value) | {name: getattr(value, name) for name in computed}).items()
    return records.dataclass_fields(value).items() if records.is_dataclass(cls) else ()
