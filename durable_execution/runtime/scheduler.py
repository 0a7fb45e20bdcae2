"""Decides what workflow code sees next, and when new work may start."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .diagnosis import RefusalStreak
from .notes import write_note
from .ordering import ORDER_SUBTYPE, SERVICE, DeliveryOrder, Key
from .overdue import OverdueTimers
from .scope import sort_key

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation


class Scheduler:
    """Does one thing per idle moment: a cancellation if there is one, else the oldest completion, else new work.

    The first two depend on history alone, so a replay repeats them. The third is reached only once replay has
    caught up, and has claimed all of history.
    """

    def __init__(self, invocation: Invocation, start_ms: int) -> None:
        self._invocation = invocation
        self._loop = invocation.loop
        self._history = invocation.history
        self.order = DeliveryOrder(self._history.records.values(), invocation.claims.id_format)
        self.overdue = OverdueTimers(invocation)
        self._claims = invocation.claims
        self.now_ms = start_ms
        """The time of the completion delivered last."""
        self.replaying = len(self._history.records) > 1
        self._holds: set[object] = set()
        self._unrecorded: list[tuple[list[tuple[int, Any]], int, Operation]] = []
        self._after_cancellations: deque[Callable[[], None]] = deque()
        self._completed: list[tuple[Key, int, Operation]] = []
        self._fresh: deque[Callable[[], None]] = deque()
        self._refusals = RefusalStreak(invocation)

    def complete(self, operation: Operation, end_ms: int, *, live: bool) -> None:
        """Queues an outcome that history holds. `live` means that it arrived after the operation was requested."""
        if operation.rank == SERVICE and self.order.is_postponed(operation):
            self.when_live(partial(self._place_postponed, operation, end_ms))
            return
        key = self.order.key(operation, end_ms)
        if live and self.order.is_late(operation, key):
            self._place_last(operation, end_ms)
        else:
            heapq.heappush(self._completed, (key, operation.sequence, operation))

    def preempt(self, operation: Operation) -> None:
        """Queues an outcome that needs no record, as a replay derives it again: chiefly a cancellation."""
        heapq.heappush(self._unrecorded, (sort_key(operation.position), operation.sequence, operation))

    def after_cancellations(self, action: Callable[[], None]) -> None:
        self._after_cancellations.append(action)

    def when_live(self, action: Callable[[], None]) -> None:
        self._fresh.append(action)

    def hold(self, holder: object) -> None:
        """Nothing is delivered or started until `holder` is released."""
        self._holds.add(holder)

    def release(self, holder: object) -> None:
        self._holds.discard(holder)
        self._loop.poke()

    @property
    def held(self) -> bool:
        return bool(self._holds)

    def could_tie(self, operation: Operation) -> bool:
        return bool(self._completed) or self.order.could_tie(operation)

    def act(self) -> bool:
        """Does the next thing, if there is one."""
        if self._holds:
            return False
        if self._unrecorded:
            operation = heapq.heappop(self._unrecorded)[2]
            if not operation.settled:
                operation.deliver_unrecorded()
                self._refusals.note(operation)
        elif self._after_cancellations:
            self._after_cancellations.popleft()()
        elif self._completed:
            key, _, operation = self._completed[0]
            if self.overdue.expiries and not operation.settled and self.overdue.hold_back(key):
                return False
            heapq.heappop(self._completed)
            if not operation.settled:
                self._deliver(operation, key)
        elif not self._claims.checked:
            return self._claims.check()
        else:
            self.replaying = False
            if not self._fresh:
                return False
            self._fresh.popleft()()
        return True

    def deliver_if_next(self, operation: Operation) -> None:
        """Spares a replayed operation its trip through the loop, where `act` would deliver it before anything ran."""
        if self._holds or self._unrecorded or self._after_cancellations or self.overdue.expiries:
            return
        if self._completed and self._completed[0][2] is operation and self._loop.would_go_idle():
            self._deliver(operation, heapq.heappop(self._completed)[0])

    def _deliver(self, operation: Operation, key: Key) -> None:
        self.order.note(operation, key)
        self.now_ms = key[0]
        if operation.frame.keys is not None:  # keys may be asked for in any order, and the latest time must count
            operation.frame.now_ms()
        self._loop.spins = 0
        if self.replaying and operation.is_news():
            self.replaying = False
        operation.deliver()

    def _place_postponed(self, operation: Operation, end_ms: int) -> None:
        if not operation.settled:
            self._place_last(operation, end_ms)

    def _place_last(self, operation: Operation, end_ms: int) -> None:
        key, payload = self.order.move_last(operation, end_ms)
        self.hold(key)
        write_note(operation.frame, self.order.record_id(operation), ORDER_SUBTYPE, payload, partial(self.release, key))
        heapq.heappush(self._completed, (key, operation.sequence, operation))
