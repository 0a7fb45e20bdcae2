"""The time that the local service and every local invocation share."""

import math
import time

MICROSECONDS = 1_000_000


def microseconds(seconds: float) -> int:
    # Rounded up, so that a timer is due on waking; less a hair, so that float noise adds no microsecond.
    return math.ceil(seconds * MICROSECONDS - 0.0001)


class Clock:
    """Counts whole microseconds since it was made. A virtual one moves only when told; a real one can jump too."""

    def __init__(self, *, real: bool) -> None:
        self.real = real
        self.origin = time.time_ns() // 1000 if real else int(time.time()) * MICROSECONDS
        """Epoch microseconds."""
        self._real_origin = time.monotonic_ns()
        self._skipped = 0

    def now(self) -> int:
        return self._skipped + (time.monotonic_ns() - self._real_origin) // 1000 if self.real else self._skipped

    def move_to(self, moment: int) -> None:
        self._skipped += max(0, moment - self.now())

    def epoch_ms(self) -> int:
        return (self.origin + self.now()) // 1000

    def epoch_seconds(self) -> float:
        return self.epoch_ms() / 1000

    def moment_of(self, epoch_seconds: float) -> int:
        return round(epoch_seconds * 1000) * 1000 - self.origin
