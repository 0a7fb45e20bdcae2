"""Runs the bodies of steps, submitters and checks, and judges how each attempt ended."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from contextvars import Context, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ..cancellation import CancellationToken, involves_cancellation, is_cancellation, running_loop
from ..errors import StepError, StepTimeoutError
from .scope import BODY, SCOPE

if TYPE_CHECKING:
    from .operation import Operation
    from .threads import BodyThread

MAX_THREADS = 128
"""Further blocking bodies queue. Lambda allows a process 1,024 threads."""
_LANDING_SECONDS = 0.08
"""An interrupt that has not landed by then is stuck behind a C call, and the thread is abandoned."""
_JSON_TYPES = frozenset({type(None), bool, int, float, str, list, dict})
"""Most results. Asking whether something is awaitable takes far longer than looking here."""


class Returned(NamedTuple):
    value: Any


class Raised(NamedTuple):
    error: Exception


class Stopped:
    """Cancelled: neither a success nor a failure."""


Ending = Returned | Raised | Stopped


class Body(NamedTuple):
    """A user's function, and how to run it."""

    function: Callable[..., Any]
    blocking: bool
    timeout: float | None = None
    interrupt: bool | None = None
    protected: bool = False
    """Whether a suspension must wait for it, even past `suspend_grace`."""


class Bodies:
    """The attempts that are running."""

    def __init__(self) -> None:
        self.running: set[Attempt] = set()
        self.protected = 0
        self.thread_slots = asyncio.Semaphore(MAX_THREADS)
        self._none_left: asyncio.Future[None] | None = None

    def add(self, attempt: Attempt) -> None:
        self.running.add(attempt)
        self.protected += attempt.body.protected

    def remove(self, attempt: Attempt) -> None:
        self.running.remove(attempt)
        self.protected -= attempt.body.protected
        if self._none_left is not None and not self.running:
            self._none_left.set_result(None)

    async def stopped(self) -> None:
        """Bounded once their tokens have fired, as each is abandoned when its grace ends."""
        if self.running:
            self._none_left = asyncio.get_running_loop().create_future()
            await self._none_left


class Attempt:
    """One run of a body, under a token of its own."""

    _thread: BodyThread | None = None
    _cancelled = False
    """By anything but the attempt's own timeout."""
    _queued = False
    _stopping = False
    _interrupted = False
    _ended = False
    abandoned = False

    def __init__(self, operation: Operation, body: Body, conclude: Callable[[Ending], None]) -> None:
        self.operation = operation
        self.body = body
        self.token = CancellationToken()
        self.if_finished: list[Callable[[], None]] = []
        self._invocation = operation.invocation
        self._loop = operation.invocation.loop
        self._conclude = conclude
        self._timers: list[asyncio.TimerHandle] = []

    def start(self, args: tuple[Any, ...], callers_context: Context) -> None:
        self._context = context = callers_context.copy()
        context.run(self._enter)
        self.operation.begin_work()
        self._invocation.bodies.add(self)
        self._task = self._loop.start(self._run(args), context)
        self._loop.other_tasks.add(self._task)
        self.operation.token._signal.listen(self.cancel)

    def _enter(self) -> None:
        SCOPE.set(None)
        BODY.set(self)

    def cancel(self, reason: str | None) -> None:
        """Fires the token, from any thread."""
        self._cancelled = True
        if running_loop() is self._loop and not self._ended:
            self._invocation.scheduler.hold(self)
        # Queued first, so that the interrupt comes before anything that the token wakes.
        self._loop.defer(partial(self._stop, reason))
        self.token._signal.fire(reason)

    def _time_out(self) -> None:
        self._stop(f"timed out after {self.body.timeout:g} s")

    def _stop(self, reason: str | None) -> None:
        if self._ended:
            return
        if self._cancelled:
            self._invocation.scheduler.hold(self)
        if self._stopping:
            return
        self._stopping = True
        self._timers.append(self._loop.after(self._invocation.cancel_grace, self.abandon))
        if self._thread is None and (self.body.interrupt is not False or self._queued):
            self._interrupted = self._task.cancel()
        self.token._signal.fire(reason)  # the cancelling thread may not have got that far
        if self._thread is not None and self.body.interrupt:
            self._interrupted = self._thread.interrupt()
            self._timers.append(self._loop.after(_LANDING_SECONDS, self._abandon_if_stuck))

    def _abandon_if_stuck(self) -> None:
        if self._interrupted and self._thread is not None and not self._thread.landed:
            if self._thread.is_firing_a_token():  # its interrupt is held back until then
                self._timers.append(self._loop.after(_LANDING_SECONDS, self._abandon_if_stuck))
            else:
                self.abandon()

    def abandon(self) -> None:
        if not self._ended:
            self._invocation.log.warning(
                "Abandoned the %s: it did not stop after its token fired. It may still run, but can record nothing.",
                self.operation,
            )
            self.abandoned = True
            self._context.run(self._end, self._stopped())
            self._task.cancel()

    async def _run(self, args: tuple[Any, ...]) -> None:
        try:
            try:
                if self.body.blocking:
                    value = await self._run_on_thread(args)
                else:
                    self._begin()
                    value = await self.body.function(*args)
                while type(value) not in _JSON_TYPES and inspect.isawaitable(value):
                    if self.token.is_cancelled and inspect.iscoroutine(value):
                        value.close()
                        self.token.raise_if_cancelled()
                    value = await value
            except BaseException as error:  # a cancellation ends here, as this task exists to report it
                if not self._ended:
                    self._end(self._judge(error))
            else:
                if not self._ended:
                    if self.token.is_cancelled:
                        self._invocation.count_ignored_cancellation(self.operation)
                    self._end(Returned(value))
        except Exception as error:  # the SDK's own, and nothing awaits this task
            self._invocation.crash(error)
            if not self._ended:
                self._end(Stopped())
        finally:
            self._loop.other_tasks.discard(self._task)
            del self._task, self._context  # both lead back here, and a cycle would wait for the garbage collector

    def _begin(self) -> None:
        self.token.raise_if_cancelled()
        if self._invocation.observers is not None:
            self._invocation.observers.attempt_started(self)
        if self.body.timeout is not None:
            self._timers.append(self._loop.after(self.body.timeout, self._time_out))

    async def _run_on_thread(self, args: tuple[Any, ...]) -> Any:
        from .threads import BodyThread

        loop = self._loop
        self._queued = True
        async with self._invocation.bodies.thread_slots:
            self._queued = False
            self._begin()
            left = loop.create_future()

            def on_left() -> None:
                if not left.done():
                    left.set_result(None)

            call = partial(copy_context().run, _call_blocking, self.body.function, args)
            self._thread = thread = BodyThread(str(self.operation), call, partial(loop.defer, on_left))
            loop.thread_jobs += 1
            try:
                thread.start()
                await left
            finally:
                loop.thread_jobs -= 1
        self._thread = None
        return thread.result()

    def _judge(self, error: BaseException) -> Ending:
        if self._invocation.is_fatal(error):
            return Stopped()
        if self.token.is_cancelled and (self._interrupted or involves_cancellation(error)):
            if not is_cancellation(error):
                self._invocation.log.warning("The %s raised while being cancelled.", self.operation, exc_info=error)
            return self._stopped()
        return Raised(as_failure(error, self.operation))

    def _stopped(self) -> Ending:
        if self._cancelled:
            return Stopped()
        return Raised(StepTimeoutError(f"The {self.operation} outlasted its timeout of {self.body.timeout:g} s."))

    def _end(self, ending: Ending) -> None:
        self._ended = True
        for timer in self._timers:
            timer.cancel()
        self.operation.token._signal.forget(self.cancel)
        try:
            if self._invocation.observers is not None:
                self._invocation.observers.attempt_ended(self, ending)
            if not isinstance(ending, Stopped):
                for action in self.if_finished:
                    action()
            self._conclude(ending)
        except BaseException as error:
            self._invocation.crash(error)
        self._invocation.bodies.remove(self)
        self._invocation.scheduler.release(self)
        self.operation.end_work()


def _call_blocking(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    try:
        return function(*args)
    except StopIteration as error:  # it cannot pass through a coroutine
        raise StepError(f"StopIteration: {error}", error_type="StopIteration") from error


def as_failure(error: BaseException, operation: Operation) -> Exception:
    """A cancel error that no token explains is a failure, and its caller must not take it for a cancellation."""
    if isinstance(error, Exception) and not is_cancellation(error):
        return error
    kind = type(error).__name__
    stray = StepError(
        f"The {operation} raised {kind} although its token had not fired. If it cancels work of its own, "
        "catch the error inside it.",
        error_type=kind,
    )
    stray.__cause__ = error
    return stray
