"""Decides, whenever the workflow can go no further, whether to poll, suspend or give up."""

from __future__ import annotations

import asyncio
import heapq
import math
from typing import TYPE_CHECKING

from ..cancellation import TerminationReason
from .diagnosis import deadlock_error

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation

POLL_SECONDS = 1.0
_OVERDUE_POLL_SECONDS = 0.1
_SOCKET_SECONDS = 5.0
"""How long a silent socket that workflow code opened can keep the invocation open."""


class Suspender:
    """Tracks the awaited operations that only the service can finish."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._host = invocation.host
        self._pending: dict[Operation, None] = {}
        self._grace_starts: dict[Operation, float] = {}
        self._due: list[tuple[int, int, Operation]] = []
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._sockets_quiet_since: float | None = None

    def add(self, operation: Operation, *, starts_grace: bool = True) -> None:
        if operation in self._pending or self._invocation.termination.reason is not None:
            return
        self._pending[operation] = None
        if starts_grace and self._invocation.options.suspend_grace is not None:
            self._grace_starts[operation] = self._host.monotonic()
        if operation.record is not None and (due_ms := operation.record.due_ms) is not None:
            heapq.heappush(self._due, (due_ms, operation.sequence, operation))

    def remove(self, operation: Operation) -> None:
        if self._invocation.termination.reason is None:  # `missed_wake_up` needs the set as it was then
            self._pending.pop(operation, None)
            self._grace_starts.pop(operation, None)

    def missed_wake_up(self) -> bool:
        """Whether a reply during teardown finished something awaited. The service will not invoke for that."""
        return any(not operation.is_with_service() for operation in self._pending)

    def review(self) -> None:
        invocation = self._invocation
        if invocation.checkpointer.busy or (invocation.bodies.running and not self._pending):
            return
        now = self._host.monotonic()
        if (until := self._held_until(now)) > now:
            self._set_alarm(min(until, self._next_poll(now)), now)
        elif not invocation.claims.checked:  # the check was waiting for a socket, whose time has just run out
            invocation.loop.defer(invocation.loop.poke)
        elif invocation.timers.running:
            invocation.timers.hand_over()
        elif invocation.checkpointer.flush_starts():
            pass
        elif not self._pending:
            invocation.fault(deadlock_error(invocation))
        elif not invocation.stale_waits.cancel_under(invocation.root):
            invocation.termination.suspend(self._reason())

    def _held_until(self, now: float) -> float:
        """When work in this process stops keeping the invocation open."""
        invocation = self._invocation
        if invocation.scheduler.held or invocation.transfers.running:
            return math.inf
        if invocation.bodies.protected:
            return math.inf
        if invocation.bodies.running:
            grace, first = invocation.options.suspend_grace, next(iter(self._grace_starts.values()), None)
            if grace is None or first is None:
                return math.inf
            if first + grace > now:
                return first + grace
        if invocation.timers.any_imminent():
            return math.inf
        return self._workflow_io_until(now)

    def awaits_workflow_io(self) -> bool:
        """Whether workflow code has a thread or a socket at work."""
        now = self._host.monotonic()
        return self._workflow_io_until(now) > now

    def _workflow_io_until(self, now: float) -> float:
        invocation = self._invocation
        if invocation.threads.running:
            return math.inf
        if invocation.loop.workflow_has_sockets():
            invocation.warn_not_durable("a socket")
            if self._sockets_quiet_since is None or invocation.loop.spins:
                self._sockets_quiet_since = now
            return self._sockets_quiet_since + _SOCKET_SECONDS
        return now

    def _next_poll(self, now: float) -> float:
        if not self._pending:
            return math.inf
        last_reply = self._invocation.checkpointer.last_reply
        while self._due:
            due_ms, _, operation = self._due[0]
            if operation in self._pending and operation.record is not None and operation.record.due_ms == due_ms:
                due = now + (due_ms - self._host.epoch_ms()) / 1000
                if due <= last_reply:  # the service's timer is running behind
                    return last_reply + min(POLL_SECONDS, _OVERDUE_POLL_SECONDS + last_reply - due)
                return min(due, last_reply + POLL_SECONDS)
            heapq.heappop(self._due)
        return last_reply + POLL_SECONDS

    def _set_alarm(self, at: float, now: float) -> None:
        if at < self._alarm_at:  # an alarm that rings too early only causes another review
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm_at = at
            self._alarm = self._invocation.loop.after(at - now, self._ring)

    def _ring(self) -> None:
        invocation, now = self._invocation, self._host.monotonic()
        self._alarm, self._alarm_at = None, math.inf
        if invocation.termination.reason is None and not invocation.checkpointer.busy:
            if self._next_poll(now) <= now + 0.001:
                invocation.checkpointer.call()
            invocation.loop.poke()

    def _reason(self) -> TerminationReason:
        return next(reversed(self._grace_starts or self._pending)).suspends_for
