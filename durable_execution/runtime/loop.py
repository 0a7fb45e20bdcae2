"""The event loop that workflow code and bodies share."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from contextvars import Context, copy_context
from threading import get_ident
from types import FrameType
from typing import Any, Protocol

from ..cpython import find_caller
from .cancel_scopes import DELIVERY, CancelScopes, Delivery
from .finalizers import Collectable
from .generators import Generators
from .host import Host
from .scope import SCOPE, Scope
from .tasks import ForeignTasks, WorkflowTask, context_for, create_workflow_task
from .workflow_threads import ThreadJob

SPIN_LIMIT = 1_000_000
"""How many callbacks workflow code may run with no event from history before it counts as a busy loop."""

_WAIT = vars(asyncio.tasks)["_wait"].__code__
_WRAP_FUTURE = asyncio.wrap_future.__code__


class Driver(Protocol):
    """What the loop leaves to the invocation."""

    def on_idle(self) -> bool:
        """Workflow code has nothing to run. Returns whether to ask again."""

    def on_spin(self) -> None: ...

    def on_thread(self, job: asyncio.Future[Any]) -> None: ...

    def set_timer(
        self,
        caller: FrameType | None,
        when: float,
        callback: Callable[..., object],
        args: tuple[Any, ...],
        context: Context | None,
    ) -> asyncio.TimerHandle: ...

    def workflow_time(self, scope: Scope) -> float: ...

    def operations_made(self) -> int: ...

    def crash(self, error: BaseException) -> None: ...


class _OwnTask(asyncio.Task[None]):
    """One of the runtime's."""


class WorkflowLoop(asyncio.SelectorEventLoop, Collectable):
    """Keeps workflow code's callbacks in a queue of their own, which it runs dry before anything else happens.

    So bodies and I/O never interleave with workflow code, and an empty queue is the scheduler's moment to act.
    """

    # The base class's own state, used directly on the path that every step takes.
    _ready: deque[asyncio.Handle]
    _scheduled: list[asyncio.TimerHandle]
    _closed: bool
    _debug: bool

    def __init__(self, host: Host, driver: Driver) -> None:
        Collectable.__init__(self)
        self.spins = 0
        self.other_tasks: set[asyncio.Task[Any]] = set()
        """The tasks of bodies, and those that bodies and finalizers started."""
        self.thread_jobs = 0
        self.held_wake_ups: dict[asyncio.Future[Any], list[asyncio.Handle]] = {}
        """For each job that workflow code has just given a thread, the callbacks that its end is not to run yet."""
        self.workflow_factory: Callable[..., asyncio.Future[Any]] | None = None
        self.foreign_tasks = ForeignTasks()
        self.generators = Generators()
        self._host = host
        self._driver = driver
        self._workflow: deque[asyncio.Handle] = deque()
        self.cancel_scopes = CancelScopes(self._workflow, driver.operations_made)
        self._anyio_threads: list[FrameType] = []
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
                super().call_soon_threadsafe(self._guarded, callback, context=self._outside)

    def after(self, seconds: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return super().call_at(self._host.monotonic() + seconds, self._guarded, callback, context=self._outside)

    def start(self, coroutine: Coroutine[Any, Any, None], context: Context | None = None) -> asyncio.Task[None]:
        """A task that `asyncio.all_tasks()` leaves out, so that code which tidies up neither cancels nor awaits it."""
        task = _OwnTask(coroutine, loop=self, context=self.outside_context() if context is None else context)
        asyncio._unregister_task(task)
        return task

    def outside_context(self) -> Context:
        return self._outside.copy()

    def outside_copy(self, context: Context | None = None) -> Context:
        """The caller's context variables, without what makes it workflow code."""
        copy = copy_context() if context is None else context.copy()
        copy.run(SCOPE.set, None)
        return copy

    def run_in_workflow(self, handle: asyncio.Handle) -> None:
        self._workflow.append(handle)
        self.poke()

    def would_go_idle(self) -> bool:
        """Whether workflow code would have nothing to run if the running task waited now."""
        scopes, task = self.cancel_scopes, asyncio.current_task(self)
        if self._workflow or scopes.resting or scopes.swept or self._anyio_threads:
            return False
        # An eager task goes back to its creator, and one that has cancelled itself is woken at once.
        return not self.foreign_tasks.possible and not getattr(task, "_must_cancel", True)

    def has_work_due(self) -> bool:
        return bool(self._ready) or (bool(self._scheduled) and self._scheduled[0].when() <= self._host.monotonic())

    def workflow_has_sockets(self) -> bool:
        return any(
            handle is not None and handle._context.get(SCOPE) is not None
            for key in self._io.get_map().values()
            for handle in key.data
        )

    def workflow_tasks(self) -> list[asyncio.Task[Any]]:
        return [task for task in asyncio.all_tasks(self) if self.scope_of(task) is not None]

    def scope_of(self, task: asyncio.Task[Any]) -> Scope | None:
        return task.workflow_scope if isinstance(task, WorkflowTask) else self.foreign_tasks.scopes.get(task)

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
        queue, scopes, watcher = self._workflow, self.cancel_scopes, self._host.on_workflow
        if scopes.resting:
            scopes.on_event()
        self.workflow_thread = get_ident()
        if watcher is not None:
            watcher(True)
        try:
            while queue or (scopes.resting and scopes.cancel_again()):
                handle = queue.popleft()
                if not handle.cancelled():
                    handle._run()
                del handle  # what only it refers to is freed here, as workflow code
                if scopes.swept:
                    scopes.wake_swept()
                self.spins += 1
                if self.spins > SPIN_LIMIT:
                    self.spins = 0
                    queue.clear()
                    self._driver.on_spin()
        finally:
            self.workflow_thread = None
            if watcher is not None:
                watcher(False)
        if self._anyio_threads:
            self._report_anyio_threads()

    def _report_anyio_threads(self) -> None:
        frames, self._anyio_threads = self._anyio_threads, []
        for frame in frames:
            if (job := frame.f_locals.get("future")) is not None and not job.done():
                self._driver.on_thread(job)

    def _running_scope(self) -> Scope | None:
        return SCOPE.get() if self.workflow_thread == get_ident() else None

    # asyncio's own API, which behaves differently for workflow code.

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if context is None:
            return self._call_soon_here(callback, args)
        handle = asyncio.Handle(callback, args, self, context)
        scope = context.get(SCOPE)
        if scope is not None or (self.workflow_thread is not None and not args):
            task = getattr(callback, "__self__", None)
            if type(task) is not WorkflowTask and isinstance(task, asyncio.Task) and type(task) is not _OwnTask:
                scope = self._place_foreign_task(task, context, is_new=not args)
        if scope is None:
            if self._debug or self._closed:  # for asyncio's own checks
                return super().call_soon(callback, *args, context=context)
            self._ready.append(handle)
        elif self.held_wake_ups and args and (held := self._held_for(args[0])) is not None:
            held.append(handle)
        else:
            self._workflow.append(handle)
            if not self._pump_due:
                self.poke()
        return handle

    def _call_soon_here(self, callback: Callable[..., object], args: tuple[Any, ...]) -> asyncio.Handle:
        if SCOPE.get() is None:
            return super().call_soon(callback, *args)
        if self.collecting or find_caller()[1]:
            return super().call_soon(callback, *args, context=self.outside_copy())
        if getattr(callback, "__name__", None) == DELIVERY:
            handle = delivery = Delivery(callback, args, self)
            delivery.scopes, delivery.scope, delivery.due = self.cancel_scopes, callback, False
        else:
            handle = asyncio.Handle(callback, args, self)  # type: ignore[assignment]
        self.run_in_workflow(handle)
        return handle

    def _held_for(self, subject: object) -> list[asyncio.Handle] | None:
        has_ended = isinstance(subject, asyncio.Future) and subject.done() and not subject.cancelled()
        return self.held_wake_ups.get(subject) if has_ended else None  # type: ignore[call-overload]

    def _place_foreign_task(self, task: asyncio.Task[Any], context: Context, *, is_new: bool) -> Scope | None:
        """A task that was made by `asyncio.Task(...)` or by a factory is first seen when it is scheduled."""
        inherited = context.get(SCOPE)
        if task in self.foreign_tasks.scopes or task.done():
            return inherited
        if not is_new or task is asyncio.current_task(self):  # an eager one, which has begun already
            return inherited and self.foreign_tasks.adopt(task, inherited)
        creator = self._running_scope()
        scope = None if creator is None or find_caller()[1] else self.foreign_tasks.adopt(task, creator.acting())
        if (scope is None) != (inherited is None):
            with contextlib.suppress(RuntimeError):  # the task was given a context that is running
                context.run(SCOPE.set, scope)
            if scope is None:
                self._add_other_task(task)
        return context.get(SCOPE)

    def call_soon_threadsafe(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        scope = self._running_scope()
        if scope is not None and not find_caller()[1]:
            if context is None:
                context = context_for(scope.acting().aside(getattr(callback, "__name__", "")))
            return self.call_soon(callback, *args, context=context)
        if context is None and SCOPE.get() is not None and (scope is not None or self.collecting):
            context = self.outside_copy()
        return super().call_soon_threadsafe(callback, *args, context=context)

    def time(self) -> float:
        if self.workflow_thread is not None and (scope := self._running_scope()) is not None:
            return self._driver.workflow_time(scope)
        return self._host.monotonic()

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        if (scope := self._running_scope()) is None:
            return super().call_at(when, callback, *args, context=context)
        caller, is_finalizer = find_caller()
        if is_finalizer and scope.invocation.claims.id_format > 1:
            when += self._host.monotonic() - self.time()
            return super().call_at(when, callback, *args, context=self.outside_copy(context))
        return self._driver.set_timer(caller, when, callback, args, context)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        if (scope := self._running_scope()) is not None:
            caller, is_finalizer = find_caller()
            # In format 1, a task from `__del__` has always taken a position.
            if not is_finalizer or scope.invocation.claims.id_format == 1:
                return create_workflow_task(coro, scope.acting(), sys._getframe(1), caller, options)
        if SCOPE.get() is not None:  # an I/O callback or a finalizer that inherited workflow code's variables
            options["context"] = self.outside_copy()
        task: asyncio.Task[Any] = super().create_task(coro, **options)
        self._add_other_task(task)
        return task

    def _add_other_task(self, task: asyncio.Task[Any]) -> None:
        self.other_tasks.add(task)
        task.add_done_callback(self.other_tasks.discard, context=self._outside)

    def set_task_factory(self, factory: Any) -> None:
        super().set_task_factory(factory)
        if self._running_scope() is not None:  # a body's is not for workflow code, as a replay may skip the body
            self.workflow_factory = factory

    def create_future(self) -> asyncio.Future[Any]:
        if self.workflow_thread is not None and (scope := self._running_scope()) is not None:
            scope.acting()  # an eager task is about to wait for the first time
            frame = sys._getframe(1)
            if frame.f_code is _WRAP_FUTURE:
                self._driver.on_thread(job := ThreadJob(loop=self))
                return job
            if frame.f_code is _WAIT and self.foreign_tasks.scopes:
                waited: Iterable[asyncio.Future[Any]] = frame.f_locals["fs"]
                self.foreign_tasks.check_wait(list(waited), scope)
        return asyncio.Future(loop=self)

    def is_running(self) -> bool:
        if self.workflow_thread is not None:  # an eager task asks this before it starts, and gives no other sign
            self.foreign_tasks.possible = True
        return super().is_running()

    def get_debug(self) -> bool:
        # Every new future asks this, and it is the only sign that anyio gives before it hands a job to a thread.
        if self.workflow_thread is not None and "anyio" in sys.modules:
            frame = sys._getframe(1)
            if frame.f_code.co_name == "run_sync_in_worker_thread" and self._running_scope() is not None:
                self._anyio_threads.append(frame)
        return self._debug

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        job = super().run_in_executor(executor, func, *args)
        if self._running_scope() is None:  # else `create_future` has reported it
            self.thread_jobs += 1
            job.add_done_callback(self._job_done, context=self._outside)
        return job

    def _job_done(self, _: object) -> None:
        self.thread_jobs -= 1

    def _asyncgen_firstiter_hook(self, generator: Any) -> None:
        scope = self._running_scope()
        self.generators.begin(generator, scope)
        if scope is None:
            super()._asyncgen_firstiter_hook(generator)  # type: ignore[misc]

    def _asyncgen_finalizer_hook(self, generator: Any) -> None:
        if not self.generators.drop(generator, self._running_scope(), in_workflow=self.workflow_thread == get_ident()):
            self.outside_copy().run(super()._asyncgen_finalizer_hook, generator)  # type: ignore[misc]
