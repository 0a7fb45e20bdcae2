"""Decides, whenever the workflow can go no further, whether to poll, suspend or give up."""

import asyncio
import math

from .aio.loop import WorkflowLoop
from .diagnosis import deadlock_error

_OVERDUE_POLL_SECONDS = 0.1
_SOCKET_SECONDS = 5.0
"""How long a silent socket that workflow code opened can keep the invocation open."""


class Suspender:
    def __init__(self, loop: WorkflowLoop) -> None:
        self._loop, self._kernel, self._core = loop, loop.kernel, loop.kernel.core
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._sockets_quiet_since: float | None = None

    def review(self) -> None:
        """Call when the scheduler has nothing to do. It takes the first step towards suspending that is still due."""
        core, loop = self._core, self._loop
        if core.checkpointer.busy or (self._kernel.bodies.running and not core.pending.operations):
            return
        now = core.machine.monotonic()
        if (until := self._held_until(now)) > now:
            self._set_alarm(min(until, self._next_poll(now)), now)
        elif not core.claims.checked:  # the check was waiting for a socket, whose time has just run out
            loop.defer(loop.poke)
        elif self._kernel.bodies.idle:
            for before_suspending in list(self._kernel.bodies.idle.values()):
                before_suspending()
        elif loop.timers.running:
            loop.timers.hand_over()
        elif core.checkpointer.flush_starts():
            pass
        elif not core.pending.operations:
            core.termination.fault(deadlock_error(loop))
        elif not core.stale_waits.cancel_under(self._kernel.root):
            core.termination.suspend(core.pending.reason())

    def _held_until(self, now: float) -> float:
        """When the work in this process stops keeping the invocation open."""
        kernel = self._kernel
        if self._core.holds.holders or kernel.transfers.running or kernel.bodies.protected:
            return math.inf
        if kernel.bodies.running:
            grace, first = kernel.options.suspend_grace, next(iter(self._core.pending.since.values()), None)
            if grace is None or first is None:
                return math.inf
            if first + grace > now:
                return first + grace
        return math.inf if self._loop.timers.any_imminent() else self._workflow_io_until(now)

    def awaits_workflow_io(self) -> bool:
        """Whether workflow code has a thread or a socket at work."""
        now = self._core.machine.monotonic()
        return self._workflow_io_until(now) > now

    def _workflow_io_until(self, now: float) -> float:
        if self._loop.threads.running:
            return math.inf
        if not self._loop.workflow_has_sockets():
            return now
        self._core.log.warn_not_durable("a socket")
        if self._sockets_quiet_since is None or self._loop.spins:
            self._sockets_quiet_since = now
        return self._sockets_quiet_since + _SOCKET_SECONDS

    def _next_poll(self, now: float) -> float:
        """The service reports what it has finished only in replies. So an invocation that stays open has to ask."""
        core = self._core
        if not core.pending.operations:
            return math.inf
        last_reply, interval = core.checkpointer.last_reply, self._kernel.options.poll_interval
        if (due_ms := core.pending.next_due_ms()) is None:
            return last_reply + interval
        due = now + (due_ms - core.machine.epoch_ms()) / 1000
        if due <= last_reply:  # the service's timer is running behind
            return last_reply + min(interval, _OVERDUE_POLL_SECONDS + last_reply - due)
        return min(due, last_reply + interval)

    def _set_alarm(self, at: float, now: float) -> None:
        if at < self._alarm_at:  # an alarm that rings too early only causes another review
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm, self._alarm_at = self._loop.after(at - now, self._ring), at

    def _ring(self) -> None:
        checkpointer, now = self._core.checkpointer, self._core.machine.monotonic()
        self._alarm, self._alarm_at = None, math.inf
        if self._kernel.is_running and not checkpointer.busy:
            if self._next_poll(now) <= now + 0.001:
                checkpointer.call()
            self._loop.poke()
