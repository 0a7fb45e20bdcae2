"""Decides what workflow code sees next, and when new work may start."""

import heapq
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ...protocol.kinds import ORDER
from ...protocol.limits import EXECUTION_OPERATIONS
from ..journal.checkpointer import Checkpointer
from .deliverable import SERVICE, Deliverable
from .holds import Holds
from .ordering import DeliveryOrder, Key
from .overdue import OverdueTimers


class Scheduler:
    """Does one thing each time that workflow code is idle. In order of priority:

    1. It gives out an outcome that has no record, which is nearly always a cancellation.
    2. It runs an action that was waiting for those.
    3. It delivers the oldest recorded outcome.
    4. It starts new work.

    The first three depend on history alone, so a replay repeats them. It reaches the fourth when it has caught up.
    """

    def __init__(self, checkpointer: Checkpointer, holds: Holds, check: Callable[[], bool]) -> None:
        """New work starts only after `check` has returned True once."""
        state = checkpointer.state
        self.order = DeliveryOrder(state)
        self.overdue = OverdueTimers(checkpointer, holds, self.order)
        self.now_ms = state.execution.start_ms
        """The time of the outcome that was delivered last."""
        self.replaying = len(state.records) > 1
        self._loop, self._holds = checkpointer.loop, holds
        self._check: Callable[[], bool] | None = check
        self._unrecorded: list[tuple[list[tuple[int, Any]], int, Deliverable]] = []
        self._after_cancellations: deque[Callable[[], None]] = deque()
        self._completed: list[tuple[Key, int, Deliverable]] = []
        self._new_work: deque[Callable[[], None]] = deque()
        self._refusals = self._refused_at = self._delivered_then = 0

    def queue_unrecorded(self, operation: Deliverable, position: list[tuple[int, Any]]) -> None:
        """Queues an outcome that has no record. Having no time either, such outcomes go in the order of position."""
        heapq.heappush(self._unrecorded, (position, operation.sequence, operation))

    def after_cancellations(self, action: Callable[[], None]) -> None:
        self._after_cancellations.append(action)

    def complete(self, operation: Deliverable, end_ms: int, *, live: bool) -> None:
        """Queues an outcome that history holds. `live` means that it arrived after the operation was awaited."""
        if operation.rank == SERVICE and self.order.is_postponed(operation):
            self.when_live(partial(self._place_postponed, operation, end_ms))
            return
        key = self.order.key(operation, end_ms)
        if live and self.order.is_late(operation, key):
            self._place_last(operation, end_ms)
        else:
            heapq.heappush(self._completed, (key, operation.sequence, operation))

    def when_live(self, action: Callable[[], None]) -> None:
        self._new_work.append(action)

    def act(self) -> bool:
        """Does the next thing. Returns False if there is nothing to do for now."""
        if self._holds.holders:
            return False
        if self._unrecorded:
            operation = heapq.heappop(self._unrecorded)[2]
            if not operation.settled:
                operation.settle_without_record()
                self._count_refusal(operation)
        elif self._after_cancellations:
            self._after_cancellations.popleft()()
        elif self._completed:
            key, _, operation = self._completed[0]
            if self.overdue.expiries and not operation.settled and self.overdue.hold_back(key):
                return False
            heapq.heappop(self._completed)
            if not operation.settled:
                self._deliver(operation, key)
        elif self._check is not None:
            if not self._check():
                return False
            self._check = None
        else:
            self.replaying = False
            if not self._new_work:
                return False
            self._new_work.popleft()()
        return True

    # Short cuts for replay. Each does now what `act` would do before anything else ran.

    def deliver_if_next(self, operation: Deliverable) -> None:
        if self._completed and self._completed[0][2] is operation and self._has_only_completions():
            self._deliver(operation, heapq.heappop(self._completed)[0])

    def claim_next_turn(self, operation: Deliverable, end_ms: int) -> bool:
        """For a recorded outcome that is not queued. If this returns True, it counts as delivered."""
        order, completed = self.order, self._completed
        key = order.key(operation, end_ms)
        if (completed and completed[0][0] <= key) or order.is_postponed(operation) or not self._has_only_completions():
            return False
        self._begin_turn(operation, key)
        return True

    def _has_only_completions(self) -> bool:
        if self._holds.holders or self._unrecorded or self._after_cancellations or self.overdue.expiries:
            return False
        return self._loop.would_go_idle()

    def could_tie(self, operation: Deliverable) -> bool:
        """Whether ending in the same millisecond as the last call might make the operation late."""
        return bool(self._completed) or self.order.could_tie(operation)

    def _deliver(self, operation: Deliverable, key: Key) -> None:
        self._begin_turn(operation, key)
        operation.take_turn()

    def _begin_turn(self, operation: Deliverable, key: Key) -> None:
        self.order.note(operation, key)
        self.now_ms = key[0]
        self._loop.spins = 0
        if self.replaying and operation.is_news():
            self.replaying = False

    def _place_postponed(self, operation: Deliverable, end_ms: int) -> None:
        if not operation.settled:
            self._place_last(operation, end_ms)

    def _place_last(self, operation: Deliverable, end_ms: int) -> None:
        """Its timestamp would put it earlier on a replay, so an order record must be stored before anything goes on."""
        key, payload = self.order.move_last(operation, end_ms)
        operation.context.write_note(self.order.record_id(operation), ORDER, payload, self._holds.take_one())
        heapq.heappush(self._completed, (key, operation.sequence, operation))

    def _count_refusal(self, operation: Deliverable) -> None:
        """Catches a loop that answers each `OperationCanceledError` with another call, long before `SPIN_LIMIT`."""
        delivered = len(self.order.delivered)
        # A call that was made before the last refusal is only being unwound, however many of those there are.
        is_retry = operation.cancelled and operation.sequence > self._refused_at and delivered == self._delivered_then
        self._refusals = self._refusals + 1 if is_retry else 1
        self._refused_at, self._delivered_then = next(self._loop.sequence), delivered
        if self._refusals > EXECUTION_OPERATIONS:  # more than could have run under any token
            self._loop.on_spin()
