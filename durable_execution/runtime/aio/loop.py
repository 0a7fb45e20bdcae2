"""asyncio's API, as it behaves when workflow code calls it."""

import asyncio
import contextlib
import sys
from collections.abc import Callable
from contextvars import Context
from threading import get_ident
from typing import Any

from ... import cpython
from ...cpython import find_caller, frame_at
from ..kernel import Kernel
from ..loop.cancel_scopes import Delivery
from ..loop.queues import OwnTask, QueueLoop
from ..loop.tasks import WorkflowTask
from ..tree.scope import SCOPE, Scope, current_scope
from .generators import Generators
from .tasks import check_wait, create_workflow_task
from .threads import ThreadJob, WorkflowThreads
from .timers import TimerHandle, Timers, workflow_time


class WorkflowLoop(QueueLoop):
    """Sends workflow code's callbacks to their own queue, gives its tasks positions, and makes its timers durable.

    All other code gets plain asyncio. So does a finalizer, which may run at another point on each replay.
    """

    running_scope: Callable[[], Scope | None]
    _factory: Callable[..., asyncio.Future[Any]] | None = None

    def attach(self, kernel: Kernel, package: str) -> None:
        """Call before any workflow code runs. `package` is the handler's top-level package."""
        self.kernel, self._package = kernel, package
        self.timers = Timers(kernel, package)
        self.threads = WorkflowThreads(kernel.core)
        self.generators = Generators(kernel)

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if context is None:
            return self._call_soon_here(callback, args)
        handle = asyncio.Handle(callback, args, self, context)
        scope = context.get(SCOPE)
        if scope is not None or (self.workflow_thread is not None and not args):
            task = getattr(callback, "__self__", None)
            if type(task) is not WorkflowTask and isinstance(task, asyncio.Task) and type(task) is not OwnTask:
                scope = self._place_foreign_task(task, context, is_new=not args)
        if scope is None:
            if self.debugging or self.closed:  # for asyncio's own checks
                return super().call_soon(callback, *args, context=context)
            self.ready.append(handle)
        elif not (self.threads.held and args and self.threads.holds_back(args[0], handle)):
            self._workflow.append(handle)
            if not self._pump_due:
                self.poke()
        return handle

    def _call_soon_here(self, callback: Callable[..., object], args: tuple[Any, ...]) -> asyncio.Handle:
        if SCOPE.get() is None:
            return super().call_soon(callback, *args)
        if self.collecting or find_caller()[1]:
            return super().call_soon(callback, *args, context=self.outside_copy())
        is_anyios = getattr(callback, "__name__", None) == cpython.ANYIO_CANCEL_CALLBACK
        handle = (Delivery if is_anyios else asyncio.Handle)(callback, args, self)
        self.run_in_workflow(handle)
        return handle

    def _place_foreign_task(self, task: asyncio.Task[Any], context: Context, *, is_new: bool) -> Scope | None:
        """The loop first hears of a task from `asyncio.Task(...)` or a factory when that task is scheduled."""
        inherited = context.get(SCOPE)
        if task in self.foreign_tasks or task.done():
            return inherited
        if not is_new or task is asyncio.current_task(self):  # it is an eager one, and has begun already
            return inherited and inherited.adopt(task)
        creator = self.running_scope()
        scope = None if creator is None or find_caller()[1] else creator.acting().adopt(task)
        if (scope is None) != (inherited is None):
            with contextlib.suppress(RuntimeError):  # the task was given a context that is running
                context.run(SCOPE.set, scope)
            if scope is None:
                self._add_other_task(task)
        return context.get(SCOPE)

    def call_soon_threadsafe(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        scope = self.running_scope()
        if scope is not None and not find_caller()[1]:
            if context is None:
                context = scope.acting().aside(getattr(callback, "__name__", "")).variables()
            return self.call_soon(callback, *args, context=context)
        if context is None and SCOPE.get() is not None and (scope is not None or self.collecting):
            context = self.outside_copy()
        return super().call_soon_threadsafe(callback, *args, context=context)

    def time(self) -> float:
        if self.workflow_thread is not None and (scope := self.running_scope()) is not None:
            return workflow_time(scope)
        return self._clock()

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        if (scope := self.running_scope()) is None:
            return super().call_at(when, callback, *args, context=context)
        caller, is_finalizer = find_caller()
        if is_finalizer and scope.core.state.id_format > 1:
            when += self._clock() - self.time()
            return super().call_at(when, callback, *args, context=self.outside_copy(context))
        return self.timers.set(TimerHandle(when, callback, args, self, context), caller)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        if (scope := self.running_scope()) is not None:
            caller, is_finalizer = find_caller()
            if not is_finalizer or scope.core.state.id_format == 1:  # there, a task from `__del__` takes a position
                maker = cpython.task_maker(frame_at(1))
                return create_workflow_task(coro, scope.acting(), maker, caller, self._package, self._factory, options)
        if SCOPE.get() is not None:  # an I/O callback or a finalizer has inherited workflow code's variables
            options["context"] = self.outside_copy()
        return super().create_task(coro, **options)

    def set_task_factory(self, factory: Any) -> None:
        super().set_task_factory(factory)
        if self.running_scope() is not None:  # one that a body sets is not for workflow code, as a replay may skip it
            self._factory = factory

    def create_future(self) -> asyncio.Future[Any]:
        if self.workflow_thread is not None and (scope := self.running_scope()) is not None:
            scope.acting()  # an eager task is about to wait for the first time, and has no position yet
            frame = frame_at(1)
            if cpython.is_wrapping_a_thread(frame):
                self.threads.add(job := ThreadJob(loop=self))
                return job
            if self.foreign_tasks and len(waited := cpython.waited_for_by(frame)) > 1:
                check_wait(waited, scope, self._package)
        return asyncio.Future(loop=self)

    def run_until_complete(self, future: Any) -> Any:
        if current_scope() is not None:  # asyncio's own message does not say what to do
            raise RuntimeError(
                "This event loop is already running: workflow code cannot block on a coroutine. Await the async form, "
                "as in `await agent.run(...)` for `agent.run_sync(...)`, or make the call in a step with a `def` body."
            )
        return super().run_until_complete(future)

    def is_running(self) -> bool:
        if self.workflow_thread is not None:  # an eager task asks this before it starts, and gives no other sign
            self.may_have_foreign_tasks = True
        return super().is_running()

    def get_debug(self) -> bool:
        # Every new future asks this, and it is the only sign that anyio gives before it hands a job to a thread.
        if self.workflow_thread is not None and "anyio" in sys.modules:
            frame = frame_at(1)
            if cpython.is_anyio_starting_a_thread(frame) and self.running_scope() is not None:
                self.anyio_threads.append(frame)
        return self.debugging

    def takes_generator(self, generator: Any) -> bool:
        self.generators.begin(generator, scope := self.running_scope())
        return scope is not None

    def closes_generator(self, generator: Any, by_asyncio: Callable[[Any], None]) -> None:
        if not self.generators.drop(generator, self.running_scope(), in_workflow=self.workflow_thread == get_ident()):
            self.outside_copy().run(by_asyncio, generator)


def current_kernel() -> Kernel | None:
    """The kernel whose workflow code is calling. It gives None in a body, a thread or a finalizer."""
    scope = current_scope()
    return scope.loop.kernel if scope is not None and isinstance(scope.loop, WorkflowLoop) else None
