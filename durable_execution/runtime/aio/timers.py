"""Durable timers: what `asyncio.sleep`, `timeout`, `wait_for` and `cancel_after` become in workflow code."""

from __future__ import annotations

import asyncio
import math
from collections import Counter
from operator import attrgetter
from types import FrameType

from ...cancellation import TerminationReason
from ...cpython import NOWHERE, Place, place_of
from ...durations import whole_seconds
from ...protocol import kinds
from ...protocol.ids import short_digest
from ...protocol.limits import DELAY_SECONDS
from ...protocol.records import Record
from ..kernel import Kernel
from ..operation import Call, Operation
from ..order.deliverable import OURS, SERVICE
from ..tree.labels import package_label
from ..tree.scope import TIMER, Scope

HOLD_MS = 500
"""A timer with less than this left keeps the invocation open, as a WAIT takes a second at least."""
_SHORT_MS = 1000
_MANY_SHORT_TIMERS = 100


def workflow_time(scope: Scope) -> float:
    """What `loop.time()` gives in workflow code: the seconds from the execution's start to the latest event."""
    return (scope.context.now_ms() - scope.core.state.execution.start_ms) / 1000


class Timers:
    """The timers that this process is counting down."""

    def __init__(self, kernel: Kernel, handlers_package: str) -> None:
        self.kernel = kernel
        self.running: dict[Timer, asyncio.TimerHandle] = {}
        self._handlers_package = handlers_package
        self._short_ones: Counter[Place] = Counter()

    def set(self, handle: TimerHandle, caller: FrameType | None) -> TimerHandle:
        core, when = self.kernel.core, handle.when()
        if when != math.inf:
            scope = self.kernel.scope("asyncio.sleep() or a timeout")
            package = package_label(caller, self._handlers_package)
            handle.timer = timer = Timer(self, scope, package, _delay_ms(scope, when), handle)
            timer.place = place_of(caller)
            timer.request()
            if timer.record is None and core.scheduler.replaying:
                core.unanchored_timers.append(timer.anchor)
        return handle

    def count(self, timer: Timer) -> None:
        """Call with each timer that fires. A library that polls can use up an execution's operations."""
        if timer.delay_ms < _SHORT_MS:
            self._short_ones[timer.place] += 1
            said_before = self.kernel.is_replaying and self.kernel.core.machine.writes
            if self._short_ones[timer.place] == _MANY_SHORT_TIMERS and not said_before:
                self.kernel.log.warn(
                    f"This line has written {_MANY_SHORT_TIMERS} timers of under a second, and each is an operation "
                    "that is billed and replayed. Await the task or an Event in place of polling it, use "
                    "ctx.wait_for_condition(), or move the loop into a step.",
                    timer.place,
                )

    def any_imminent(self) -> bool:
        return any(timer.remaining_ms() < HOLD_MS for timer in self.running)

    def hand_over(self) -> None:
        """Turns every timer into a WAIT, so that the invocation can end."""
        for timer in sorted(self.running, key=attrgetter("turn")):
            timer.hand_over()


def _delay_ms(scope: Scope, when: float) -> int:
    state = scope.core.state
    delay = min(max(when - workflow_time(scope), 0), DELAY_SECONDS)
    delay_ms = round(delay * 1000)
    # Round up, so that `loop.time()` has reached `when` on waking. In format 1 that would change the order of ties.
    falls_short = (scope.context.now_ms() + delay_ms - state.execution.start_ms) / 1000 < when
    return delay_ms + (falls_short and delay < DELAY_SECONDS and state.id_format > 1)


class Timer(Operation):
    """Costs nothing if it is cancelled in time. History has it as a STEP if it fired here, and else as a WAIT."""

    type = "WAIT"
    suspends_for = TerminationReason.WAIT_SCHEDULED
    observed = starts_grace = False
    place = NOWHERE

    def __init__(self, timers: Timers, scope: Scope, package: str, delay_ms: int, handle: asyncio.TimerHandle) -> None:
        # Its id says which package set it and when it is for. So a replay can tell whose timer it has not set.
        setting = f"{scope.context.path} {workflow_time(scope):.3f} {delay_ms}"
        given = short_digest(package), short_digest(setting)
        super().__init__(
            Call(timers.kernel, scope, fingerprint=given, position=scope.take(TIMER, package)), kinds.TIMER
        )
        self.rank = SERVICE if self.record is not None and self.record.type == "WAIT" else OURS
        self.delay_ms = delay_ms
        self._set_ms = self.kernel.now_ms()
        self._asked_ms = scope.context.now_ms()
        # Rounding to whole seconds makes timers tie. The one that workflow code set for earlier must win.
        self.turn += (self._asked_ms + delay_ms) << 64
        self._timers, self._handle = timers, handle
        self.token = self.kernel.token  # a timer stops when its task does, and not when its context's token fires

    def matches(self, record: Record) -> bool:
        return record.subtype == self.subtype

    def anchor(self, start_ms: int) -> None:
        """The replay has reached a later operation that began at `start_ms`, so this timer was first set by then.

        Without this, a crash would give the timer its full duration again.
        """
        self._set_ms = min(self._set_ms, max(start_ms, self._asked_ms))

    def remaining_ms(self) -> int:
        return self._set_ms + self.delay_ms - self.kernel.now_ms()

    def launch(self) -> None:
        if self.record is None:
            self._timers.running[self] = self.core.loop.after(self.remaining_ms() / 1000, self._fire)

    def _fire(self) -> None:
        self._stop()
        if self.kernel.is_running:
            self.core.holds.take(self)  # so that nothing starts which the timer is about to cancel
            self.write(*self.context.note(self.id, self.subtype, "null"))

    def hand_over(self) -> None:
        self._stop()
        self.rank = SERVICE
        self.write(self.update("START", WaitOptions={"WaitSeconds": whole_seconds(self.remaining_ms() / 1000)}))

    def _stop(self) -> None:
        if countdown := self._timers.running.pop(self, None):
            countdown.cancel()

    def on_left_open(self) -> None:
        self._stop()
        if self.record is None:
            self.core.checkpointer.followed.pop(self.id, None)
        super().on_left_open()

    def deliver(self) -> None:
        super().deliver()
        self._timers.count(self)
        self.core.loop.run_in_workflow(self._handle)


class TimerHandle(asyncio.TimerHandle):
    timer: Timer | None = None

    def cancel(self) -> None:
        super().cancel()
        if self.timer is not None:
            self.timer.withdraw()
