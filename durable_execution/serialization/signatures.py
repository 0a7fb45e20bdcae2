"""Reads one annotation of a callable."""

from __future__ import annotations

import operator
import sys
from collections.abc import Awaitable
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial, reduce
from types import CodeType, FunctionType, MethodType, SimpleNamespace, UnionType
from typing import Any, Final, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints


class _Undeclared(Enum):
    UNDECLARED = "UNDECLARED"

    def __repr__(self) -> str:
        return "UNDECLARED"

    __hash__ = object.__hash__  # Enum's is written in Python, and each step looks this up


UNDECLARED: Final = _Undeclared.UNDECLARED
"""No type was declared. `None` cannot mean that, as it is a type."""

# Kept on the function, so that it goes when a closure does, even if the type refers back to the closure.
TYPE_CACHE = "__durable_types__"
_MAX_WRAPPERS = 64
_CO_VARARGS = 0x04


def declared_type(function: Any, which: Literal["return"] | int) -> Any:
    """The type of the result, once awaited, or of the positional argument at that index; else UNDECLARED."""
    if type(function) is not FunctionType or "__wrapped__" in function.__dict__:
        function, bound = _innermost(function)
        if function is None:
            return UNDECLARED
        if which != "return":
            which += bound
    if function.__name__ == "<lambda>":
        return UNDECLARED
    cache = function.__dict__.setdefault(TYPE_CACHE, {})
    if which not in cache:
        try:
            cache[which] = _resolve(function, which)
        except Exception:  # not cached: the module may define the name further down
            return UNDECLARED
    return cache[which]


class Presumed(NamedTuple):
    """The result type of a function that a decorator wraps. The wrapper may return something else."""

    declared: Any


def result_type_of(function: Any) -> Any:
    """As `declared_type`, but `Presumed` where `functools.wraps` has replaced the wrapper's own annotations."""
    declared = declared_type(function, "return")
    while isinstance(function, (partial, MethodType)):
        function = function.func if isinstance(function, partial) else function.__func__
    is_wrapped = hasattr(function, "__wrapped__") or (
        type(function) is not FunctionType and callable(function) and hasattr(function.__call__, "__wrapped__")
    )
    return Presumed(declared) if is_wrapped and declared is not UNDECLARED else declared


def _innermost(function: Any) -> tuple[FunctionType | None, int]:
    """The function that holds the annotations, and how many of its positional arguments are already bound."""
    bound = 0
    for _ in range(_MAX_WRAPPERS):
        if isinstance(function, MethodType):
            function, bound = function.__func__, bound + 1
        elif isinstance(function, partial):
            function, bound = function.func, bound + len(function.args)
        elif isinstance(function, type) or not callable(function):
            break
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif isinstance(function, FunctionType):
            return function, bound
        elif isinstance(function.__call__, (MethodType, FunctionType)):
            function = function.__call__
        else:
            break
    return None, 0


def _resolve(function: FunctionType, which: Literal["return"] | int) -> Any:
    name = which if which == "return" else _parameter(function.__code__, which)
    hint = _annotations(function).get(name, UNDECLARED)
    if hint is UNDECLARED:
        return hint
    if not isinstance(hint, type):
        names = _local_names(function)
        if isinstance(hint, str):
            hint = eval(_compile(hint), function.__globals__, names)
        if not isinstance(hint, type):
            # Given the function itself, this would evaluate every annotation.
            holder = SimpleNamespace(__annotations__={"hint": hint})
            hint = get_type_hints(holder, function.__globals__, names, include_extras=True)["hint"]
    return _awaited(hint) if which == "return" else hint


def _parameter(code: CodeType, index: int) -> str:
    if index < code.co_argcount:
        return code.co_varnames[index]
    return code.co_varnames[code.co_argcount + code.co_kwonlyargcount] if code.co_flags & _CO_VARARGS else ""


def _annotations(function: FunctionType) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        try:
            return function.__annotations__
        except Exception:
            from annotationlib import Format, get_annotations

            return get_annotations(function, format=Format.FORWARDREF)
    else:
        return function.__annotations__


@lru_cache(256)
def _compile(annotation: str) -> CodeType:
    return compile(annotation.strip(), "<annotation>", "eval")


def _local_names(function: FunctionType) -> dict[str, Any]:
    """A class defined in an enclosing function can be reached only if the body uses it too."""
    names = {parameter.__name__: parameter for parameter in getattr(function, "__type_params__", ())}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            names[name] = cell.cell_contents
    return names


def _awaited(hint: Any) -> Any:
    origin = get_origin(hint) or hint
    if origin is Union or origin is UnionType:
        members = tuple(_awaited(member) for member in get_args(hint))
        if any(member is UNDECLARED for member in members):
            return UNDECLARED
        return hint if members == get_args(hint) else reduce(operator.or_, members)
    if isinstance(origin, type) and issubclass(origin, Awaitable):
        result = get_args(hint)[-1] if get_args(hint) else UNDECLARED
        return type(None) if result is None else _awaited(result)
    return hint
