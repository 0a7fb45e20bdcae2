"""Keeps a timer that the service reports late from changing the order of events on replay.

A wait, or a callback's timeout, ends with the time that it was scheduled for, but is reported some time after that. If
workflow code were given a later completion meanwhile, a replay would sort the timer first, and might decide a race the
other way. So that completion waits a moment for the report. If none comes, the timer's order record is started, which
tells every replay that its timestamp does not count. The record is finished when the timer gets its place.
"""

from __future__ import annotations

import heapq
from functools import partial
from typing import TYPE_CHECKING

from ..protocol.records import STARTED
from .notes import write_note
from .ordering import ORDER_SUBTYPE, SERVICE, Key

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation

_POLL_SECONDS = 0.04
_PATIENCE_SECONDS = 0.25
"""On AWS, a timer was seen to cause an invocation within 76 ms. A poll is free, and a record is not."""


class OverdueTimers:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.expiries: list[tuple[Key, int, Operation]] = []
        """A heap of the earliest keys that open timers can get."""
        self._waiting_since: float | None = None

    def watch(self, operation: Operation, expiry_ms: int) -> None:
        if self._invocation.host.writes:
            heapq.heappush(self.expiries, ((expiry_ms, SERVICE, operation.turn), operation.sequence, operation))

    def hold_back(self, key: Key) -> bool:
        """Whether the completion with this key must wait. If so, the scheduler is held until there may be news."""
        invocation, now = self._invocation, self._invocation.host.monotonic()
        overdue = self._pop_before(key)
        if not overdue:
            self._waiting_since = None
            return False
        if self._waiting_since is None:
            self._waiting_since = now
        if now - self._waiting_since < _PATIENCE_SECONDS and any(each.expires_for_sure for _, _, each in overdue):
            for entry in overdue:
                heapq.heappush(self.expiries, entry)
            invocation.scheduler.hold(self)
            invocation.loop.after(_POLL_SECONDS, self._poll)
        else:
            for _, _, operation in overdue:
                self._postpone(operation)
        return True

    def _pop_before(self, key: Key) -> list[tuple[Key, int, Operation]]:
        found, order = [], self._invocation.scheduler.order
        while self.expiries and self.expiries[0][0] < key:
            _, _, operation = entry = heapq.heappop(self.expiries)
            unreported = operation.record is not None and operation.record.status == STARTED
            if unreported and not operation.settled and not order.is_postponed(operation):
                found.append(entry)
        return found

    def _poll(self) -> None:
        if self._invocation.termination.reason is None:
            self._invocation.checkpointer.write((), partial(self._invocation.scheduler.release, self))

    def _postpone(self, operation: Operation) -> None:
        scheduler, holder = self._invocation.scheduler, object()
        scheduler.hold(holder)
        note_id = scheduler.order.postpone(operation)
        write_note(operation.frame, note_id, ORDER_SUBTYPE, None, partial(scheduler.release, holder))
