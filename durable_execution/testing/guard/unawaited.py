"""Notices the operations that workflow code asks for and never awaits."""

from __future__ import annotations

import asyncio
import inspect
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from ...errors import DeterminismWarning
from . import blame


@dataclass(slots=True)
class _Awaitable:
    coroutine: Coroutine[Any, Any, Any]
    call: str
    file: str
    line: int

    def is_unstarted(self) -> bool:
        return inspect.getcoroutinestate(self.coroutine) == inspect.CORO_CREATED

    def is_dropped(self) -> bool:
        return sys.getrefcount(self.coroutine) == 2  # this object's reference, and the argument


class Unawaited:
    """Holds each coroutine of one invocation, since Python's own warning cannot tell a suspension from a mistake."""

    def __init__(self, warn: Callable[[DeterminismWarning], None]) -> None:
        self._warn = warn
        self._new: list[_Awaitable] = []
        self._kept: list[_Awaitable] = []
        """Those that workflow code held, unstarted, when it last became idle."""
        self._ended = False

    def add(self, coroutine: Coroutine[Any, Any, Any], call: str) -> None:
        frame = blame.innermost_user(sys._getframe(1))
        file, line = ("<workflow>", 0) if frame is None else (frame.f_code.co_filename, frame.f_lineno)
        self._new.append(_Awaitable(coroutine, call, file, line))

    def check_new(self) -> None:
        """Call when workflow code is idle, so that a strict run fails before its next step starts."""
        if self._ended or not self._new:
            return
        new, self._new = self._new, []
        for each in new:
            if each.is_unstarted():
                self._kept.append(each)
                if each.is_dropped():
                    self._report(each)

    def check_all(self, loop: asyncio.AbstractEventLoop, *, succeeded: bool) -> None:
        """Call before tasks are unwound. That drops their variables, which a later invocation may yet await."""
        self._ended = True
        for_tasks = {id(task.get_coro()) for task in asyncio.all_tasks(loop)} if self._kept or self._new else ()
        for each in (*self._kept, *self._new):
            if each.is_unstarted() and id(each.coroutine) not in for_tasks and (succeeded or each.is_dropped()):
                self._report(each)

    def close(self) -> None:
        """Closing a coroutine keeps Python from warning of it."""
        for each in (*self._kept, *self._new):
            if each.is_unstarted():
                each.coroutine.close()
        self._kept, self._new = [], []

    def _report(self, each: _Awaitable) -> None:
        message = (
            f"{each.call} was never awaited, so it did nothing. "
            "Write `await` before it, or start it with asyncio.create_task()."
        )
        self._warn(DeterminismWarning(message, file=each.file, line=each.line))
