"""Notices the operations that workflow code asks for and never awaits."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from ...cpython import NOWHERE, frame_at
from ...errors import DeterminismWarning
from . import blame

_SDK_FRAMES = 4
"""This module's, the host's, the kernel's and the durable call's. Skipping them unseen is quicker."""


class _Awaitable:
    def __init__(self, coroutine: Any, call: str, place: tuple[str, int]) -> None:
        self.coroutine = coroutine
        self.call = call
        self.place = place

    def is_unstarted(self) -> bool:
        return not (self.coroutine.cr_suspended or self.coroutine.cr_running or self.coroutine.cr_frame is None)

    def is_dropped(self) -> bool:
        return sys.getrefcount(self.coroutine) == 2  # this object's reference, and the argument


class Unawaited:
    """Holds each coroutine of one invocation, since Python's own warning cannot tell a suspension from a mistake."""

    def __init__(self, warn: Callable[[DeterminismWarning], None]) -> None:
        self._warn = warn
        self._new: list[_Awaitable] = []
        self._kept: list[_Awaitable] = []
        """Those that workflow code held, unstarted, when it last became idle."""
        self._replayed: list[Any] = []
        self._ended = False

    def add(self, coroutine: Coroutine[Any, Any, Any], call: str, *, was_awaited_before: bool) -> None:
        """Finding the line is slow, and it is not worth it for each operation of each replay."""
        if was_awaited_before:
            self._replayed.append(coroutine)
        else:
            self._new.append(_Awaitable(coroutine, call, blame.innermost_place(frame_at(_SDK_FRAMES)) or NOWHERE))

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
        for coroutine in self._replayed:
            if not coroutine.cr_suspended:
                coroutine.close()
        self._kept, self._new, self._replayed = [], [], []

    def _report(self, each: _Awaitable) -> None:
        message = (
            f"{each.call} was never awaited, so it did nothing. "
            "Write `await` before it, or start it with asyncio.create_task()."
        )
        file, line = each.place
        self._warn(DeterminismWarning(message, file=file, line=line))
