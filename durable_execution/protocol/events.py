"""The events of GetDurableExecutionHistory."""

from collections.abc import Mapping
from typing import Any, cast

from .records import TYPE_NAMES

Event = dict[str, Any]

ENDINGS = ("ExecutionSucceeded", "ExecutionFailed", "ExecutionTimedOut", "ExecutionStopped")

_OPERATION_TYPES = {name: type_ for type_, name in TYPE_NAMES.items() if type_ != "EXECUTION"}


class Entry:
    """One event, taken apart. The service may add types of event, and leaves out whatever is empty."""

    def __init__(self, event: Mapping[str, Any]) -> None:
        self.event = event
        self.type: str = event["EventType"]
        self.details: Mapping[str, Any] = event.get(f"{self.type}Details") or {}
        self.subject = next(filter(self.type.startswith, TYPE_NAMES.values()), "")
        self.verb = self.type.removeprefix(self.subject)
        self.operation_type = _OPERATION_TYPES.get(self.subject)
        """None for an event of the execution itself, or of an invocation."""
        retry = self.details.get("RetryDetails") or {}
        self.attempt: int | None = retry.get("CurrentAttempt")
        self.retry_delay: int | None = retry.get("NextAttemptDelaySeconds")

    @property
    def at(self) -> float:
        return cast(float, self.event["EventTimestamp"])

    @property
    def verb_in_words(self) -> str:
        return "timed out" if self.verb == "TimedOut" else self.verb.lower()

    @property
    def has_error(self) -> bool:
        return any((self.details.get("Error") or {}).values())  # a payload, or the mark that it was left out

    def payload(self, key: str) -> Any:
        """The text of its Input or Result, or the ErrorObject of its Error."""
        return (self.details.get(key) or {}).get("Payload")

    def left_out(self, key: str) -> bool:
        """Whether it has such a payload, and the history was fetched without it."""
        return bool((self.details.get(key) or {}).get("Truncated"))
