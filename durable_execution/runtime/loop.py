"""The event loop that workflow code and bodies share."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from threading import get_ident
from typing import Any, Protocol

from .host import Host
from .scope import SCOPE, Scope, current_scope
from .tasks import create_workflow_task

SPIN_LIMIT = 1_000_000
"""How many callbacks workflow code may run with no event from history before it counts as a busy loop."""


class Driver(Protocol):
    """What the loop leaves to the invocation."""

    def on_idle(self) -> bool:
        """Workflow code has nothing to run. Returns whether to ask again."""

    def on_spin(self) -> None: ...

    def on_thread(self, job: asyncio.Future[Any]) -> None: ...

    def set_timer(
        self, scope: Scope, when: float, callback: Callable[..., object], args: tuple[Any, ...], context: Context | None
    ) -> asyncio.TimerHandle: ...

    def workflow_time(self, scope: Scope) -> float: ...

    def crash(self, error: BaseException) -> None: ...


class WorkflowLoop(asyncio.SelectorEventLoop):
    """Keeps workflow code's callbacks in a queue of their own, which it runs dry before anything else happens.

    So bodies and I/O never interleave with workflow code, and an empty queue is the scheduler's moment to act.
    """

    # The base class's own state, used directly on the path that every step takes.
    _ready: deque[asyncio.Handle]
    _scheduled: list[asyncio.TimerHandle]
    _closed: bool
    _debug: bool

    def __init__(self, host: Host, driver: Driver) -> None:
        self.workflow_thread: int | None = None
        """The loop's thread while it runs workflow code, else None."""
        self.spins = 0
        self.other_tasks: set[asyncio.Task[Any]] = set()
        """The tasks of bodies, and those that bodies started."""
        self.thread_jobs = 0
        self._host = host
        self._driver = driver
        self._workflow: deque[asyncio.Handle] = deque()
        self._pump_due = False
        self._io = host.selector(self)
        self._outside = self.outside_copy()
        super().__init__(self._io)
        self._pump_handle = asyncio.Handle(self._guarded, (self._pump,), self, self._outside)

    # What the runtime uses. It may be called from within workflow code, but is never taken for it.

    def poke(self) -> None:
        """Makes sure that the driver gets an idle moment."""
        if not self._pump_due and not self._closed:
            self._pump_due = True
            self._ready.append(self._pump_handle)

    def defer(self, callback: Callable[[], object]) -> None:
        """Like `call_soon`, from any thread. Does nothing once the loop is closed."""
        if asyncio._get_running_loop() is self:
            super().call_soon(self._guarded, callback, context=self._outside)
        else:
            with contextlib.suppress(RuntimeError):
                self.call_soon_threadsafe(self._guarded, callback, context=self._outside)

    def after(self, seconds: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return super().call_at(self._host.monotonic() + seconds, self._guarded, callback, context=self._outside)

    def outside_context(self) -> Context:
        return self._outside.copy()

    def outside_copy(self) -> Context:
        """The caller's context variables, without what makes it workflow code."""
        context = copy_context()
        context.run(SCOPE.set, None)
        return context

    def run_in_workflow(self, handle: asyncio.Handle) -> None:
        self._workflow.append(handle)
        self.poke()

    def has_work_due(self) -> bool:
        return bool(self._ready) or (bool(self._scheduled) and self._scheduled[0].when() <= self._host.monotonic())

    def workflow_has_sockets(self) -> bool:
        return any(
            handle is not None and handle._context.get(SCOPE) is not None
            for key in self._io.get_map().values()
            for handle in key.data
        )

    def _guarded(self, callback: Callable[[], object]) -> None:
        try:
            callback()
        except Exception as error:  # only logging it, as asyncio would, leaves the invocation hanging
            self._driver.crash(error)

    def _pump(self) -> None:
        self.spins = 0
        try:
            while True:
                if self._workflow:
                    self._run_workflow()
                if not self._driver.on_idle() and not self._workflow:
                    return
        finally:
            self._pump_due = False

    def _run_workflow(self) -> None:
        queue, watcher = self._workflow, self._host.on_workflow
        self.workflow_thread = get_ident()
        if watcher is not None:
            watcher(True)
        try:
            while queue:
                handle = queue.popleft()
                if not handle.cancelled():
                    handle._run()
                self.spins += 1
                if self.spins > SPIN_LIMIT:
                    self.spins = 0
                    queue.clear()
                    self._driver.on_spin()
        finally:
            self.workflow_thread = None
            if watcher is not None:
                watcher(False)

    # asyncio's own API, which behaves differently for workflow code.

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        if (SCOPE.get() if context is None else context.get(SCOPE)) is None:
            if self._debug or self._closed:  # for asyncio's own checks
                return super().call_soon(callback, *args, context=context)
            self._ready.append(handle)
            return handle
        self._workflow.append(handle)
        if not self._pump_due:
            self.poke()
        return handle

    def time(self) -> float:
        if self.workflow_thread is not None and (scope := current_scope()) is not None:
            return self._driver.workflow_time(scope)
        return self._host.monotonic()

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        if (scope := current_scope()) is None:
            return super().call_at(when, callback, *args, context=context)
        return self._driver.set_timer(scope, when, callback, args, context)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        if (scope := current_scope()) is not None:
            return create_workflow_task(coro, scope, sys._getframe(1), options)
        if SCOPE.get() is not None:  # an I/O callback or a finalizer that inherited workflow code's variables
            options["context"] = self.outside_copy()
        task: asyncio.Task[Any] = super().create_task(coro, **options)
        self.other_tasks.add(task)
        task.add_done_callback(self.other_tasks.discard, context=self._outside)
        return task

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        job = super().run_in_executor(executor, func, *args)
        self.thread_jobs += 1
        job.add_done_callback(self._job_done, context=self._outside)
        if current_scope() is not None:
            self._driver.on_thread(job)
        return job

    def _job_done(self, _: object) -> None:
        self.thread_jobs -= 1
