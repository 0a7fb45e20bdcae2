"""Retry policies."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from .durations import DELAY_SECONDS, Duration, to_seconds

_DEFAULT_MAX_DELAY = 60

draw_between = random.SystemRandom().uniform
"""Not the shared generator: drawing from that on the live run alone would upset a workflow that seeds it."""


@dataclass(frozen=True)
class Retry:
    """Exponential back-off. `attempts` counts the first one, and only errors of the `on` classes are retried.

    `max_delay` defaults to 60 s, or to `delay` if that is longer. Jitter draws each delay between zero and its full
    length. The service rounds a delay up to whole seconds.

    A replay goes on from the stored attempt and its delay. A cancel uses no attempt, and is never retried.
    `Retry.NEVER` makes one attempt only.

    ```python
    await ctx.step(charge, "A-1", retry=Retry(attempts=5, delay=2, on=(ConnectionError, TimeoutError)))
    ```
    """

    attempts: int = 6
    delay: Duration = 5
    max_delay: Duration | None = None
    factor: float = 2
    jitter: bool = True
    on: type[Exception] | tuple[type[Exception], ...] = Exception

    NEVER: ClassVar[Retry]

    def __post_init__(self) -> None:
        if not isinstance(self.attempts, int) or isinstance(self.attempts, bool) or self.attempts < 1:
            raise ValueError(f"Retry attempts must be a whole number of 1 or more, not {self.attempts!r}.")
        to_seconds(self.delay, "Retry delay", limit=DELAY_SECONDS)
        if self.max_delay is not None:
            to_seconds(self.max_delay, "Retry max_delay", limit=DELAY_SECONDS)
        if not isinstance(self.factor, int | float) or not self.factor >= 1:
            raise ValueError(f"Retry factor must be a number of 1 or more, not {self.factor!r}.")
        classes = self.on if isinstance(self.on, tuple) else (self.on,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in classes):
            raise TypeError(
                f"Retry on= takes an exception class or a tuple of them, not {self.on!r}. "
                "For any other rule, pass a function (error, attempt) -> duration | None as retry=."
            )

    def __call__(self, error: Exception, attempt: int) -> float | None:
        """The seconds to wait after `attempt` failed with `error`, or None to give up."""
        return delay_after(self, attempt) if isinstance(error, self.on) else None


Retry.NEVER = Retry(attempts=1)


class HttpRetry(Retry):
    """`Retry`, for a body that calls an HTTP API. It gives up at a refusal that cannot pass, such as a 400 or a 401.

    It waits at least as long as `Retry-After` asks, even past `max_delay`. An error with no status is retried.
    """

    def __call__(self, error: Exception, attempt: int) -> float | None:
        from .http_refusals import refusal_in  # it takes milliseconds to load

        if (delay := super().__call__(error, attempt)) is None or not (refusal := refusal_in(error)).may_pass:
            return None
        return min(max(delay, refusal.seconds_asked), DELAY_SECONDS)


RetryPolicy = Callable[[Exception, int], Duration | None]


def delay_after(retry: Retry, attempt: int) -> float | None:
    if attempt >= retry.attempts:
        return None
    first = to_seconds(retry.delay, "delay")
    longest = max(_DEFAULT_MAX_DELAY, first) if retry.max_delay is None else to_seconds(retry.max_delay, "max_delay")
    try:
        delay = min(first * float(retry.factor) ** (attempt - 1), longest)
    except OverflowError:
        delay = longest if first else 0
    return draw_between(0, delay) if retry.jitter else delay
