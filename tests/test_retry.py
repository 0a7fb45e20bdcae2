import math
import random
from datetime import timedelta

import pytest

from durable_execution import Retry


def delays(retry):
    return [retry(OSError(), attempt) for attempt in range(1, retry.attempts + 1)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [5, 10, 20, 40, 60, None]),
        ({"attempts": 1}, [None]),
        ({"attempts": 4, "delay": 0.5, "factor": 3}, [0.5, 1.5, 4.5, None]),
        ({"attempts": 3, "factor": 1}, [5, 5, None]),
        ({"attempts": 3, "delay": 0}, [0, 0, None]),
        ({"attempts": 3, "delay": timedelta(hours=1)}, [3600, 3600, None]),
        ({"attempts": 4, "delay": 60, "max_delay": timedelta(minutes=3)}, [60, 120, 180, None]),
        ({"attempts": 2, "max_delay": 2}, [2, None]),
    ],
)
def test_delays_grow_to_their_cap_until_the_attempts_are_used(options, expected):
    assert delays(Retry(jitter=False, **options)) == expected


def test_never_gives_up_at_once():
    assert Retry.NEVER(OSError(), 1) is None


@pytest.mark.parametrize(("delay", "expected"), [(5, 60), (0, 0)])
def test_a_very_late_attempt_does_not_overflow(delay, expected):
    assert Retry(attempts=10**6, delay=delay, jitter=False)(OSError(), 20_000) == expected


@pytest.mark.parametrize(("attempt", "full"), [(1, 5), (2, 10), (5, 60)])
def test_jitter_spreads_a_delay_and_never_lengthens_it(attempt, full):
    drawn = [Retry()(OSError(), attempt) for _ in range(500)]

    assert 0 <= min(drawn) < full / 4
    assert full * 3 / 4 < max(drawn) <= full


def test_jitter_leaves_a_seeded_generator_alone():
    # It runs only live, so a draw from the shared generator would give workflow code other numbers on replay.
    before = random.getstate()

    Retry()(OSError(), 1)

    assert random.getstate() == before


@pytest.mark.parametrize("on", [OSError, (KeyError, ConnectionError)])
def test_only_the_named_classes_and_their_subclasses_are_retried(on):
    retry = Retry(on=on, jitter=False)

    assert retry(ConnectionResetError(), 1) == 5
    assert retry(ValueError(), 1) is None


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("attempts", value) for value in (0, -1, 2.5, True, "3", None)),
        *(("delay", value) for value in (-1, math.nan, math.inf, "5", None)),
        *(("max_delay", value) for value in (-1, "60")),
        *(("factor", value) for value in (0.5, math.nan, "2")),
        *(("on", value) for value in (OSError(), [OSError], "OSError", KeyboardInterrupt, lambda error: True)),
    ],
)
def test_a_bad_option_is_refused_by_name(option, value):
    with pytest.raises((TypeError, ValueError), match=f"Retry {option}"):
        Retry(**{option: value})
