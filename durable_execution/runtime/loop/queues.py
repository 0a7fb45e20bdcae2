"""The event loop's two queues: one for workflow code, and asyncio's own for everything else."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import itertools
import selectors
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context, ContextVar, copy_context
from threading import get_ident
from types import FrameType
from typing import Any

from ... import cpython
from ...cpython import running_loop
from .cancel_scopes import CancelScopes, Delivery

SPIN_LIMIT = 1_000_000
"""How many callbacks workflow code may run with no event from history before it counts as a busy loop."""

SCOPE: ContextVar[Any] = ContextVar("durable_scope", default=None)
"""Workflow code has its `Scope` in this variable, and all other code has None."""


def current_scope() -> Any:
    """Threads and I/O callbacks can inherit the variable, so it counts only while the loop runs workflow code."""
    scope = SCOPE.get()
    return scope if scope is not None and scope.loop.workflow_thread == get_ident() else None


def is_astray() -> bool:
    """Whether the caller was started by workflow code, but is neither that nor a body: a thread, for example."""
    return SCOPE.get() is not None and current_scope() is None


class OwnTask(asyncio.Task[None]):
    """A task of the runtime's own."""


class QueueLoop(cpython.Loop):
    """Runs the queue of workflow code until it is empty, before anything else happens.

    So bodies and I/O never interleave with workflow code, and an empty queue says exactly when that code is idle.
    """

    workflow_thread: int | None = None
    """The loop's thread while it runs workflow code, and else None."""
    collecting = closed = debugging = False
    has_cancel_notes = False
    """Whether a record has fired any of the workflow's tokens, or is about to."""
    _before_collection: int | None = None

    def __init__(
        self,
        clock: Callable[[], float],
        make_selector: Callable[[QueueLoop], selectors.BaseSelector],
        on_workflow: Callable[[bool], None] | None = None,
    ) -> None:
        if _on_collection not in gc.callbacks:
            gc.callbacks.append(_on_collection)
        self.on_idle: Callable[[], bool] = lambda: False
        """Called whenever workflow code has nothing to run. It returns whether it should be called again."""
        self.on_spin: Callable[[], object] = lambda: None
        self.on_error: Callable[[Exception], None] = _raise
        """Called when a callback of the runtime's raises. Only logging that would leave the invocation hanging."""
        self.on_close: set[Callable[[], None]] = set()
        self.sequence = itertools.count()
        """Numbers workflow tasks and operations in the order in which they are made."""
        self.spins = 0
        self.thread_jobs = 0
        self.other_tasks: set[asyncio.Task[Any]] = set()
        """The tasks of bodies, and those that bodies and finalizers started."""
        self.foreign_tasks: dict[asyncio.Task[Any], Any] = {}
        """The running tasks that workflow code made with `asyncio.Task(...)` or a task factory, with their scopes."""
        self.may_have_foreign_tasks = False
        self.anyio_threads: list[FrameType] = []
        """The calls through which workflow code has just asked anyio for a thread."""
        self._clock, self._on_workflow = clock, on_workflow
        self._workflow: deque[asyncio.Handle] = deque()
        self.cancel_scopes = CancelScopes(self._workflow)
        self._pump_due = False
        super().__init__(make_selector(self))
        self._outside = self.outside_copy()  # not sooner, as the local runner's selector sets a variable
        self._pump_handle = asyncio.Handle(self._guarded, (self._pump,), self, self._outside)

    # How the runtime schedules its own work. Workflow code may be the caller, but the work never counts as that code.

    def poke(self) -> None:
        """Makes sure that `on_idle` is called soon."""
        if not self._pump_due and not self.closed:
            self._pump_due = True
            self.ready.append(self._pump_handle)

    def defer(self, callback: Callable[[], object]) -> None:
        """Like `call_soon`, from any thread. It does nothing once the loop is closed."""
        if running_loop() is self:
            super().call_soon(self._guarded, callback, context=self._outside)
        else:
            with contextlib.suppress(RuntimeError):
                super().call_soon_threadsafe(self._guarded, callback, context=self._outside)

    def after(self, seconds: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return super().call_at(self._clock() + seconds, self._guarded, callback, context=self._outside)

    def start(self, coroutine: Coroutine[Any, Any, None], context: Context | None = None) -> asyncio.Task[None]:
        """Starts a task that `all_tasks()` leaves out, so that code which tidies up neither cancels nor awaits it."""
        task = OwnTask(coroutine, loop=self, context=self.outside_context() if context is None else context)
        cpython.hide_from_all_tasks(task)
        return task

    def outside_context(self) -> Context:
        return self._outside.copy()

    def outside_copy(self, context: Context | None = None) -> Context:
        """The caller's context variables, without the scope that makes it workflow code."""
        copy = copy_context() if context is None else context.copy()
        copy.run(SCOPE.set, None)
        return copy

    def _guarded(self, callback: Callable[[], object]) -> None:
        try:
            callback()
        except Exception as error:
            self.on_error(error)

    # The queue of workflow code.

    def run_in_workflow(self, handle: asyncio.Handle) -> None:
        self._workflow.append(handle)
        self.poke()

    def _pump(self) -> None:
        self.spins = 0
        try:
            while True:
                if self._workflow:
                    self._run_workflow()
                if not self.on_idle() and not self._workflow:
                    return
        finally:
            self._pump_due = False

    def _run_workflow(self) -> None:
        queue, scopes, watcher = self._workflow, self.cancel_scopes, self._on_workflow
        run_handle = cpython.handle_runner()
        if scopes.resting:
            scopes.on_event()
        self.workflow_thread = get_ident()
        if watcher is not None:
            watcher(True)
        try:
            while queue or (scopes.resting and scopes.cancel_again()):
                handle = queue.popleft()
                if not handle.cancelled() and not (type(handle) is Delivery and scopes.rests(handle)):
                    run_handle(handle)
                del handle  # so that what only it refers to is freed now, as part of workflow code
                if scopes.swept:
                    scopes.wake_swept()
                self.spins += 1
                if self.spins > SPIN_LIMIT:
                    self.spins = 0
                    queue.clear()
                    self.on_spin()
        finally:
            self.workflow_thread = None
            if watcher is not None:
                watcher(False)

    def would_go_idle(self) -> bool:
        """Whether workflow code would have nothing to run if the running task waited now."""
        if self._workflow or self.cancel_scopes.resting or self.cancel_scopes.swept or self.anyio_threads:
            return False
        # A foreign task may have started eagerly, and then its first wait goes back to the task that made it.
        return not self.may_have_foreign_tasks and not cpython.will_be_woken_at_once(asyncio.current_task(self))

    def on_collection(self, begins: bool) -> None:
        """A collection comes at another point on each replay, so the finalizers that it runs are not workflow code."""
        self.collecting = begins
        if begins:
            self._before_collection, self.workflow_thread = self.workflow_thread, None
        else:
            self.workflow_thread = self._before_collection

    def running_scope(self) -> Any:
        return SCOPE.get() if self.workflow_thread == get_ident() else None

    def scope_of(self, task: asyncio.Task[Any]) -> Any:
        return getattr(task, "workflow_scope", None) or self.foreign_tasks.get(task)

    def workflow_tasks(self) -> list[asyncio.Task[Any]]:
        return [task for task in asyncio.all_tasks(self) if self.scope_of(task) is not None]

    def workflow_has_sockets(self) -> bool:
        return any(context.get(SCOPE) is not None for context in self.socket_watchers())

    # Parts of asyncio's API, extended to keep count of the work that is not workflow code.

    def time(self) -> float:
        return self._clock()

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any] = super().create_task(coro, **options)
        self._add_other_task(task)
        return task

    def _add_other_task(self, task: asyncio.Task[Any]) -> None:
        self.other_tasks.add(task)
        task.add_done_callback(self.other_tasks.discard, context=self._outside)

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        job = super().run_in_executor(executor, func, *args)
        if self.running_scope() is None:  # `WorkflowThreads` counts the others
            self.thread_jobs += 1
            job.add_done_callback(self._job_done, context=self._outside)
        return job

    def _job_done(self, _: object) -> None:
        self.thread_jobs -= 1

    def set_debug(self, enabled: bool) -> None:
        super().set_debug(enabled)
        self.debugging = enabled

    def close(self) -> None:
        for action in list(self.on_close):
            action()
        super().close()
        self.closed = True


def _raise(error: Exception) -> None:
    raise error


def _on_collection(phase: str, _info: dict[str, Any]) -> None:
    if isinstance(loop := running_loop(), QueueLoop):
        loop.on_collection(phase == "start")
