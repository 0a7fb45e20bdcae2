"""Decides what workflow code sees next, and when new work may start."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from .diagnosis import RefusalStreak
from .notes import write_note
from .ordering import ORDER_SUBTYPE, DeliveryOrder, Key
from .scope import digest, sort_key

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation


class Scheduler:
    """Does one thing per idle moment: a cancellation if there is one, else the oldest completion, else new work.

    The first two depend on history alone, so a replay repeats them. The third is reached only once replay has
    caught up.
    """

    def __init__(self, invocation: Invocation, start_ms: int) -> None:
        self._invocation = invocation
        self._loop = invocation.loop
        self._history = invocation.history
        self.order = DeliveryOrder(self._history.records.values())
        self.now_ms = start_ms
        """The time of the completion delivered last."""
        self.replaying = len(self._history.records) > 1
        self._holds: set[object] = set()
        self._unrecorded: list[tuple[list[tuple[int, int]], int, Operation]] = []
        self._after_cancellations: deque[Callable[[], None]] = deque()
        self._completed: list[tuple[Key, int, Operation]] = []
        self._fresh: deque[Callable[[], None]] = deque()
        self._refusals = RefusalStreak(invocation)

    def complete(self, operation: Operation, end_ms: int, *, live: bool) -> None:
        """Queues an outcome that history holds. `live` means that it arrived after the operation was requested."""
        key = self.order.key(operation, end_ms)
        if live and self.order.is_late(operation, key):
            key = self._record_order(operation)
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
            key, _, operation = heapq.heappop(self._completed)
            if not operation.settled:
                self._deliver(operation, key)
        else:
            self.replaying = False
            if not self._fresh:
                return False
            self._fresh.popleft()()
        return True

    def _deliver(self, operation: Operation, key: Key) -> None:
        self.order.note(operation, key)
        self.now_ms = key[0]
        self._loop.spins = 0
        if self.replaying and operation.is_news():
            self.replaying = False
        operation.deliver()

    def _record_order(self, operation: Operation) -> Key:
        key, payload = self.order.move_last(operation)
        self.hold(key)
        write_note(
            operation.frame, digest(f"{operation.event_name}/order"), ORDER_SUBTYPE, payload, lambda: self.release(key)
        )
        return key
