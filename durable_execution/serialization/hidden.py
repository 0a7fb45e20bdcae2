"""What a model or a dataclass holds besides its fields: private attributes, and those that its hooks set."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

from durable_execution.serialization import records
from durable_execution.serialization.faults import ValueFault, too_deep
from durable_execution.serialization.repeats import refuse_repeats

_ABSENT = object()
_open: ContextVar[dict[int, bool] | None] = ContextVar("open_records", default=None)
_splitting = ContextVar("splitting", default=False)


class Undrawn(NamedTuple):
    """Stands for a default until it is known that nothing was stored for the field."""

    factory: Callable[..., Any]
    takes_data: bool


@contextmanager
def writing(record: Any) -> Iterator[Callable[[], bool]]:
    """Stops at a record that is inside itself. Gives a test of whether that has happened to this one."""
    opened, key = _open.get(), id(record)
    reset = None
    if opened is None:
        reset = _open.set(opened := {})
    elif key in opened:
        opened[key] = True
        raise too_deep()
    opened[key] = False
    try:
        yield lambda: opened[key]
    finally:
        del opened[key]
        if reset is not None:
            _open.reset(reset)


def state_of(record: Any) -> dict[str, Any]:
    cls = type(record)
    if records.is_model(cls):
        state, fields = vars(record), cls.model_fields
    else:
        state = records.dataclass_state(record)
        fields = [name for name, field in cls.__dataclass_fields__.items() if field.init]
    found = {
        name: item
        for name, item in state.items()
        if name not in fields and not name.startswith("__") and not _is_cached(cls, name)
    }
    return found | (_private(record) or {})


def _is_cached(cls: type, name: str) -> bool:
    return any(isinstance(vars(base).get(name), cached_property) for base in cls.__mro__)


def _private(record: Any) -> dict[str, Any] | None:
    return getattr(record, "__pydantic_private__", None) if records.is_model(type(record)) else None


def split(record: Any, tag: Callable[[Any], Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The stored form of each attribute that has one, and the class name of each of the others."""
    kept: dict[str, Any] = {}
    lost: dict[str, str] = {}
    if not (state := state_of(record)):
        return kept, lost
    is_inner, reset = _splitting.get(), _splitting.set(True)
    try:
        for name, item in state.items():
            try:
                refuse_repeats(item)
                kept[name] = tag(item)
            except ValueFault as fault:
                if is_inner and fault.is_too_deep:  # or records that refer to each other are copied along every path
                    raise
                lost[name] = type(item).__name__
    finally:
        _splitting.reset(reset)
    return kept, lost


def put(record: Any, state: dict[str, Any]) -> None:
    """Sets attributes without calling the class's `__setattr__`."""
    cls = type(record)
    for name, item in state.items():
        if not records.is_model(cls):
            object.__setattr__(record, name, item)
        elif name in cls.__private_attributes__:
            object.__setattr__(record, "__pydantic_private__", (_private(record) or {}) | {name: item})
        else:
            vars(record)[name] = item


def fill_defaults(record: Any) -> None:
    """Draws the defaults of what was added to the class after the record was stored."""
    is_model = records.is_model(type(record))
    fields = vars(record) if is_model else records.dataclass_fields(record)
    for name, item in list(fields.items()):
        if type(item) is Undrawn:
            put(record, {name: item.factory(fields) if item.takes_data else item.factory()})
    if is_model and record.__private_attributes__:
        object.__setattr__(record, "__pydantic_private__", _private(record) or {})
        for name in record.__private_attributes__.keys() - record.__pydantic_private__.keys():
            _put_private_default(record, name)


def _put_private_default(model: Any, name: str) -> None:
    from pydantic_core import PydanticUndefined

    if (attribute := type(model).__private_attributes__.get(name)) is None:
        return
    if attribute.default_factory is None:
        default = attribute.get_default()
    elif getattr(attribute, "default_factory_takes_validated_data", False):
        default = attribute.default_factory(vars(model) | (_private(model) or {}))
    else:
        default = attribute.default_factory()
    if default is not PydanticUndefined:
        put(model, {name: default})


def revive(record: Any, lost: dict[str, str]) -> list[str]:
    """Has the class set up again what could not be stored, such as a lock. Returns the names that it did not.

    Its hooks work on a copy of the state, of which only those attributes are taken.
    """

    def missing() -> list[str]:
        state = state_of(record)
        return [name for name, kind in lost.items() if type(state.get(name, _ABSENT)).__name__ != kind]

    if not lost or not missing():
        return []
    fill_defaults(record)
    if hooks := missing() and _hooks(type(record)):
        with _on_scratch(record, keeping=missing()):
            for hook in hooks:
                with suppress(Exception):  # it may judge the value too, and what it did not set up is reported
                    hook(record)
    return missing()


def _hooks(cls: type[Any]) -> list[Callable[[Any], object]]:
    hooks: list[Callable[[Any], object]] = []
    if records.is_model(cls):
        hooks += [lambda model: model.model_post_init(None)] if cls.__pydantic_post_init__ else []
    elif hasattr(cls, "__post_init__"):
        hooks.append(cls.__post_init__)
    if (decorators := getattr(cls, "__pydantic_decorators__", None)) is not None:
        hooks += [each.func for each in decorators.model_validators.values() if each.info.mode == "after"]
    return hooks


@contextmanager
def _on_scratch(record: Any, keeping: list[str]) -> Iterator[None]:
    """The hooks get the record itself, since what they make may refer to it."""
    saved = _slots(record)
    _fill_slots(record, {name: _scratch(item, {}) for name, item in saved.items()})
    if _private(record) is not None:
        object.__setattr__(record, "__pydantic_private__", None)  # or pydantic would not set the defaults
    try:
        yield
    finally:
        made = state_of(record)
        _fill_slots(record, saved)
        put(record, {name: made[name] for name in keeping if name in made})


def _slots(record: Any) -> dict[str, Any]:
    if records.is_model(type(record)):
        names = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
        # A root model has the last two in its dict, if at all.
        return {name: getattr(record, name) for name in names[: 2 if record.__pydantic_root_model__ else 4]}
    return {"__dict__": vars(record)} if hasattr(record, "__dict__") else records.dataclass_fields(record)


def _fill_slots(record: Any, slots: dict[str, Any]) -> None:
    for name, item in slots.items():
        object.__setattr__(record, name, item)


def _scratch(value: Any, copies: dict[int, Any]) -> Any:
    """A copy of the containers and records. `deepcopy` would fail at a lock."""
    cls = type(value)
    if id(value) in copies:
        return copies[id(value)]
    if records.is_record(cls):
        twin = copies[id(value)] = object.__new__(cls)
        _fill_slots(twin, {name: _scratch(item, copies) for name, item in _slots(value).items()})
        return twin
    if cls is list or cls is tuple:
        return cls(_scratch(item, copies) for item in value)
    if isinstance(value, dict):
        mapping = copy(value)
        for key, item in value.items():
            mapping[key] = _scratch(item, copies)
        return mapping
    return copy(value) if cls in (set, bytearray) or cls.__module__ == "collections" else value


def warn_of_loss(record: Any, names: list[str]) -> None:
    import logging

    logging.getLogger("durable_execution").warning(
        "%s of a stored %s cannot be stored, and its class does not set it up, so it is not as it was left. "
        "Set it in model_post_init or __post_init__, or keep it out of the result.",
        ", ".join(names),
        type(record).__name__,
    )
