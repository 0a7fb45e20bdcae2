"""Tells functions that depend on their arguments alone from those that might read the world."""

import builtins
import dis
import re
from collections import Counter, OrderedDict, deque
from collections.abc import Collection
from decimal import Decimal
from types import CodeType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

_DATA = (str, bytes, int, float, bool, list, tuple, dict, set, frozenset, Decimal, OrderedDict, Counter, deque)
_CALLS = (*_DATA, abs, all, any, enumerate, isinstance, len, max, min, range, reversed, round, sorted, sum, zip)
_MATCHING = ("match", "fullmatch", "search", "sub", "group")
_METHODS = frozenset(name for cls in _DATA for name in dir(cls) if not name.startswith("_")).union(_MATCHING)


def is_pure(function: Any, fields: Collection[str] = ()) -> bool:
    """True only if its code uses nothing but its arguments, their `fields`, and builtins that work on data.

    Even a global number counts as the world: it may come from the environment, or be assigned again.
    """
    if isinstance(function, MethodType) and isinstance(function.__self__, type):
        function = function.__func__
    if isinstance(function, MethodDescriptorType):
        return function.__objclass__ in _DATA
    if not isinstance(function, FunctionType):
        return _is_harmless(function)
    if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
        return False
    return _keeps_to_itself(function.__code__, vars(builtins) | function.__globals__, fields)


def _keeps_to_itself(code: CodeType, names: dict[str, Any], fields: Collection[str]) -> bool:
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname == "LOAD_GLOBAL":
            if not _is_harmless(names.get(name)) or name in ("set", "frozenset"):
                return False
        elif instruction.opname == "BUILD_SET":  # the order of a set differs between processes
            return False
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            if name not in _METHODS and name not in fields:
                return False
        elif instruction.opcode in dis.hasname:  # an import, or a write to a global
            return False
    return all(_keeps_to_itself(inner, names, fields) for inner in code.co_consts if isinstance(inner, CodeType))


def _is_harmless(thing: Any) -> bool:
    is_error = isinstance(thing, type) and issubclass(thing, BaseException)
    return is_error or thing is re or any(thing is call for call in _CALLS)
