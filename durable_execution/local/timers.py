"""A queue of the moments at which something falls due."""

import heapq
import itertools
from collections.abc import Callable
from typing import NamedTuple

from durable_execution.local.execution import Execution


class Timer(NamedTuple):
    at: int
    """When the service acts on it, which may be after it is `due`."""
    serial: int
    due: int
    execution: Execution
    operation_id: str | None


class Timers:
    """Needs no cancelling: an execution's state says when a thing is due, and a timer that disagrees is dropped."""

    def __init__(self, due_at: Callable[[Execution, str | None], int | None]) -> None:
        self._due_at = due_at
        self._heap: list[Timer] = []
        self._serials = itertools.count()

    def add(self, due: int, execution: Execution, operation_id: str | None = None, *, lag: int = 0) -> None:
        heapq.heappush(self._heap, Timer(due + lag, next(self._serials), due, execution, operation_id))

    def any_by(self, now: int) -> bool:
        """A quick test, which may say yes for a timer that `first` would drop."""
        return bool(self._heap) and self._heap[0].at <= now

    def first(self) -> Timer | None:
        while self._heap:
            timer = self._heap[0]
            if not timer.execution.closed and self._due_at(timer.execution, timer.operation_id) == timer.due:
                return timer
            heapq.heappop(self._heap)
        return None
