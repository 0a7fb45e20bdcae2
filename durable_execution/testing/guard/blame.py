"""Finds the line of the user's code that is behind a call."""

import os
import sys
from collections.abc import Mapping
from functools import cache
from types import FrameType
from typing import Any

from ...cpython import HANDLE_RUN, OUR_FOLDER, callback_frames, is_installed

_PACKAGE = __name__.partition(".")[0]
_ON_THE_WAY = frozenset({_PACKAGE, f"{_PACKAGE}.runtime", __package__})
_NEVER_THE_USERS = ("<frozen ", os.path.dirname(os.__file__) + os.sep, OUR_FOLDER)
_EXCUSED = tuple(
    f"{module}." for module in ("logging", "importlib", "weakref", "platform", "uuid", f"{_PACKAGE}.serialization")
)
"""What runs beneath these modules is not the workflow's doing, even if the user wrote it, as with a log formatter.

`weakref` calls finalizers. `platform` and `uuid` may start a process to learn about the machine.
"""
_adopted: set[str] = set()


def adopt_package_of(handler: object) -> bool:
    """Counts an installed handler's top-level package as the user's code. Returns whether that is news."""
    name = str(getattr(handler, "__module__", "")).partition(".")[0]
    module = vars(sys.modules[name]) if name in sys.modules and name != _PACKAGE else {}
    paths = [folder + os.sep for folder in module.get("__path__", ())] or [module.get("__file__") or ""]
    if not (new := set(filter(is_installed, paths)) - _adopted):
        return False
    _adopted.update(new)
    is_users_file.cache_clear()
    return True


@cache
def is_users_file(file: str) -> bool:
    """The name of generated code, such as "<string>", says nothing: ask `is_users` about its frame."""
    return file.startswith(tuple(_adopted)) or not (file.startswith(_NEVER_THE_USERS) or is_installed(file))


def is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return is_users_file(file) and (not file.startswith("<") or _is_users_module(frame.f_globals))


def direct_caller(frame: FrameType | None) -> FrameType | None:
    """`frame`, if it is the user's. A default factory is blamed on the line that builds the object."""
    if frame is not None and _builds_users_object(frame):
        frame = frame.f_back
    return frame if frame is not None and is_users(frame) else None


def innermost_place(frame: FrameType | None) -> tuple[str, int] | None:
    """Every operation passes through here, so `f_code`, which raises an audit event, is read sparingly."""
    while frame is not None:
        if frame.f_globals.get("__package__") not in _ON_THE_WAY:
            code = frame.f_code
            if code is HANDLE_RUN:
                break
            file = code.co_filename
            if is_users_file(file) and (file[:1] != "<" or (is_users(frame) and not _builds_users_object(frame))):
                return file, frame.f_lineno
        frame = frame.f_back
    return None


def is_excused(frame: FrameType | None) -> bool:
    return any(
        each.f_code.co_name == "__del__" or f"{each.f_globals.get('__name__')}.".startswith(_EXCUSED)
        for each in callback_frames(frame)
    )


def _builds_users_object(frame: FrameType) -> bool:
    code = frame.f_code
    if code.co_name != "__init__":
        return False
    if frame.f_globals.get("__name__") == "pydantic.main":
        module = sys.modules.get(type(frame.f_locals.get("self")).__module__)
        return module is not None and _is_users_module(vars(module))
    return code.co_filename.startswith("<") and is_users(frame)


def _is_users_module(names: Mapping[str, Any]) -> bool:
    file = names.get("__file__")
    return is_users_file(file) if isinstance(file, str) else str(names.get("__name__")) in sys.modules
