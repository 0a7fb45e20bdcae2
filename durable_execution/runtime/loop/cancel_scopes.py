"""Makes anyio's cancel scopes work in workflow code."""

from __future__ import annotations

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from operator import itemgetter
from typing import Any

_QUIET_ROUNDS = 4
"""How often scopes may cancel again when nothing else is left to run, and no operation came of the last time."""
_BUSY_ROUNDS = 200
"""The same while other callbacks keep coming, as when two scopes keep waking their tasks in turn."""


class CancelScopes:
    """A cancelled scope cancels its tasks again at each turn of the loop, until they have left it.

    A task that unwinds a child context or a saga cannot leave before the scheduler acts, and that needs an idle moment.
    So a scope that is getting nowhere rests until workflow code has its next event.
    """

    def __init__(self, queue: deque[asyncio.Handle]) -> None:
        self.operations_made: Callable[[], int] = lambda: 0
        self.resting: list[Delivery] = []
        self.swept: list[tuple[int, asyncio.Handle]] = []
        """The numbers and wake-ups of the tasks that the running callback has cancelled through a scope."""
        self._queue = queue
        self._made = self._quiet_rounds = 0
        self._busy_rounds: Counter[object] = Counter()

    def rests(self, delivery: Delivery) -> bool:
        """Call in place of running the delivery. Returns False if it should run after all."""
        if delivery.due:
            return False
        self._note_progress()
        self._busy_rounds[delivery.scope] += 1
        if self._busy_rounds[delivery.scope] > _BUSY_ROUNDS or all(type(each) is Delivery for each in self._queue):
            self.resting.append(delivery)
            return True
        return False

    def cancel_again(self) -> bool:
        """Call when the queue is empty. Returns whether the resting scopes had another round."""
        self._note_progress()
        if self._quiet_rounds >= _QUIET_ROUNDS:
            return False
        self._quiet_rounds += 1
        self._resume(due=True)
        return True

    def on_event(self) -> None:
        self._start_counting()
        self._resume(due=False)

    def _resume(self, *, due: bool) -> None:
        for delivery in self.resting:
            delivery.due = due
        self._queue.extend(self.resting)
        self.resting.clear()

    def _note_progress(self) -> None:
        if (made := self.operations_made()) != self._made:
            self._made = made
            self._start_counting()

    def _start_counting(self) -> None:
        self._quiet_rounds = 0
        self._busy_rounds.clear()

    def sweep(self, number: int, cancel: Callable[[], bool]) -> bool:
        """Cancels a task for a scope, but keeps its wake-up back, as the scope goes in order of memory address."""
        before = len(self._queue)
        cancelled = cancel()
        self.swept += reversed([(number, self._queue.pop()) for _ in range(len(self._queue) - before)])
        return cancelled

    def wake_swept(self) -> None:
        self._queue.extend(handle for _, handle in sorted(self.swept, key=itemgetter(0)))
        self.swept.clear()


class Delivery(asyncio.Handle):
    """A scope's next round of cancels."""

    __slots__ = ("due", "scope")

    def __init__(self, callback: Callable[..., object], args: tuple[Any, ...], loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(callback, args, loop)
        self.scope, self.due = callback, False
