"""When an attempt may start: no faster than the rate, and not too near the function's timeout."""

import math
from collections import deque

from ...runtime import Allowance

_SLOWER = 1.002
"""A body begins a moment after it is started, and that moment varies."""
_CATCH_UP_SECONDS = 0.02
_LAST_WRITES_SECONDS = 5


class Pace:
    """Spaces starts evenly. Timers are coarse, so it makes up for a little lateness, but never within one second."""

    def __init__(self, rate: float, now: float, *, has_credit: bool) -> None:
        self.interval = _SLOWER / rate
        self._scheduled = now if has_credit else now + self.interval
        self._recent: deque[float] = deque(maxlen=max(1, int(min(rate, 1e6))))

    @property
    def next_at(self) -> float:
        recent = self._recent
        if len(recent) == recent.maxlen:
            return max(self._scheduled, recent[0] + len(recent) * self.interval)
        return self._scheduled

    def count(self, now: float) -> None:
        is_merely_late = now - self._scheduled <= _CATCH_UP_SECONDS
        self._scheduled = (self._scheduled if is_merely_late else now) + self.interval
        self._recent.append(now)


class Deadline:
    """From `last_start` on, no attempt starts. At `cut_off`, those that still run are stopped, to run again later."""

    def __init__(self, allowance: Allowance, now: float, grace: float, timeout: float | None, *, resumes: bool) -> None:
        """`resumes` says that the invocation began for this work, so that another would have no more time for it."""
        whole = allowance.ends - allowance.began
        self.cut_off = allowance.ends - min(grace + _LAST_WRITES_SECONDS, whole / 5)
        if whole == math.inf or (resumes and self.cut_off <= now):
            self.cut_off = self.last_start = math.inf
            return
        usable = self.cut_off - (now if resumes else allowance.began)
        self._timeout = timeout or math.inf
        self.last_start = self.cut_off - min(max(timeout or 0, whole / 20), usable / 2)

    def learn(self, seconds: float) -> None:
        """An attempt has taken so long, and the next may take longer."""
        if self.cut_off != math.inf:
            self.last_start = min(self.last_start, self.cut_off - min(1.5 * seconds, self._timeout))
