"""Keeps the service, the running functions and the test in step on one clock."""

from __future__ import annotations

import asyncio
import contextlib
import heapq
import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from ..local.service import LocalService
from .clock import MICROSECONDS, Clock, microseconds
from .guard.collector import Collector

if TYPE_CHECKING:
    from ..runtime import QueueLoop

SLICE_SECONDS = 0.005
"""While real work is awaited, virtual time follows real time in steps of this size."""


class WorkflowStuckError(AssertionError):
    """What the test waits for cannot happen: no function is running and no timer is set."""


class State(Enum):
    RUNNING = auto()
    WORKING = auto()
    """Waiting for a thread or a socket, which takes real time."""
    PARKED = auto()
    """Waiting for the clock alone."""


class Sandbox:
    """One function call in progress, on a thread of its own."""

    arn: str | None = None
    """The execution that it is an invocation of."""
    loop: QueueLoop | None = None
    state = State.RUNNING
    until: int | None = None

    def kill(self) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class _Waiter:
    future: asyncio.Future[None]
    done: Callable[[], bool]
    until: int | None
    skips: bool
    explain: Callable[[], str]

    def resolve(self, error: BaseException | None = None) -> None:
        def deliver() -> None:
            if not self.future.done():
                self.future.set_result(None) if error is None else self.future.set_exception(error)

        with contextlib.suppress(RuntimeError):  # the test's loop has closed
            self.future.get_loop().call_soon_threadsafe(deliver)


class World:
    """Time jumps only while a test is waiting and every sandbox is parked. Whoever blocks last makes the jump."""

    def __init__(self, *, skip_time: bool, execution_timeouts: bool, dispatch: Callable[[], None]) -> None:
        self.lock = threading.RLock()
        """Guards the service and everything here."""
        self.clock = Clock(real=not skip_time)
        self.service = LocalService(self.clock.epoch_seconds)
        self.sandboxes: dict[Sandbox, None] = {}
        self.successors: dict[str, str] = {}
        """For each execution that has started its successor, that one's ARN."""
        self.warnings = Collector()
        self.closed = False
        self._execution_timeouts = execution_timeouts
        self._dispatch = dispatch
        self._waiters: list[_Waiter] = []
        self._actions: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._escaped: BaseException | None = None
        self._worked_until = 0.0
        self._owed = 0.0
        self._alarm: threading.Timer | None = None
        self._alarm_at: int | None = None

    async def run_until(
        self,
        done: Callable[[], bool],
        *,
        seconds: float | None = None,
        skips: bool = False,
        explain: Callable[[], str] = str,
    ) -> None:
        """Lets time pass until `done()` or for `seconds`. With `skips`, even a real clock jumps."""
        future = asyncio.get_running_loop().create_future()
        with self.lock:
            until = None if seconds is None else self.clock.now() + microseconds(seconds)
            waiter = _Waiter(future, done, until, skips or not self.clock.real, explain)
            self._waiters.append(waiter)
            self.drive()
        try:
            await future
        finally:
            with self.lock:
                if waiter in self._waiters:
                    self._waiters.remove(waiter)

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        """Plans an act from outside. It is at least a tick away, for the reason that `tick` gives."""
        heapq.heappush(self._actions, (self.clock.now() + max(1000, microseconds(seconds)), next(self._order), action))

    def escape(self, error: BaseException) -> None:
        """Hands the test an error that is meant for it, such as that of `pytest.fail()`."""
        self._escaped = error

    def tick(self) -> None:
        """Call before acting from outside: on the real service that could not share a timestamp with the last act."""
        self.clock.move_to(self.clock.now() + 1000)

    def after_call(self) -> None:
        """Starts what a call to the service led to, such as an invoke's target."""
        if self.clock.real:
            self.drive()
        elif not self.closed:  # a virtual clock has not moved, so nothing else can have fallen due
            self._dispatch()

    def block(self, sandbox: Sandbox, seconds: float | None, *, working: bool) -> bool:
        """A sandbox has nothing to run for `seconds`. Returns whether it really has to wait."""
        with self.lock:
            sandbox.until = None if seconds is None else self.clock.now() + max(1, microseconds(seconds))
            sandbox.state = State.WORKING if working else State.PARKED
            self.drive(sandbox)
            return sandbox.state is not State.RUNNING

    def unblock(self, sandbox: Sandbox, worked_since: float | None, *, timed_out: bool) -> None:
        with self.lock:
            sandbox.state = State.RUNNING
            if worked_since is not None and not self.clock.real:
                now = time.monotonic()
                self._owed += now - max(worked_since, self._worked_until)
                self._worked_until = now
                # A quick blocking body leaves the clock alone, so that most runs are exactly repeatable.
                if timed_out or self._owed >= SLICE_SECONDS:
                    self.clock.move_to(self.clock.now() + microseconds(self._owed))
                    self._owed = 0
                    self.drive()

    def drive(self, caller: Sandbox | None = None) -> None:
        """Starts what is due, and moves the clock for as long as nothing else can move."""
        with self.lock:
            while True:
                if not self.closed:
                    self.service.fire_due()
                    while self._actions and self._actions[0][0] <= self.clock.now():
                        heapq.heappop(self._actions)[2]()
                    self._dispatch()
                self._wake_sandboxes(caller)
                states = {sandbox.state for sandbox in self.sandboxes}
                if State.RUNNING in states:
                    return
                self._resolve_waiters()
                ours = self._coming_moments()
                moments = ours + [sandbox.until for sandbox in self.sandboxes if sandbox.until is not None]
                # The default execution timeout is no reason to move the clock, but no jump may pass over it.
                if moments and (due := self._next_due(execution_timeouts=True)) is not None and due < min(moments):
                    ours = moments = [due]
                if not moments and not states:
                    self._release(lambda waiter: WorkflowStuckError(waiter.explain()))
                if not moments or State.WORKING in states or not any(waiter.skips for waiter in self._waiters):
                    self._set_alarm(min(ours, default=None))  # on a real clock, sandboxes wake themselves
                    return
                self._owed = 0
                self.clock.move_to(min(moments))

    def _wake_sandboxes(self, caller: Sandbox | None) -> None:
        now = self.clock.now()
        for sandbox in self.sandboxes:
            if sandbox.state is not State.RUNNING and sandbox.loop is not None:
                posted = sandbox.loop.ready  # by another thread, a moment ago
                if posted or (sandbox.until is not None and sandbox.until <= now):
                    sandbox.state = State.RUNNING
                    if sandbox is not caller:
                        sandbox.loop.call_soon_threadsafe(int)

    def _resolve_waiters(self) -> None:
        if (escaped := self._escaped) is not None and self._waiters:
            self._escaped = None
            self._release(lambda _: escaped)
        now = self.clock.now()
        for waiter in list(self._waiters):
            if waiter.done() or (waiter.until is not None and waiter.until <= now):
                self._waiters.remove(waiter)
                waiter.resolve()

    def _release(self, error_for: Callable[[_Waiter], BaseException]) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            waiter.resolve(error_for(waiter))

    def _coming_moments(self) -> list[int]:
        moments = [waiter.until for waiter in self._waiters]
        moments.append(self._next_due(self._execution_timeouts))
        if not self.closed and self._actions:
            moments.append(self._actions[0][0])
        return [moment for moment in moments if moment is not None]

    def _next_due(self, execution_timeouts: bool) -> int | None:
        due = None if self.closed else self.service.next_due(execution_timeouts)
        return None if due is None else self.clock.moment_of(due)

    def _set_alarm(self, moment: int | None) -> None:
        if not self.clock.real or moment == self._alarm_at:
            return
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, moment
        if moment is not None:
            self._alarm = threading.Timer((moment - self.clock.now()) / MICROSECONDS, self._ring)
            self._alarm.daemon = True
            self._alarm.start()

    def _ring(self) -> None:
        with self.lock:
            self._set_alarm(None)
            self.drive()
