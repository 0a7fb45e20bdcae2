"""Gives each task that workflow code creates a position of its own."""

from __future__ import annotations

import asyncio
import sys
import zlib
from collections.abc import Coroutine
from contextvars import Context, copy_context
from types import FrameType
from typing import Any

from .scope import SCOPE, Scope

_ASYNCIO_TASKS = vars(asyncio.tasks)
_AS_COMPLETED = ("as_completed", "_AsCompletedIterator.__init__")
_WAIT_FOR_MAKES_A_TASK = sys.version_info < (3, 12)
_TASK_GROUP_LEAKS_A_CANCEL = sys.version_info < (3, 13)


class WorkflowTask(asyncio.Task[Any]):
    """Hashes by position, so that sets of tasks, as `asyncio.wait` returns, iterate alike on every run."""

    _stopping = False
    _dropped = False

    def __init__(self, coroutine: Coroutine[Any, Any, Any], scope: Scope, **options: Any) -> None:
        self._hash = zlib.crc32(scope.path.encode())
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._hash

    def unseen_error(self) -> BaseException | None:
        """What it ended with, unless workflow code was given that, and so has had its chance to handle it."""
        if not self.done() or not (self.cancelled() or self._dropped or self._log_traceback):
            return None
        return outcome_of(self)[1]

    def exception(self) -> BaseException | None:
        self._dropped = self._dropped or _is_spent_gather(sys._getframe().f_back)
        return super().exception()

    def stop(self) -> None:
        """Cancels the task for good. A cancel that is under way is adopted, as a second would cut its cleanup short."""
        self._stopping = True
        if not self.cancelling():
            self.cancel()

    def uncancel(self) -> int:
        # Else the task's own timeout would take the adopted cancel back, and the task would go on.
        return 1 if self._stopping and self.cancelling() == 1 else super().uncancel()

    def cancel(self, msg: Any = None) -> bool:
        cancelled = super().cancel(msg)
        if cancelled and _TASK_GROUP_LEAKS_A_CANCEL and _is_exiting_task_group(sys._getframe().f_back):
            super().uncancel()  # the task would count as cancelling for ever, and stop() would spare it
        return cancelled


def outcome_of(task: asyncio.Task[Any]) -> tuple[Any, BaseException | None]:
    try:
        return task.result(), None
    except BaseException as error:
        return None, error


def _is_spent_gather(caller: FrameType | None) -> bool:
    """A gather that has raised or was cancelled reads its tasks' errors only to discard them."""
    if caller is None or caller.f_code.co_qualname != "gather.<locals>._done_callback":
        return False
    outer = caller.f_locals["outer"]
    return outer is None or outer.done() or outer._cancel_requested


def _is_exiting_task_group(caller: FrameType | None) -> bool:
    if caller is None or caller.f_code.co_qualname != "TaskGroup._on_task_done":
        return False
    return bool(caller.f_locals["self"]._exiting)


def create_workflow_task(
    coroutine: Coroutine[Any, Any, Any], parent: Scope, caller: FrameType | None, options: dict[str, Any]
) -> WorkflowTask:
    creator = _asyncio_function(caller)
    # Later Pythons run wait_for's coroutine in the caller's task. Sharing the scope makes the ids agree.
    scope = parent if creator == "wait_for" else parent.for_task(fixed=creator is None)
    given: Context | None = options.pop("context", None)
    context = copy_context() if given is None else given.copy()
    context.run(SCOPE.set, scope)
    task = WorkflowTask(coroutine, scope, loop=parent.invocation.loop, context=context, **options)
    blocks = parent.blocks

    def forget(_: object) -> None:
        for block in blocks:
            del block.tasks[task]

    for block in blocks:
        block.tasks[task] = None
    task.add_done_callback(forget)
    return task


def _asyncio_function(frame: FrameType | None) -> str | None:
    """Names the asyncio function behind a new task, if it is one that needs special treatment."""
    while frame is not None and frame.f_globals is _ASYNCIO_TASKS:
        name = frame.f_code.co_qualname
        if name in _AS_COMPLETED or (name == "wait_for" and _WAIT_FOR_MAKES_A_TASK):
            return name
        frame = frame.f_back
    return None
