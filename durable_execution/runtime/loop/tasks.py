"""The tasks that run workflow code."""

import asyncio
import zlib
from collections.abc import Coroutine
from functools import partial
from typing import Any, Protocol

from ... import cpython
from .queues import QueueLoop


class TaskScope(Protocol):
    """What a task needs of its `Scope`."""

    loop: QueueLoop
    path: str
    calls_since_stop: int | None


class WorkflowTask(asyncio.Task[Any]):
    """Its hash comes from its position. So a set of tasks, as `asyncio.wait` returns, iterates alike on every run."""

    place = cpython.NOWHERE
    _stopping = False
    _error_dropped = False

    def __init__(self, coroutine: Coroutine[Any, Any, Any], scope: TaskScope, package: str, **options: Any) -> None:
        self.workflow_scope, self.package = scope, package  # the label of the package that started it
        self._number = next(scope.loop.sequence)
        self._hash = zlib.crc32(scope.path.encode())
        super().__init__(coroutine, loop=scope.loop, **options)

    def __hash__(self) -> int:
        return self._hash

    def exception(self) -> BaseException | None:
        self._error_dropped = self._error_dropped or cpython.called_by_spent_gather()
        return super().exception()

    def uncancel(self) -> int:
        # `stop` may have adopted the cancel of the task's own timeout. If that took it back, the task would go on.
        return 1 if self._stopping and self.cancelling() == 1 else super().uncancel()

    def cancel(self, msg: Any = None) -> bool:
        loop = self.workflow_scope.loop
        if isinstance(msg, str) and msg.startswith(cpython.ANYIO_CANCEL_MESSAGE) and loop.workflow_thread is not None:
            return loop.cancel_scopes.sweep(self._number, partial(super().cancel, msg))
        cancelled = super().cancel(msg)
        if cancelled and cpython.called_by_leaky_task_group():
            super().uncancel()  # else the task would count as cancelling for ever, and `stop` would spare it
        return cancelled


def stop(task: asyncio.Task[Any]) -> None:
    """Cancels the task for good. A cancel that is under way is adopted, as a second would cut its cleanup short."""
    if isinstance(task, WorkflowTask):
        task._stopping = True
        task.workflow_scope.calls_since_stop = task.workflow_scope.calls_since_stop or 0
    if not task.cancelling():
        task.cancel()


def unseen_error(task: asyncio.Task[Any]) -> BaseException | None:
    """The error that a task ended with, unless workflow code was given it and so had the chance to handle it."""
    if task.done() and (task.cancelled() or getattr(task, "_error_dropped", False) or cpython.has_unread_error(task)):
        return outcome_of(task)[1]
    return None


def outcome_of(task: asyncio.Task[Any]) -> tuple[Any, BaseException | None]:
    try:
        return task.result(), None
    except BaseException as error:
        return None, error
