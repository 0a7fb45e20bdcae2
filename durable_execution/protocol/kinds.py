"""The SubTypes that history holds, and what people are told that they are."""

from typing import Final

TIMER: Final = "Timer"
CANCEL: Final = "Cancel"
ORDER: Final = "Order"
ARGUMENTS: Final = "Arguments"
READING: Final = "Reading"
RESUME: Final = "Resume"
BOOKKEEPING: Final = (ORDER, ARGUMENTS, READING, RESUME)
"""The records that the SDK keeps for itself, and that workflow code never asks for."""

_WORDS = {
    "Step": "step",
    "Wait": "wait",
    TIMER: "timer",
    "Callback": "callback",
    "CancelRequest": "cancel request",
    "ChainedInvoke": "invoke",
    "RunInChildContext": "child context",
    "WaitForCallback": "wait_for_callback",
    "WaitForCondition": "wait_for_condition",
    "Map": "map",
    "MapIteration": "map item",
    "Parallel": "parallel",
    "ParallelBranch": "branch",
}


def describe(subtype: str | None, name: str | None) -> str:
    kind = _WORDS.get(subtype or "", subtype or "operation")
    return f"{kind} {name!r}" if name else f"unnamed {kind}"
