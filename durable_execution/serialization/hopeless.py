"""Finds declared types that no stored value could have, so that a body need not run in vain."""

from collections import abc
from dataclasses import MISSING, fields
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from durable_execution.serialization import records, scalars, tagged
from durable_execution.serialization.classes import descendants
from durable_execution.serialization.faults import ValueFault
from durable_execution.serialization.masking import is_secret

_STREAMS = (abc.Iterator, abc.Generator, abc.AsyncIterator, abc.AsyncGenerator)


def fault_in(declared: Any, seen: frozenset[Any] = frozenset()) -> ValueFault | None:
    """None wherever there is doubt. An annotation with metadata may bring its own serializer, so it is in doubt."""
    origin, arguments = get_origin(declared) or declared, get_args(declared)
    if origin in (Union, UnionType):
        faults = [fault_in(member, seen) for member in arguments if member is not NoneType]
        return faults[0] if all(faults) else None
    if origin in (list, tuple, set, frozenset, dict, abc.Sequence, abc.Mapping):
        return next(filter(None, (fault_in(argument, seen) for argument in arguments)), None)
    if origin in _STREAMS:
        return ValueFault(f"{origin.__name__} has no stored form", "Collect it into a list, and declare that.")
    if not isinstance(origin, type) or origin in seen:
        return None
    if records.is_record(origin) or hasattr(origin, "__required_keys__"):
        for name, annotation in _required_fields(origin).items():
            if fault := fault_in(annotation, seen | {origin}):
                fault.at_field(name)
                return fault
        return None
    if records.is_v1_model(origin) or (is_secret(origin) and origin.__module__ == "pydantic.types"):
        return tagged.unstorable(origin)
    return tagged.unstorable(origin) if _has_no_form(origin) and not _is_known_to_pydantic(declared) else None


def _required_fields(cls: type[Any]) -> dict[str, Any]:
    """Those that must hold something other than None, in a class that does not write them in its own way."""
    decorators = getattr(cls, "__pydantic_decorators__", None)
    if decorators is not None and (decorators.field_serializers or decorators.model_serializers):
        return {}
    if hasattr(cls, "__get_pydantic_core_schema__") and not records.is_model(cls):
        return {}
    if records.is_model(cls):
        if cls.model_config.get("json_encoders"):
            return {}
        hints = {name: f.annotation for name, f in cls.model_fields.items() if f.is_required() and not f.metadata}
    else:
        try:
            hints = get_type_hints(cls, include_extras=True)
        except Exception:
            return {}
        required = cls.__required_keys__ if hasattr(cls, "__required_keys__") else _without_defaults(cls)
        hints = {name: hint for name, hint in hints.items() if name in required}
    return {name: hint for name, hint in hints.items() if get_origin(hint) is None}


def _without_defaults(cls: type) -> list[str]:
    return [each.name for each in fields(cls) if each.init and each.default is each.default_factory is MISSING]


def _has_no_form(cls: type) -> bool:
    if cls.__module__ == "numpy":
        return cls.__name__ == "ndarray"
    # An abstract class or a protocol has instances that are not its descendants'. Any metaclass could do the same.
    if type(cls) is not type or cls.__module__ in ("builtins", "typing", "collections"):
        return False
    return not any(
        issubclass(each, (Enum, BaseException))
        or (each.__module__, each.__qualname__) in scalars.WRITERS
        or records.is_record(each)
        or records.is_namedtuple(each)
        for each in descendants(cls)
    )


def _is_known_to_pydantic(declared: Any) -> bool:
    from pydantic import PydanticSchemaGenerationError, TypeAdapter

    try:
        TypeAdapter(declared)
    except Exception as error:
        return not isinstance(error, PydanticSchemaGenerationError)
    return True
