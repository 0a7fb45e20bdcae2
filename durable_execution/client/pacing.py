"""When to call: within the service's rate limits, and less often the longer a poll lasts."""

import math
import random
import threading
from collections import OrderedDict
from collections.abc import Iterator
from time import monotonic, sleep

from ..chains.reader import NEW_SECONDS, poll_delays
from ..durations import Duration, to_seconds
from ..protocol.limits import seconds_between

_UNKNOWN_SECONDS = 2.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 8.0


class Pacer:
    """Spaces one kind of call evenly, across threads."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._lock = threading.Lock()
        self._next = -math.inf

    def take_turn(self) -> None:
        with self._lock:
            now = monotonic()
            turn = max(now, self._next)
            self._next = turn + self._interval
        if turn > now:
            sleep(turn - now)

    def back_off(self, refusals: int) -> None:
        """Delays every caller's next turn, as they share the limit that was hit."""
        delay = min(_FIRST_BACKOFF * 2 ** (refusals - 1), _LONGEST_BACKOFF) * _jitter.uniform(0.5, 1)
        with self._lock:
            self._next = max(self._next, monotonic() + delay)


_pacers: dict[tuple[str, str], Pacer] = {}
_jitter = random.SystemRandom()  # leaves a seeded `random` alone


def pacer_for(endpoint: str, method: str) -> Pacer:
    """All clients in the process share it, so making more of them does not raise the rate."""
    return _pacers.setdefault((endpoint, method), Pacer(seconds_between(method)))


class Clock:
    """Real time. The local runner's client has a virtual one."""

    def monotonic(self) -> float:
        return monotonic()

    def pause(self, seconds: float, longest: float) -> None:
        """As `Port.pause`."""
        sleep(seconds)

    def polls(self, timeout: Duration | None) -> Iterator[float]:
        """Yields the seconds passed: at once, then after each delay, and last when the time is up."""
        limit = seconds_or_forever(timeout)
        began = self.monotonic()
        for delay in poll_delays():
            yield self.monotonic() - began
            if (left := began + limit - self.monotonic()) <= 0:
                return
            self.pause(min(delay, left), left)


def seconds_or_forever(timeout: Duration | None) -> float:
    return math.inf if timeout is None else to_seconds(timeout, "timeout=")


class Patience:
    """How long to doubt a 404. Lambda's reads lag its writes, so what was just made may not be found yet."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sure_until: OrderedDict[str, float] = OrderedDict()

    def expect(self, key: str) -> None:
        """The service has just given out this ARN or id, so it cannot be a wrong one."""
        with self._lock:
            now = monotonic()
            self._sure_until[key] = now + NEW_SECONDS
            self._sure_until.move_to_end(key)
            while next(iter(self._sure_until.values())) < now:
                self._sure_until.popitem(last=False)

    def forget(self, key: str) -> None:
        with self._lock:
            self._sure_until.pop(key, None)

    def seconds_for(self, key: str) -> float:
        """Any other may have been made by another process a moment ago, or may be wrong."""
        with self._lock:
            return max(_UNKNOWN_SECONDS, self._sure_until.get(key, -math.inf) - monotonic())
