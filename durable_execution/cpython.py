"""Reads from the stack whose code is calling the runtime."""

from __future__ import annotations

import asyncio
import os
import sys
import weakref
from collections.abc import Iterator
from types import FrameType

Place = tuple[str, int]
"""A file and a line."""

NOWHERE: Place = ("<workflow>", 0)

ASYNCIO_FOLDER = os.path.dirname(asyncio.__file__) + os.sep
OUR_FOLDER = os.path.dirname(__file__) + os.sep

_GO_BETWEENS = frozenset({"asyncio", "anyio", "contextlib", __name__.partition(".")[0]})
"""Packages that start tasks and set timers only for their callers."""
HANDLE_RUN = asyncio.Handle._run.__code__
_FINALIZE = weakref.finalize.__call__.__code__


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def find_caller() -> tuple[FrameType | None, bool]:
    """The running callback's innermost frame that is no go-between, and whether a finalizer is on its stack."""
    caller, frame = None, sys._getframe().f_back
    while frame is not None and (code := frame.f_code) is not HANDLE_RUN:
        if code.co_name == "__del__" or code is _FINALIZE:
            return caller, True
        if caller is None and package_of(frame) not in _GO_BETWEENS:
            caller = frame
        frame = frame.f_back
    return caller, False


def place_of(caller: FrameType | None) -> Place:
    """The caller's line. With no caller, the line that started the running task."""
    if caller is None:
        return getattr(asyncio.current_task(), "place", NOWHERE)
    return caller.f_code.co_filename, caller.f_lineno


def calling_place() -> Place:
    """The innermost line of the user's code, or failing that of a library's."""
    frames = [frame for frame in callback_frames(sys._getframe()) if package_of(frame) not in _GO_BETWEENS]
    frames.sort(key=_is_a_librarys)
    return place_of(next(iter(frames), None))


def callback_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """What called the loop, such as middleware, is not workflow code."""
    while frame is not None and frame.f_code is not HANDLE_RUN:
        yield frame
        frame = frame.f_back


def _is_a_librarys(frame: FrameType) -> bool:
    return package_of(frame) in sys.stdlib_module_names or is_installed(frame.f_code.co_filename)


def is_installed(path: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path
