"""Which item is attempted next."""

import heapq
from collections.abc import Iterable

from ...protocol.pages import Page

_TAKEN = 1


class Backlog:
    """Items start in order, and a retry that is due goes first. Times are epoch milliseconds, as pages hold those."""

    def __init__(self, total: int, pages: Iterable[Page]) -> None:
        self._taken = taken = bytearray(total)
        retries: dict[int, tuple[int, int, int]] = {}
        for page in pages:
            for run in page.succeeded:
                taken[run.start : run.stop] = bytes([_TAKEN]) * len(run)
            for index in page.failed:
                taken[index] = _TAKEN
            retries.update((index, (due_ms, index, attempts)) for index, attempts, due_ms in page.retries)
        self._retries = sorted(retry for index, retry in retries.items() if not taken[index])
        for index in retries:
            taken[index] = _TAKEN
        self.started = taken.rfind(_TAKEN) + 1
        """No item from this index on is known to have been attempted."""
        self._next = taken.find(0)

    def due_ms(self) -> int | None:
        """When an attempt can next be made, if one is left to make."""
        if self._next >= 0:
            return 0
        return self._retries[0][0] if self._retries else None

    def take(self, now_ms: int) -> tuple[int, int]:
        """The index, and the attempt's number. Call it only when one is due."""
        if self._retries and (self._next < 0 or self._retries[0][0] <= now_ms):
            _, index, attempts = heapq.heappop(self._retries)
            return index, attempts + 1
        index, self._next = self._next, self._taken.find(0, self._next + 1)
        self.started = max(self.started, index + 1)
        return index, 1

    def put_back(self, index: int, attempts: int, due_ms: int) -> None:
        heapq.heappush(self._retries, (due_ms, index, attempts))
