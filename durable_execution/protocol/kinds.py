"""The SubTypes that history holds, and what people are told that they are."""

import re
from typing import Final, NamedTuple

from .records import CANCEL_REQUEST

CALLBACK: Final = "Callback"
WAIT_FOR_CALLBACK: Final = "WaitForCallback"
WAIT_FOR_CONDITION: Final = "WaitForCondition"
MAP: Final = "Map"
MAP_ITERATION: Final = "MapIteration"
MAP_STEPS: Final = "MapSteps"
PAGE: Final = "Page"
REST: Final = "Rest"
PARALLEL: Final = "Parallel"
PARALLEL_BRANCH: Final = "ParallelBranch"
TIMER: Final = "Timer"
CANCEL: Final = "Cancel"
ORDER: Final = "Order"
ARGUMENTS: Final = "Arguments"
READING: Final = "Reading"
RESUME: Final = "Resume"
HOLD: Final = "Hold"
PATCH: Final = "Patch"
PUBLISH: Final = "Publish"
TALLY: Final = "Tally"
HISTORY_FULL: Final = "HistoryFull"
SLOT: Final = "Inbox"
REPLY: Final = "Reply"
REFUSAL: Final = "Refusal"
INBOX_LEFT: Final = "InboxLeft"
INBOX_CLOSED: Final = "InboxClosed"
UNREAD: Final = "Unread"
SEAL: Final = "Seal"
SUCCESSOR: Final = "Successor"
HAND_OVER: Final = "HandOver"
START: Final = "StartExecution"
SEND: Final = "SendMessage"
END_CHILD: Final = "EndInvoke"
BOOKKEEPING: Final = (
    *(ORDER, ARGUMENTS, READING, RESUME, HOLD, PATCH, PUBLISH, TALLY, PAGE, REST),
    *(REPLY, REFUSAL, INBOX_LEFT, INBOX_CLOSED, UNREAD),
)
"""The records that the SDK keeps for itself, and that no operation claims."""

SEAL_ERROR: Final = "DurableExecution.Sealed"
"""The ErrorType with which an execution fails its own open callbacks."""
MARK: Final = '"$durable"'
"""The key of an input or a result that links two executions. See `continuations.py`."""


class Label(NamedTuple):
    in_messages: str
    in_history: str
    """In a timeline or a drawing."""
    state: str | None = None
    """What those say of a record that is a step which starts and succeeds at once."""


LABELS: Final = {
    "Step": Label("step", "step"),
    "Wait": Label("wait", "wait"),
    "ChainedInvoke": Label("invoke", "invoke"),
    "RunInChildContext": Label("child context", "context"),
    CALLBACK: Label("callback", "callback"),
    WAIT_FOR_CALLBACK: Label("wait_for_callback", "wait for callback"),
    WAIT_FOR_CONDITION: Label("wait_for_condition", "wait for condition"),
    MAP: Label("map", "map"),
    MAP_ITERATION: Label("map item", "item"),
    MAP_STEPS: Label("map_steps", "map steps"),
    PAGE: Label(PAGE, "page", "saved"),
    REST: Label(REST, "rest"),
    PARALLEL: Label("parallel", "parallel"),
    PARALLEL_BRANCH: Label("branch", "branch"),
    CANCEL_REQUEST: Label("cancel request", "cancel request"),
    TIMER: Label("timer", "timer", "fired"),
    CANCEL: Label(CANCEL, "token", "fired"),
    ORDER: Label(ORDER, "late arrival", "noted"),
    ARGUMENTS: Label(ARGUMENTS, "changed arguments", "noted"),
    READING: Label(READING, "validated value", "noted"),
    RESUME: Label(RESUME, "wait for a new invocation"),
    HOLD: Label(HOLD, "hold"),
    PATCH: Label(PATCH, "patch", "decided"),
    PUBLISH: Label(PUBLISH, "state", "published"),
    TALLY: Label(TALLY, "size of history", "noted"),
    HISTORY_FULL: Label(HISTORY_FULL, "time to continue as new", "noted"),
    SLOT: Label("inbox slot", "message"),
    REPLY: Label(REPLY, "reply", "sent"),
    REFUSAL: Label(REFUSAL, "message", "refused"),
    INBOX_LEFT: Label(INBOX_LEFT, "inbox", "left by its context"),
    INBOX_CLOSED: Label(INBOX_CLOSED, "inbox", "closed"),
    UNREAD: Label(UNREAD, "messages", "left unread"),
    SEAL: Label("seal", "seal"),
    SUCCESSOR: Label("naming of the successor", "successor", "named"),
    HAND_OVER: Label("hand-over", "hand-over"),
    START: Label("start", "start"),
    SEND: Label("send", "send"),
    END_CHILD: Label("ending of an invoke", "end invoke"),
}


def label_of(subtype: str) -> Label:
    """Another SDK may write any SubType, which then goes by its own name."""
    return LABELS.get(subtype) or Label(subtype, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", subtype).lower())


def describe(subtype: str | None, name: str | None) -> str:
    kind = label_of(subtype or "operation").in_messages
    return f"{kind} {name!r}" if name else f"unnamed {kind}"
