"""One line of a drawing, and its parts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...client.views import RecordedError, error_line, recorded_error
from ...protocol.events import Entry
from ...testing.bulk_jobs import FailedItem, Job
from ...testing.readable import readable_payload
from .times import duration

Look = Literal["context", "invocation", "ran", "waited", "delay", "open", "cancelled", "record", "message", "failed"]
LEGEND: dict[Look, str] = {
    "context": "context",
    "invocation": "invocation",
    "ran": "ran",
    "waited": "waited",
    "delay": "delay or pause",
    "open": "no outcome yet",
    "cancelled": "cancelled or left open",
    "record": "SDK record",
    "message": "message or reply",
    "failed": "failed",
}
FAILURES = frozenset({"failed", "timed out", "stopped", "had failures"})
UNFINISHED = frozenset({"cancelled", "left open"})

_LEFT_OUT = "(left out of this history)"


class Span(NamedTuple):
    start: float
    end: float
    look: Look


class Attempt(NamedTuple):
    """One try of a step, or one invocation."""

    title: str
    start: float
    end: float
    outcome: str
    error: RecordedError | None = None
    result: str | None = None
    request_id: str | None = None


@dataclass(slots=True)
class Row:
    name: str | None
    kind: str
    start: float
    end: float
    state: str = ""
    depth: int = 0
    timed: bool = True
    """Whether history says when it ended. If not, `end` is only where its bar stops."""
    note: str = ""
    input: str | None = None
    result: str | None = None
    error: RecordedError | None = None
    class_name: str | None = None
    body: str | None = None
    reply: str | None = None
    """These three are a message's."""
    job: Job | None = None
    """The progress of a `map_steps`."""
    failed_items: list[FailedItem] = field(default_factory=list)
    """Those that the result of a map or a parallel lists."""
    failures_inside: int = 0
    """At any depth, whether or not the workflow caught them."""
    facts: dict[str, str] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    children: list[Row] = field(default_factory=list)

    @property
    def content(self) -> str:
        """A message's type and body."""
        return " ".join(filter(None, (self.class_name, self.body)))

    @property
    def member(self) -> str:
        """What its `failed_items` are called."""
        return "branch" if self.kind == "parallel" else "item"

    @property
    def took(self) -> str:
        momentary = self.reply is None and self.spans and self.spans[0].look in ("record", "message")
        return duration(self.end - self.start) if self.timed and not momentary else ""


def tone_of(state: str) -> str:
    """The class that colours it in a page."""
    return "bad" if state in FAILURES else "warn" if state in UNFINISHED else "ok" if state == "succeeded" else ""


def payload_in(entry: Entry, key: str) -> str | None:
    payload = readable_payload(entry, key)
    return _LEFT_OUT if payload is None and entry.left_out(key) else payload


def error_in(entry: Entry) -> RecordedError | None:
    return recorded_error(entry.payload("Error") or ({"ErrorMessage": _LEFT_OUT} if entry.left_out("Error") else None))


def summary(error: RecordedError) -> str:
    return error_line(error) or "an error with no type or message"
