"""Keeps a timer that the service reports late from changing the order of events on replay.

A wait, or a callback's timeout, ends with the time that it was scheduled for, but is reported some time after that. If
workflow code were given a later completion meanwhile, a replay would sort the timer first, and might decide a race the
other way. So that completion waits a moment for the report. If none comes, the timer's order record is started, which
tells every replay that its timestamp does not count. The record is finished when the timer gets its place.
"""

import heapq
from functools import partial

from ...protocol.kinds import ORDER
from ...protocol.records import STARTED
from ..journal.checkpointer import Checkpointer
from ..termination import RUNNING
from .deliverable import SERVICE, Deliverable
from .holds import Holds
from .ordering import DeliveryOrder, Key

_POLL_SECONDS = 0.04
_PATIENCE_SECONDS = 0.25
"""On AWS, a timer was seen to cause an invocation within 76 ms. A poll is free, and a record is not."""


class OverdueTimers:
    def __init__(self, checkpointer: Checkpointer, holds: Holds, order: DeliveryOrder) -> None:
        self._checkpointer, self._holds, self._order = checkpointer, holds, order
        self.expiries: list[tuple[Key, int, Deliverable]] = []
        """A heap of the earliest keys that open timers can get."""
        self._waiting_since: float | None = None

    def watch(self, operation: Deliverable, expiry_ms: int) -> None:
        if self._checkpointer.machine.writes:
            heapq.heappush(self.expiries, ((expiry_ms, SERVICE, operation.turn), operation.sequence, operation))

    def hold_back(self, key: Key) -> bool:
        """Whether the completion with this key must wait. If so, the scheduler is held until there may be news."""
        now, overdue = self._checkpointer.machine.monotonic(), self._pop_before(key)
        if not overdue:
            self._waiting_since = None
            return False
        if self._waiting_since is None:
            self._waiting_since = now
        if now - self._waiting_since < _PATIENCE_SECONDS and any(each.expires_for_sure for _, _, each in overdue):
            for entry in overdue:
                heapq.heappush(self.expiries, entry)
            self._holds.take(self)
            self._checkpointer.loop.after(_POLL_SECONDS, self._poll)
        else:
            for _, _, operation in overdue:
                operation.context.write_note(self._order.postpone(operation), ORDER, None, self._holds.take_one())
        return True

    def _pop_before(self, key: Key) -> list[tuple[Key, int, Deliverable]]:
        found = []
        while self.expiries and self.expiries[0][0] < key:
            _, _, operation = entry = heapq.heappop(self.expiries)
            if operation.status == STARTED and not operation.settled and not self._order.is_postponed(operation):
                found.append(entry)
        return found

    def _poll(self) -> None:
        if self._checkpointer.termination.phase is RUNNING:
            self._checkpointer.write((), partial(self._holds.release, self))
