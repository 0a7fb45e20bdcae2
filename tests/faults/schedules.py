"""The faults, and where they strike."""

import random
from typing import NamedTuple

from durable_execution.testing.faults import MISHAPS, Fault, crash

WITHHELD = "withheld_token"
TRIES = 6
"""How often an invocation tries a call before it gives up."""
KINDS = {
    "crash_before": [crash("the call", stored=False)],
    "crash_after": [crash("the call", stored=True)],
    "throttle": [MISHAPS[Fault.THROTTLING]],
    "short_5xx": [MISHAPS[Fault.SERVER_ERROR]] * 2,
    "long_5xx": [MISHAPS[Fault.SERVER_ERROR]] * (TRIES + 1),
    "lost_reply": [MISHAPS[Fault.LOST_REPLY]],
    "lost_replies": [MISHAPS[Fault.LOST_REPLY]] * TRIES,
    "stale_token": [MISHAPS[Fault.STALE_TOKEN]],
    WITHHELD: [],  # the service does this itself, when the execution is paused
}
"""What befalls the call that is struck, and those that follow it."""
CHECKPOINT, POLL, GET_STATE = CALLS = ("checkpoint", "poll", "GetState")


class Schedule(NamedTuple):
    """Written as `17,0:throttle,3:crash_after`: workflow 17, with faults at its calls 0 and 3."""

    seed: int
    faults: tuple[tuple[int, str], ...] = ()

    def __str__(self):
        return ",".join([str(self.seed), *(f"{call}:{kind}" for call, kind in self.faults)])

    @classmethod
    def parse(cls, text):
        seed, *faults = text.split(",")
        pairs = tuple((int(call), kind) for call, kind in (fault.split(":") for fault in faults))
        if any(kind not in KINDS for _, kind in pairs):
            raise ValueError(text)
        return cls(int(seed), pairs)


def can_strike(kind, call):
    return kind != WITHHELD or call != GET_STATE  # its reply never has a token


def sweep(seed, calls):
    """Each fault at each call of the undisturbed run, and then two mixtures of faults for each call."""
    for index, call in enumerate(calls):
        yield from (Schedule(seed, ((index, kind),)) for kind in KINDS if can_strike(kind, call))
    draw = random.Random(f"mixtures {seed}")
    for _ in range(2 * len(calls)):
        at, faults = draw.randrange(len(calls)), []
        for kind in draw.choices(list(KINDS), k=draw.randint(2, 4)):
            faults.append((at, kind))
            at += max(1, len(KINDS[kind])) + draw.choice((0, 0, 1, 2, 5))  # often during the recovery
        yield Schedule(seed, tuple(faults))
