"""Runs the bodies of steps, submitters and checks, and judges how each attempt ended."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple, Protocol

from ...cancellation import CancellationToken, involves_cancellation, is_cancellation
from ...cpython import running_loop
from ...errors import StepError, StepTimeoutError
from ..core import Core
from ..loop.queues import SCOPE
from ..order.deliverable import Deliverable
from ..stages import Stage
from .threads import BodyThread

BODY: ContextVar[Attempt | None] = ContextVar("durable_body", default=None)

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
    args: tuple[Any, ...]
    blocking: bool
    timeout: float | None = None
    interrupt: bool | None = None
    protected: bool = False
    """Whether a suspension must wait for it, even past `suspend_grace`."""


class AttemptStage(Stage):
    """The life of an attempt. A blocking one begins at QUEUED, and any other at RUNNING."""

    QUEUED = ("RUNNING", "STOPPING", "ENDED", "ABANDONED")
    """It waits for one of the `MAX_THREADS`."""
    RUNNING = ("STOPPING", "ENDED", "ABANDONED")
    STOPPING = ("INTERRUPTED", "ENDED", "ABANDONED")
    """Its token has fired, and its grace is running."""
    INTERRUPTED = ("ENDED", "ABANDONED")
    """A cancel error is on its way into the body too. So whatever the body raises now counts as stopping."""
    ENDED = ()
    ABANDONED = ()
    """It did not stop in time. It may still run, but nothing that it does is stored."""


class Watcher(Protocol):
    def attempt_started(self, attempt: Attempt) -> None: ...
    def attempt_ended(self, attempt: Attempt, ending: Ending) -> None: ...


class Worker(Protocol):
    """An attempt, or a crew that starts them."""

    protected: bool

    def abandon(self) -> None: ...


class Bodies:
    """The attempts that are running, and the crews that have more to start soon."""

    watcher: Watcher | None = None

    def __init__(self, grace: float) -> None:
        self.grace = grace
        """How many seconds a cancelled body gets to stop."""
        self.running: dict[Worker, None] = {}
        self.idle: dict[Worker, Callable[[], None]] = {}
        """The crews whose work is far off, each with what must be called before the invocation suspends."""
        self.protected = 0
        self.thread_slots = asyncio.Semaphore(MAX_THREADS)
        self._none_left: asyncio.Future[None] | None = None

    def add(self, worker: Worker) -> None:
        self.running[worker] = None
        self.protected += worker.protected

    def remove(self, worker: Worker) -> None:
        del self.running[worker]
        self.protected -= worker.protected
        if self._none_left is not None and not self.running:
            self._none_left.set_result(None)
            self._none_left = None

    def abandon(self) -> None:
        for worker in list(self.running):
            worker.abandon()

    async def stopped(self) -> None:
        """Call once their tokens have fired. It cannot hang, because each is abandoned when its grace ends."""
        if self.running:
            self._none_left = asyncio.get_running_loop().create_future()
            await self._none_left


class Attempt:
    """One run of a body, under a token of its own."""

    _thread: BodyThread | None = None
    has_begun = False
    _cancelled = False
    """Whether anything but its own timeout has fired its token. Another thread may set this, so it is no stage."""

    def __init__(
        self, core: Core, bodies: Bodies, operation: Deliverable, body: Body, token: CancellationToken
    ) -> None:
        self.core, self.operation, self.body, self.protected = core, operation, body, body.protected
        self.stage = AttemptStage.QUEUED if body.blocking else AttemptStage.RUNNING
        self.token = CancellationToken()
        self.if_finished: list[Callable[[], None]] = []
        """Called if the body returns or fails, but not if it is stopped."""
        self._bodies, self._loop, self._operations_token = bodies, core.loop, token
        self._timers: list[asyncio.TimerHandle] = []

    @property
    def is_over(self) -> bool:
        return self.stage.is_final

    def start(
        self, leading: tuple[Any, ...], variables: Context, conclude: Callable[[Ending], None], then: Callable[[], None]
    ) -> None:
        """At the end it calls `conclude` with how the body ended, and `then` even if that raised."""
        self._conclude, self._then = conclude, then
        self._variables = variables = variables.copy()
        variables.run(self._enter)
        self._bodies.add(self)
        self._task = self._loop.start(self._run((*leading, self.token, *self.body.args)), variables)
        self._loop.other_tasks.add(self._task)
        self._operations_token._signal.listen(self.cancel)

    def _enter(self) -> None:
        SCOPE.set(None)
        BODY.set(self)

    def cancel(self, reason: str | None) -> None:
        """Fires the token. Any thread may call it."""
        self._cancelled = True
        if running_loop() is self._loop and not self.is_over:
            self.core.holds.take(self)
        # This is queued first, so that the interrupt comes before anything that the token wakes.
        self._loop.defer(partial(self._stop, reason))
        self.token._signal.fire(reason)

    def _time_out(self) -> None:
        self._stop(f"timed out after {self.body.timeout:g} s")

    def _stop(self, reason: str | None) -> None:
        if self._cancelled and not self.is_over:
            self.core.holds.take(self)
        if (before := self.stage) not in (AttemptStage.QUEUED, AttemptStage.RUNNING):
            return
        self.stage = self.stage.to(AttemptStage.STOPPING)
        self._timers.append(self._loop.after(self._bodies.grace, self.abandon))
        may_cancel = self._thread is None and (self.body.interrupt is not False or before is AttemptStage.QUEUED)
        if may_cancel and self._task.cancel():
            self.stage = self.stage.to(AttemptStage.INTERRUPTED)
        self.token._signal.fire(reason)  # the cancelling thread may not have got that far
        if self._thread is not None and self.body.interrupt and self._thread.interrupt():
            self.stage = self.stage.to(AttemptStage.INTERRUPTED)
            self._timers.append(self._loop.after(_LANDING_SECONDS, self._abandon_if_stuck))

    def _abandon_if_stuck(self) -> None:
        if self._thread is not None and not self._thread.landed:
            if self._thread.is_firing_a_token():  # its interrupt is held back until it has done that
                self._timers.append(self._loop.after(_LANDING_SECONDS, self._abandon_if_stuck))
            else:
                self.abandon()

    def abandon(self) -> None:
        if not self.is_over:
            self.core.log.warning(
                "Abandoned the %s: it did not stop after its token fired. It may still run, but can record nothing.",
                self.operation,
            )
            self._variables.run(self._end, self._stopped(), AttemptStage.ABANDONED)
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
            except BaseException as error:  # a cancellation may end here, as this task exists to report it
                if not self.is_over:
                    self._end(self._judge(error))
            else:
                if not self.is_over:
                    if self.token.is_cancelled:
                        self.core.log.note_ignored_cancellation(self.operation)
                    self._end(Returned(value))
        except Exception as error:  # it is the SDK's own, and nothing awaits this task
            self.core.termination.crash(error)
            if not self.is_over:
                self._end(Stopped())
        finally:
            self._loop.other_tasks.discard(self._task)
            del self._task, self._variables  # both lead back here, and a cycle would wait for the collector

    def _begin(self) -> None:
        self.has_begun = True
        self.token.raise_if_cancelled()
        if self._bodies.watcher is not None:
            self._bodies.watcher.attempt_started(self)
        if self.body.timeout is not None:
            self._timers.append(self._loop.after(self.body.timeout, self._time_out))

    async def _run_on_thread(self, args: tuple[Any, ...]) -> Any:
        loop = self._loop
        async with self._bodies.thread_slots:
            self.stage = self.stage.to(AttemptStage.RUNNING)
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
        if self.core.termination.is_fatal(error):
            return Stopped()
        if self.token.is_cancelled and (self.stage is AttemptStage.INTERRUPTED or involves_cancellation(error)):
            if not is_cancellation(error):
                self.core.log.warning("The %s raised while being cancelled.", self.operation, exc_info=error)
            return self._stopped()
        return Raised(as_failure(error, self.operation))

    def _stopped(self) -> Ending:
        if self._cancelled:
            return Stopped()
        return Raised(StepTimeoutError(f"The {self.operation} outlasted its timeout of {self.body.timeout:g} s."))

    def _end(self, ending: Ending, stage: AttemptStage = AttemptStage.ENDED) -> None:
        self.stage = self.stage.to(stage)
        for timer in self._timers:
            timer.cancel()
        self._operations_token._signal.forget(self.cancel)
        try:
            if self._bodies.watcher is not None:
                self._bodies.watcher.attempt_ended(self, ending)
            if not isinstance(ending, Stopped):
                for action in self.if_finished:
                    action()
            self._conclude(ending)
        except BaseException as error:
            self.core.termination.crash(error)
        self._bodies.remove(self)
        self.core.holds.release(self)
        self._then()


def _call_blocking(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    try:
        return function(*args)
    except StopIteration as error:  # it cannot pass through a coroutine
        raise StepError(f"StopIteration: {error}", error_type="StopIteration") from error


def as_failure(error: BaseException, operation: Deliverable) -> Exception:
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
