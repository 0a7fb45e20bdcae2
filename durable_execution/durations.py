"""Durations as users write them: a `timedelta` or a number of seconds."""

import math
from datetime import timedelta

Duration = timedelta | float
_NUMBERS = int, float

DELAY_SECONDS = 31_622_400
"""The longest wait or retry delay that the service takes."""


def to_seconds(duration: Duration, what: str, *, limit: float = math.inf) -> float:
    """Checks a duration. `what` names the argument in the error."""
    if isinstance(duration, _NUMBERS) and type(duration) is not bool:
        seconds = duration
    elif isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    else:
        raise TypeError(f"{what} must be a timedelta or a number of seconds, not {type(duration).__name__}.")
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{what} must be a finite duration of zero or more seconds, not {seconds}.")
    if seconds > limit:
        raise ValueError(f"{what} is longer than the {limit:,.0f} s that the service allows. Use a shorter duration.")
    return seconds


def whole_seconds(seconds: float) -> int:
    """The service takes neither fractions nor zero."""
    return max(1, math.ceil(seconds))
