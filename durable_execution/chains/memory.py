"""What a sender keeps from one call to the next, so that it reads only what is new."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

from ..protocol.continuations import Origin
from .directory import BaseDirectory
from .view import View

T = TypeVar("T")

_FORGET_SECONDS = 12 * 3600
"""An ARN can come back with a new history, but not within the shortest retention, which is a day."""


class Recent(Generic[T]):
    """Keeps the entries that were used last. Threads may share it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: OrderedDict[str, tuple[float, T]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: str, now: float) -> T | None:
        with self._lock:
            used_at, value = self._entries.pop(key, (now, None))
            return None if value is None or now - used_at > _FORGET_SECONDS else self.put(key, value, now)

    def put(self, key: str, value: T, now: float) -> T:
        with self._lock:
            self._entries[key] = now, value
            if len(self._entries) > self._size:
                self._entries.popitem(last=False)
            return value

    def forget(self, key: str) -> None:
        with self._lock:
            self._entries.pop(key, None)


class Memory:
    def __init__(self, directory: BaseDirectory | None) -> None:
        self.directory = directory
        self.views = Recent[View](128)
        self.later = Recent[str](10_000)
        """For an execution, one that is further along its chain."""
        self.origins = Recent[Origin](10_000)
        self.has_heard = False
        """Whether the service has ever answered. Until then a network fault is likely a wrong endpoint."""

    def forget(self, arn: str) -> None:
        for each in (self.views, self.later, self.origins):
            each.forget(arn)
