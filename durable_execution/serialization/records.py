"""Takes dataclasses and pydantic models apart, and puts them together without their `__init__` or validators."""

import sys
from functools import cached_property, partial
from typing import Any

from durable_execution.serialization.faults import ValueFault
from durable_execution.serialization.scalars import zone_key


def model_base() -> type | None:
    """pydantic's BaseModel. If that is not loaded, no model exists."""
    return getattr(sys.modules.get("pydantic.main"), "BaseModel", None)


def is_model(cls: type) -> bool:
    return model_base() in cls.__mro__


def is_v1_model(cls: type) -> bool:
    return getattr(sys.modules.get("pydantic.v1.main"), "BaseModel", None) in cls.__mro__


def generic_origin(cls: type) -> type:
    """`Page` for `Page[int]`, which pydantic makes a class of its own."""
    return getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls


def same_class(one: type, other: type) -> bool:
    return one is other or generic_origin(one) is generic_origin(other)


def is_validation_error(cls: type) -> bool:
    return getattr(sys.modules.get("pydantic_core"), "ValidationError", None) in cls.__mro__


def is_dataclass(cls: type) -> bool:
    return _defines(cls, "__dataclass_fields__")


def is_record(cls: type) -> bool:
    return is_model(cls) or is_dataclass(cls)


def is_namedtuple(cls: type) -> bool:
    return issubclass(cls, tuple) and _defines(cls, "_fields")


def _defines(cls: type, name: str) -> bool:
    # Not hasattr(): a payload can name any class, and its metaclass may have a __getattr__.
    return any(name in vars(base) for base in cls.__mro__)


def dataclass_fields(value: Any) -> dict[str, Any]:
    from dataclasses import fields

    return {field.name: getattr(value, field.name) for field in fields(value) if hasattr(value, field.name)}


def dataclass_state(value: Any) -> dict[str, Any]:
    """The fields, and what `__post_init__` set besides: it does not run again."""
    state = dataclass_fields(value)
    for name, item in getattr(value, "__dict__", {}).items():
        if not name.startswith("__") and not isinstance(getattr(type(value), name, None), cached_property):
            state[name] = item
    return state


def build_dataclass(cls: type[Any], state: dict[str, Any]) -> Any:
    from dataclasses import MISSING, fields

    value = object.__new__(cls)
    for field in fields(cls):
        if field.name in state:
            item = state.pop(field.name)
        elif field.default is not MISSING:
            item = field.default
        elif field.default_factory is not MISSING:
            item = field.default_factory()
        elif field.init:
            raise _missing_field(cls, field.name)
        else:
            continue
        object.__setattr__(value, field.name, item)
    getattr(value, "__dict__", {}).update(state)
    return value


def model_state(value: Any) -> dict[str, Any]:
    declared = type(value).model_fields
    fields = {name: item for name, item in vars(value).items() if name in declared}
    return fields | (value.model_extra or {})


def build_model(cls: type[Any], state: dict[str, Any], unset: list[str], *, post_init: bool) -> Any:
    # Not model_construct(): it reads by alias first, and one field's alias may be another's name.
    fields_set = set(state).difference(unset)
    fields = {}
    for name, field in cls.model_fields.items():
        if name in state:
            fields[name] = state.pop(name)
        elif field.is_required():
            raise _missing_field(cls, name)
        else:
            fields[name] = field.get_default(call_default_factory=True)
    if cls.__pydantic_root_model__ and post_init:
        return cls.model_construct(fields["root"])
    value = bare_model(cls, fields, fields_set, state if cls.model_config.get("extra") == "allow" else None)
    if post_init and cls.__pydantic_post_init__:  # this is what sets private attributes
        value.model_post_init(None)
    return value


def bare_model(cls: type[Any], fields: dict[str, Any], fields_set: set[str], extra: dict[str, Any] | None) -> Any:
    value = object.__new__(cls)
    object.__setattr__(value, "__dict__", fields)
    object.__setattr__(value, "__pydantic_fields_set__", fields_set)
    if not cls.__pydantic_root_model__:  # which has these two as class attributes
        object.__setattr__(value, "__pydantic_extra__", extra)
        object.__setattr__(value, "__pydantic_private__", None)
    return value


def build_namedtuple(cls: type[Any], state: dict[str, Any]) -> Any:
    state = cls._field_defaults | state
    for name in cls._fields:
        if name not in state:
            raise _missing_field(cls, name)
    return tuple.__new__(cls, [state[name] for name in cls._fields])


def _missing_field(cls: type, name: str) -> ValueFault:
    return ValueFault(f"the stored {cls.__name__} has no field {name!r}", "Give a field that is added later a default.")


def survived(value: Any, copy: Any, *, whole: bool = False) -> bool:
    """Whether a copy made through JSON is equal, with the same types all the way down.

    `whole` also asks for the same unset fields, and the same attributes besides the fields.
    """
    cls, same = type(value), partial(survived, whole=whole)
    if cls is not type(copy):
        return cls is int and type(copy) is float and value == copy
    if cls is str or cls is int or value is copy:
        return bool(value == copy)
    if isinstance(value, (list, tuple)):
        return len(value) == len(copy) and all(map(same, value, copy))
    if isinstance(value, dict):
        return _same_members(value, copy, whole) and all(same(item, copy[key]) for key, item in value.items())
    if isinstance(value, (set, frozenset)):
        return _same_members(value, copy, whole)
    if is_model(cls):
        return same(model_state(value), model_state(copy)) and (not whole or same(_rest(value), _rest(copy)))
    if is_dataclass(cls):
        state = dataclass_state if whole else dataclass_fields
        return same(state(value), state(copy))
    if cls.__module__ == "datetime" and hasattr(value, "tzinfo"):
        return zone_key(value) is None and not value.fold and value.isoformat() == copy.isoformat()
    if cls.__module__ == "collections":
        return bool(value == copy) and same(list(value), list(copy))
    return bool(value == copy)


def _rest(model: Any) -> list[Any]:
    return [model.model_fields_set, model.__pydantic_private__ or {}, set(vars(model))]


def _same_members(value: Any, copy: Any, whole: bool) -> bool:
    twins = {member: member for member in copy}
    return len(value) == len(twins) and all(
        member in twins and survived(member, twins[member], whole=whole) for member in value
    )
