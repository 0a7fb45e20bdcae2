"""Notices a step that changes the run's context object, as a replay would not repeat the change.

Hooks and other tools may change the object while a step runs. So the step gets a copy of the plain data in it, and
whatever changes there is the step's own doing. Other objects in it, such as clients, are shared and are not examined.
"""

import copy
import dataclasses
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from types import ModuleType, SimpleNamespace
from typing import Any, TypeVar
from uuid import UUID

from agents import RunContextWrapper
from pydantic import BaseModel

from ...context import DurableContext
from ...errors import SerializationError

Wrapper = TypeVar("Wrapper", bound=RunContextWrapper[Any])
_SCALARS = (str, bytes, Number, Enum, date, time, timedelta, UUID)
_COLLECTIONS = (dict, list, deque, set)


@contextmanager
def read_only(wrapper: Wrapper, who: str, fix: str) -> Iterator[Wrapper]:
    """Gives the wrapper for a step to use."""
    own, copies = copy.copy(wrapper), dict[int, Any]()
    own.context = given = _copied(wrapper.context, copies, top=True)
    before = [_parts(each) for each in copies.values()]
    try:
        yield own
    except Exception:
        _require_unchanged(own.context is given, before, copies, who, fix)  # the run may go on after a tool's error
        raise
    _require_unchanged(own.context is given, before, copies, who, fix)


def _require_unchanged(same: bool, before: list[dict[Any, Any]], copies: dict[int, Any], who: str, fix: str) -> None:
    if not same or any(_differs(each, parts) for each, parts in zip(copies.values(), before, strict=True)):
        raise SerializationError(
            f"The {who} changed the run's context. It is a step, so a replay would skip it and lose the change. {fix}"
        )


def _copied(value: Any, copies: dict[int, Any], top: bool = False) -> Any:
    if id(value) in copies:
        return copies[id(value)]
    if type(value) is tuple:
        return tuple(_copied(each, copies) for each in value)
    if not isinstance(value, _COLLECTIONS) and not _is_record(value, top):
        return value
    try:
        twin = copies[id(value)] = copy.copy(value)
    except Exception:  # such as a boto3 client that is the whole context
        return value
    if not isinstance(twin, set):
        for name, part in _parts(value).items():
            if (own := _copied(part, copies)) is part:
                continue
            if isinstance(twin, dict | list | deque):
                twin[name] = own
            elif name in (getattr(twin, "__pydantic_private__", None) or ()):
                twin.__pydantic_private__[name] = own
            else:
                object.__setattr__(twin, name, own)
    return twin


def _is_record(value: Any, top: bool) -> bool:
    if isinstance(value, (type, ModuleType, DurableContext, *_SCALARS)) or callable(value):
        return False
    is_data = dataclasses.is_dataclass(value) or isinstance(value, BaseModel | SimpleNamespace)
    # The copy of an object with a finalizer would close what the two share.
    return (is_data or (top and hasattr(value, "__dict__"))) and not hasattr(value, "__del__")


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | deque):
        return dict(enumerate(value))
    if isinstance(value, set):
        return dict.fromkeys(value)
    if not hasattr(value, "__dict__"):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {**vars(value), **(getattr(value, "__pydantic_private__", None) or {})}


def _differs(value: Any, before: dict[Any, Any]) -> bool:
    after = _parts(value)
    for name in before.keys() | after.keys():
        old, new = before.get(name, ...), after.get(name, ...)
        if old is new or (isinstance(old, _SCALARS) and type(old) is type(new) and old == new):
            continue
        # A client that is made at its first use is no state: the next step makes another.
        was_unset = (old is None or old is ...) and not isinstance(value, _COLLECTIONS)
        if not was_unset or isinstance(new, (*_SCALARS, *_COLLECTIONS, tuple)) or _is_record(new, top=False):
            return True
    return False
