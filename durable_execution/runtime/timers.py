"""Durable timers: what `asyncio.sleep`, `timeout`, `wait_for` and `cancel_after` become in workflow code."""

from __future__ import annotations

import asyncio
import math
from collections import Counter
from collections.abc import Callable
from contextvars import Context
from operator import attrgetter
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..cancellation import TerminationReason
from ..cpython import NOWHERE, Place, place_of
from ..durations import whole_seconds
from ..protocol.ids import short_digest
from ..protocol.limits import DELAY_SECONDS
from ..protocol.records import Record
from .claims import TIMER_SUBTYPE
from .labels import package_label
from .notes import write_note
from .operation import Call, Operation
from .ordering import OURS, SERVICE
from .scope import TIMER, Scope, require_scope

if TYPE_CHECKING:
    from .invocation import Invocation

HOLD_MS = 500
"""A timer with less than this left keeps the invocation open, as a WAIT takes a second at least."""

_SHORT_MS = 1000
_MANY_SHORT_TIMERS = 100


class Timers:
    """The timers that this process is counting down."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.running: dict[Timer, asyncio.TimerHandle] = {}
        self.unanchored: list[Timer] = []
        self._short_ones: Counter[Place] = Counter()

    def set(
        self,
        caller: FrameType | None,
        when: float,
        callback: Callable[..., object],
        args: tuple[Any, ...],
        context: Context | None,
    ) -> asyncio.TimerHandle:
        invocation = self._invocation
        handle = _Handle(when, callback, args, invocation.loop, context)
        handle.timer = None
        if when != math.inf:
            scope = require_scope(invocation, "asyncio.sleep() or a timeout")
            package = package_label(caller, invocation.package)
            handle.timer = timer = Timer(scope, package, self._delay_ms(scope, when), handle)
            timer.place = place_of(caller)
            timer.request()
            if timer.record is None and invocation.scheduler.replaying:
                self.unanchored.append(timer)
        return handle

    def _delay_ms(self, scope: Scope, when: float) -> int:
        invocation = self._invocation
        delay = min(max(when - invocation.workflow_time(scope), 0), DELAY_SECONDS)
        delay_ms = round(delay * 1000)
        # Up, so that `loop.time()` has reached `when` on waking. In format 1 that would change the order of ties.
        is_short = (scope.frame.now_ms() + delay_ms - invocation.execution.start_ms) / 1000 < when
        return delay_ms + (is_short and delay < DELAY_SECONDS and invocation.claims.id_format > 1)

    def count(self, timer: Timer) -> None:
        """Call with each timer that fires. A library that polls can use up an execution's operations."""
        if timer.delay_ms < _SHORT_MS:
            self._short_ones[timer.place] += 1
            said_before = self._invocation.scheduler.replaying and self._invocation.host.writes
            if self._short_ones[timer.place] == _MANY_SHORT_TIMERS and not said_before:
                self._invocation.warn(
                    f"This line has written {_MANY_SHORT_TIMERS} timers of under a second, and each is an operation "
                    "that is billed and replayed. Await the task or an Event in place of polling it, use "
                    "ctx.wait_for_condition(), or move the loop into a step.",
                    timer.place,
                )

    def anchor(self, start_ms: int) -> None:
        """Workflow code reached a recorded operation, so the timers before it were first set no later than its start.

        Without this, a crash would give each of them its full duration again.
        """
        while self.unanchored:
            timer = self.unanchored.pop()
            timer.set_ms = min(timer.set_ms, max(start_ms, timer.asked_ms))

    def any_imminent(self) -> bool:
        return any(timer.remaining_ms() < HOLD_MS for timer in self.running)

    def hand_over(self) -> None:
        """Turns every timer into a WAIT, so that the invocation can end."""
        for timer in sorted(self.running, key=attrgetter("turn")):
            timer.hand_over()


class Timer(Operation):
    """Costs nothing if cancelled in time. History has it as a STEP if it fired here, or as a WAIT."""

    type = "WAIT"
    observed = False
    suspends_for = TerminationReason.WAIT_SCHEDULED
    place = NOWHERE

    def __init__(self, scope: Scope, package: str, delay_ms: int, handle: asyncio.TimerHandle) -> None:
        # Its id names the package, so that a replay can tell whose timer it has not set, and says when it is for.
        setting = f"{scope.frame.path} {scope.invocation.workflow_time(scope):.3f} {delay_ms}"
        call = Call(scope, fingerprint=(short_digest(package), short_digest(setting)))
        super().__init__(call, TIMER_SUBTYPE, scope.take(TIMER, package))
        self.rank = SERVICE if self.record is not None and self.record.type == "WAIT" else OURS
        self.set_ms = self.invocation.host.epoch_ms()
        self.asked_ms = scope.frame.now_ms()
        """When it was set, on the workflow's clock."""
        self.delay_ms = delay_ms
        # Rounding to whole seconds makes timers tie. The one that workflow code set for earlier must win.
        self.turn += (self.asked_ms + delay_ms) << 64
        self._handle = handle
        self.token = self.invocation.termination.token  # a timer stops when its task does

    def matches(self, record: Record) -> bool:
        return record.subtype == self.subtype

    def remaining_ms(self) -> int:
        return self.set_ms + self.delay_ms - self.invocation.host.epoch_ms()

    def launch(self) -> None:
        if self.record is None:
            self.invocation.timers.running[self] = self.invocation.loop.after(self.remaining_ms() / 1000, self._fire)

    def _fire(self) -> None:
        self._stop()
        if self.invocation.termination.reason is None:
            self.begin_work()
            self.invocation.scheduler.hold(self)  # so that nothing starts which the timer is about to cancel
            write_note(self.frame, self.id, self.subtype, "null", self.end_work, self)

    def hand_over(self) -> None:
        self._stop()
        self.rank = SERVICE
        self.write(self.update("START", WaitOptions={"WaitSeconds": whole_seconds(self.remaining_ms() / 1000)}))

    def _stop(self) -> None:
        if countdown := self.invocation.timers.running.pop(self, None):
            countdown.cancel()

    def on_with_service(self) -> None:
        self.invocation.suspender.add(self, starts_grace=False)

    def on_left_open(self) -> None:
        self._stop()
        if self.record is None:
            self.invocation.open_operations.pop(self.id, None)
        else:
            self.invocation.stale_waits.add(self)

    def deliver(self) -> None:
        super().deliver()
        self.invocation.timers.count(self)
        self.invocation.loop.run_in_workflow(self._handle)


class _Handle(asyncio.TimerHandle):
    __slots__ = ("timer",)
    timer: Timer | None

    def cancel(self) -> None:
        super().cancel()
        if self.timer is not None:
            self.timer.withdraw()
