"""The awaited operations that only the service can finish. They are what an invocation suspends for."""

import heapq

from ...cancellation import TerminationReason
from ..machine import Machine
from ..termination import RUNNING, TerminationManager
from .deliverable import Deliverable


class Pending:
    """It stops changing when the invocation begins to end, as `has_moved_on` needs the set as it was then."""

    def __init__(self, machine: Machine, termination: TerminationManager, *, has_grace: bool) -> None:
        self.operations: dict[Deliverable, None] = {}
        self.since: dict[Deliverable, float] = {}
        """When each began to wait, if it counts for `suspend_grace`."""
        self._due: list[tuple[int, int, Deliverable]] = []
        self._machine, self._termination, self._has_grace = machine, termination, has_grace

    def add(self, operation: Deliverable) -> None:
        if operation in self.operations or self._termination.phase is not RUNNING:
            return
        self.operations[operation] = None
        if operation.starts_grace and self._has_grace:
            self.since[operation] = self._machine.monotonic()
        if operation.record is not None and (due_ms := operation.record.due_ms) is not None:
            heapq.heappush(self._due, (due_ms, operation.sequence, operation))

    def remove(self, operation: Deliverable) -> None:
        if self._termination.phase is RUNNING:
            self.operations.pop(operation, None)
            self.since.pop(operation, None)

    def next_due_ms(self) -> int | None:
        """When the first of the service's timers is due."""
        while self._due:
            due_ms, _, operation = self._due[0]
            if operation in self.operations and operation.record is not None and operation.record.due_ms == due_ms:
                return due_ms
            heapq.heappop(self._due)
        return None

    def reason(self) -> TerminationReason:
        return next(reversed(self.since or self.operations)).suspends_for

    def has_moved_on(self) -> bool:
        """Whether a reply finished one of them while the invocation was ending. The service will not invoke for it."""
        return any(not operation.is_with_service() for operation in self.operations)
