"""Says which of a union's classes some JSON is.

pydantic takes the best fit and ignores unknown keys. So a faulty `Change` would pass as a `Leave` that has no fields.
"""

import dataclasses
import operator
from collections.abc import Collection
from contextlib import suppress
from functools import reduce
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from durable_execution.errors import SerializationError
from durable_execution.serialization.codecs import external_codec
from durable_execution.serialization.faults import clip
from durable_execution.serialization.json_text import object_in


def class_name_of(value: Any) -> str | None:
    """What a sender says that the value is, if it is a dataclass or a pydantic model."""
    return type(value).__name__ if _is_record(type(value)) else None


def member_for(declared: Any, text: str, class_name: str | None) -> Any:
    """The type to read `text` as. Raises `SerializationError` where that would be a guess."""
    union = getattr(declared, "__value__", declared)  # of a `type` statement
    if get_origin(union) is Annotated:
        inner, *metadata = get_args(union)
        member = member_for(inner, text, class_name)
        return declared if member is inner else Annotated[member, *metadata]
    members = get_args(union) if get_origin(union) in (Union, UnionType) else (union,)
    classes = [member for member in members if _class_of(member) is not None]
    others = [member for member in members if member not in classes]
    names = " or ".join(map(_name_of, classes))
    if class_name is not None and classes:
        named = [each for each in classes if _name_of(each) == class_name.partition("[")[0]]
        if len(named) == 1:
            return named[0]
        # A TypedDict has no instances, so a sender's own class may stand for it.
        classes = named or [each for each in classes if _is_typed_dict(_class_of(each))]
        if not classes and (takers := [each for each in others if _fits(each, text)]):
            return reduce(operator.or_, takers)
        if not classes:
            raise SerializationError(f"It was sent as {clip(class_name, 100)}, and must be {names}.")
    elif len(classes) < 2:
        return declared
    if (keys := object_in(text)) is None:
        return declared
    covering = [each for each in classes if (known := _keys_of(_class_of(each))) is None or keys.keys() <= set(known)]
    fitting = [each for each in covering if _fits(each, text)]
    if len(fitting) > 1:
        fitting = [each for each in fitting if keys.keys() == set(_keys_of(_class_of(each)) or ())] or fitting
    if len(fitting) > 1:
        raise SerializationError(
            f"It could be {' or '.join(map(_name_of, fitting))}. Send an instance of the class, or name "
            'that in the message\'s "type".'
        )
    if candidates := fitting or others + covering:
        return reduce(operator.or_, candidates)
    raise SerializationError(f"Its keys, {clip(str(sorted(keys)), 300)}, are not those of {names}.")


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "model_computed_fields"))


def _is_typed_dict(kind: Any) -> bool:
    return isinstance(kind, type) and hasattr(kind, "__required_keys__")  # typing's, and typing_extensions' too


def _class_of(member: Any) -> Any:
    """The class with named fields that a union's member stands for, if any."""
    if get_origin(member) is Annotated:
        return _class_of(get_args(member)[0])
    kind = get_origin(member) or member
    return kind if _is_record(kind) or _is_typed_dict(kind) else None


def _name_of(member: Any) -> str:
    return str(_class_of(member).__name__).partition("[")[0]


def _keys_of(kind: Any) -> Collection[str] | None:
    """None if it takes any key."""
    if _is_typed_dict(kind):
        return [*kind.__annotations__]
    fields = getattr(kind, "__pydantic_fields__", None)
    if fields is None:
        return [field.name for field in dataclasses.fields(kind)]
    aliases = [alias for field in fields.values() for alias in (field.alias, field.validation_alias) if alias]
    if getattr(kind, "model_config", {}).get("extra") == "allow" or not all(isinstance(each, str) for each in aliases):
        return None
    return [*fields, *aliases, *getattr(kind, "model_computed_fields", ())]


def _fits(kind: Any, text: str) -> bool:
    with suppress(SerializationError):
        external_codec(kind, None).decode(text)
        return True
    return False
