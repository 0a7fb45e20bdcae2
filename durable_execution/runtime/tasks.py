"""Gives each task that workflow code creates a position of its own."""

from __future__ import annotations

import asyncio
import sys
import zlib
from collections.abc import Coroutine, Sequence
from contextvars import Context, copy_context
from functools import partial
from types import FrameType
from typing import Any

from ..cpython import NOWHERE, find_caller, package_of, place_of
from ..errors import NonDeterminismError
from .cancel_scopes import CANCEL_MESSAGE
from .labels import package_label, task_label
from .scope import SCOPE, Scope

_ASYNCIO_TASKS = vars(asyncio.tasks)
_AS_COMPLETED = ("as_completed", "_AsCompletedIterator.__init__")
_WAIT_FOR_MAKES_A_TASK = sys.version_info < (3, 12)
_TASK_GROUP_LEAKS_A_CANCEL = sys.version_info < (3, 13)


class WorkflowTask(asyncio.Task[Any]):
    """Hashes by position, so that sets of tasks, as `asyncio.wait` returns, iterate alike on every run."""

    _stopping = False
    _dropped = False
    place = NOWHERE

    def __init__(self, coroutine: Coroutine[Any, Any, Any], scope: Scope, package: str = "", **options: Any) -> None:
        self.workflow_scope = scope
        self.package = package
        """The label of the package that started it."""
        self._number = next(scope.invocation.sequence)
        self._hash = zlib.crc32(scope.path.encode())
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._hash

    def exception(self) -> BaseException | None:
        self._dropped = self._dropped or _is_spent_gather(sys._getframe().f_back)
        return super().exception()

    def uncancel(self) -> int:
        # Else the task's own timeout would take the adopted cancel back, and the task would go on.
        return 1 if self._stopping and self.cancelling() == 1 else super().uncancel()

    def cancel(self, msg: Any = None) -> bool:
        loop = self.workflow_scope.invocation.loop
        if isinstance(msg, str) and msg.startswith(CANCEL_MESSAGE) and loop.workflow_thread is not None:
            return loop.cancel_scopes.sweep(self._number, partial(super().cancel, msg))
        cancelled = super().cancel(msg)
        if cancelled and _TASK_GROUP_LEAKS_A_CANCEL and _is_exiting_task_group(sys._getframe().f_back):
            super().uncancel()  # the task would count as cancelling for ever, and stop() would spare it
        return cancelled


def stop(task: asyncio.Task[Any]) -> None:
    """Cancels the task for good. A cancel that is under way is adopted, as a second would cut its cleanup short."""
    if isinstance(task, WorkflowTask):
        task._stopping = True
        task.workflow_scope.calls_since_stop = task.workflow_scope.calls_since_stop or 0
    if not task.cancelling():
        task.cancel()


def unseen_error(task: asyncio.Task[Any]) -> BaseException | None:
    """What a task ended with, unless workflow code was given that, and so has had its chance to handle it."""
    if not task.done() or not (task.cancelled() or getattr(task, "_dropped", False) or task._log_traceback):
        return None
    return outcome_of(task)[1]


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
    coroutine: Coroutine[Any, Any, Any],
    parent: Scope,
    frame: FrameType,
    caller: FrameType | None,
    options: dict[str, Any],
) -> asyncio.Task[Any]:
    """`frame` called the loop, on behalf of `caller`."""
    invocation, creator = parent.invocation, _asyncio_function(frame)
    id_format, factory = invocation.claims.id_format, invocation.loop.workflow_factory
    package = package_label(caller, invocation.package)
    # Whether wait_for makes a task depends on the Python. Sharing the scope makes the ids agree.
    if creator == "wait_for" and (_WAIT_FOR_MAKES_A_TASK or id_format > 1):
        scope = parent
    else:
        scope = parent.for_task(task_label(coroutine, package), fixed=creator not in _AS_COMPLETED)
    if factory is not None and id_format > 1:  # format 1 has always ignored it
        if factory is not getattr(asyncio, "eager_task_factory", None):
            return _start_by_factory(factory, coroutine, scope, options)
        options = {"eager_start": True, **options}
    task = start_task(coroutine, scope, package, **options)
    task.place = place_of(caller)
    return task


def _start_by_factory(factory: Any, coroutine: Any, scope: Scope, options: dict[str, Any]) -> asyncio.Task[Any]:
    loop = scope.invocation.loop
    context, name = context_for(scope, options.pop("context", None)), options.pop("name", None)
    task: asyncio.Task[Any] = context.run(factory, loop, coroutine, **options)
    if name is not None:
        task.set_name(name)
    if not task.done():
        loop.foreign_tasks.adopt(task, scope)
    return task


def start_task(
    coroutine: Coroutine[Any, Any, Any],
    scope: Scope,
    package: str = "",
    *,
    context: Context | None = None,
    **options: Any,
) -> WorkflowTask:
    context = context_for(scope, context)
    task = WorkflowTask(coroutine, scope, package, loop=scope.invocation.loop, context=context, **options)
    _enter_blocks(task, scope, context)
    return task


def context_for(scope: Scope, given: Context | None = None) -> Context:
    context = copy_context() if given is None else given.copy()
    context.run(SCOPE.set, scope)
    return context


def _enter_blocks(task: asyncio.Task[Any], scope: Scope, context: Context) -> None:
    blocks = scope.blocks

    def forget(_: object) -> None:
        for block in blocks:
            del block.tasks[task]

    for block in blocks:
        block.tasks[task] = None
    task.add_done_callback(forget, context=context)


def _asyncio_function(frame: FrameType | None) -> str | None:
    """Names the asyncio function behind a new task, if it is one that needs special treatment."""
    while frame is not None and frame.f_globals is _ASYNCIO_TASKS:
        if (name := frame.f_code.co_qualname) in _AS_COMPLETED or name == "wait_for":
            return name
        frame = frame.f_back
    return None


class ForeignTasks:
    """The running tasks that workflow code made with `asyncio.Task(...)` or a task factory."""

    def __init__(self) -> None:
        self.scopes: dict[asyncio.Task[Any], Scope] = {}
        self.possible = False
        """Whether one may be running, which most workflows need never pay to find out."""

    def adopt(self, task: asyncio.Task[Any], parent: Scope) -> Scope:
        if (scope := self.scopes.get(task)) is None:
            # In format 1, such a task has always taken its positions from its creator.
            shares = parent.invocation.claims.id_format == 1
            package = package_label(None, "")
            scope = parent if shares else parent.for_task(task_label(task.get_coro(), package), fixed=True)
            self.scopes[task], self.possible = scope, True
            context = context_for(scope)
            _enter_blocks(task, scope, context)
            task.add_done_callback(self.scopes.pop, context=context)
        return scope

    def check_wait(self, waited: Sequence[asyncio.Future[Any]], scope: Scope) -> None:
        """Refuses an `asyncio.wait` whose sets would iterate in the order of memory addresses.

        A library that does this copes with any order, as it has to outside a workflow, so it is left alone.
        """
        invocation, caller = scope.invocation, find_caller()[0]
        by_the_user = caller is not None and package_of(caller) == invocation.package
        if (
            by_the_user
            and invocation.claims.id_format > 1
            and len(waited) > 1
            and any(task in self.scopes for task in waited)
        ):
            message = (
                "asyncio.wait() got tasks that asyncio.Task() or a task factory made, so the sets that it returns "
                "would iterate in another order on replay. Use asyncio.create_task() with no factory, or use gather()."
            )
            invocation.fault(NonDeterminismError(message))
