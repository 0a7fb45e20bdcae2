"""Lets any part of the runtime pause the scheduler."""

from collections.abc import Callable
from functools import partial

from ..loop.queues import QueueLoop


class Holds:
    """While anything has a hold, nothing is delivered or started, and the invocation does not suspend."""

    def __init__(self, loop: QueueLoop) -> None:
        self.holders: set[object] = set()
        self._loop = loop

    def take(self, holder: object) -> None:
        self.holders.add(holder)

    def release(self, holder: object) -> None:
        self.holders.discard(holder)
        self._loop.poke()

    def take_one(self) -> Callable[[], None]:
        """Takes a hold, and returns the function that releases it."""
        self.take(holder := object())
        return partial(self.release, holder)
