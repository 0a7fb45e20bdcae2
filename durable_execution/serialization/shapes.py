"""Checks values against the types that JSON itself has, which spares importing pydantic for them."""

from __future__ import annotations

import typing
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, NewType, TypeVar, Union, get_args, get_origin

from durable_execution.serialization.faults import ValueFault, type_name
from durable_execution.serialization.signatures import UNDECLARED

Check = Callable[[Any], None]
"""Raises a ValueFault unless the value matches."""

_VAGUE = (UNDECLARED, Any, object, typing.NoReturn, typing.Never, typing.Self)
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)


def anything(value: Any) -> None:
    """The check of a type that says nothing."""


def json_check(declared: Any) -> Check | None:
    """None if reading the type takes more than parsing JSON."""
    if any(declared is vague for vague in _VAGUE) or isinstance(declared, TypeVar):
        return anything
    if isinstance(declared, NewType):
        return json_check(declared.__supertype__)
    if declared is None or declared is NoneType:
        return _instance_of(NoneType, NoneType)
    if declared is str or declared is bool:
        return _instance_of(declared, declared)
    if declared is int or declared is float:
        return _number(declared)
    origin, arguments = get_origin(declared) or declared, get_args(declared)
    if origin is Literal:
        return _one_of(declared) if all(type(item) in (str, int, bool, NoneType) for item in arguments) else None
    if origin not in (Union, UnionType, *_LISTS, *_DICTS):
        return None
    checks = [check for argument in arguments if (check := json_check(argument))]
    if len(checks) < len(arguments):
        return None
    if origin in _LISTS:
        return _list_of(declared, origin, checks[0] if checks else anything)
    if origin in _DICTS:
        if len(checks) != 2:
            return _instance_of(declared, origin)
        return _dict_of(declared, origin, *checks) if arguments[0] is str or checks[0] is anything else None
    return _any_of(declared, checks)


def as_declared(declared: Any, value: Any) -> Any:
    """The value with each instance of a builtin's subclass made plain, where that builtin is what is declared."""
    if isinstance(declared, NewType):
        return as_declared(declared.__supertype__, value)
    origin, arguments = get_origin(declared) or declared, get_args(declared)
    if origin in (Union, UnionType):
        for member in arguments:
            with suppress(ValueFault):
                outer_check(member)(value)
                return as_declared(member, value)
    elif origin in (str, int, float):
        return plain_scalar(value)
    elif origin in _LISTS and isinstance(value, list):
        return [as_declared(arguments[0] if arguments else Any, item) for item in value]
    elif origin in _DICTS and isinstance(value, abc.Mapping):
        keys, items = arguments if len(arguments) == 2 else (Any, Any)
        return {as_declared(keys, key): as_declared(items, item) for key, item in value.items()}
    return value


def plain_scalar(value: Any) -> Any:
    """The `str`, `int` or `float` that an instance of a subclass holds. An enum's member has a form of its own."""
    if isinstance(value, (Enum, bool)):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    return float.__float__(value) if isinstance(value, float) else value


def outer_check(declared: Any) -> Check:
    """For a type that pydantic cannot handle: checks the outermost class, where there is one."""
    origin = get_origin(declared) or declared
    if origin in (Union, UnionType):
        return _any_of(declared, [outer_check(argument) for argument in get_args(declared)])
    if origin is typing.Annotated:
        return outer_check(get_args(declared)[0])
    if (check := json_check(declared)) is not None:
        return check
    if not isinstance(origin, type) or getattr(origin, "_is_protocol", False):
        return anything
    return _instance_of(declared, dict if hasattr(origin, "__required_keys__") else origin)


def mismatch(declared: Any, value: Any) -> ValueFault:
    return ValueFault(f"expected {type_name(declared)}, got {type_name(type(value))}")


def _instance_of(declared: Any, cls: type) -> Check:
    def check(value: Any) -> None:
        if not isinstance(value, cls):
            raise mismatch(declared, value)

    return check


def _number(declared: type) -> Check:
    accepted = (int, declared)

    def check(value: Any) -> None:
        if not isinstance(value, accepted) or type(value) is bool:
            raise mismatch(declared, value)

    return check


def _one_of(declared: Any) -> Check:
    options = get_args(declared)

    def check(value: Any) -> None:
        if not any(type(value) is type(option) and value == option for option in options):
            raise ValueFault(f"expected {type_name(declared)}, got another {type_name(type(value))}")

    return check


def _any_of(declared: Any, checks: list[Check]) -> Check:
    def check(value: Any) -> None:
        inner = None
        for option in checks:
            try:
                return option(value)
            except ValueFault as fault:
                if fault.has_path:  # the right container, with something wrong inside
                    inner = fault
        raise inner or mismatch(declared, value)

    return check


def _list_of(declared: Any, origin: type[Any], check_item: Check) -> Check:
    def check(value: Any) -> None:
        if not isinstance(value, origin):
            raise mismatch(declared, value)
        if check_item is not anything and isinstance(value, abc.Collection):
            for index, item in enumerate(value):
                try:
                    check_item(item)
                except ValueFault as fault:
                    fault.at_item(index)
                    raise

    return check


def _dict_of(declared: Any, origin: type[Any], check_key: Check, check_item: Check) -> Check:
    def check(value: Any) -> None:
        if not isinstance(value, origin):
            raise mismatch(declared, value)
        for key, item in value.items():
            try:
                check_key(key)
                check_item(item)
            except ValueFault as fault:
                fault.at_item(key)
                raise

    return check
