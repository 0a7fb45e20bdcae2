"""An execution's history as lines of text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..client.views import error_line, recorded_error
from ..protocol.events import ENDINGS, Entry
from ..protocol.kinds import BOOKKEEPING, CANCEL, TIMER, WAIT_FOR_CALLBACK, WAIT_FOR_CONDITION, label_of
from ..serialization.faults import clip
from ..terminal import safe_text

Json = Mapping[str, Any]

_TEXT_CHARACTERS = 80
_TOLD_APART = (WAIT_FOR_CALLBACK, WAIT_FOR_CONDITION, TIMER, CANCEL, *BOOKKEEPING)
"""Any other operation goes by its type."""


def timeline(events: Iterable[Json]) -> list[str]:
    """One line for each event of GetDurableExecutionHistory's JSON, oldest first, timed from the first.

    History has no event for a cancel. An operation that is still open when its context or the execution ends gets a
    line there, which says that it was left unfinished.
    """
    narrator, rows, origin = Narrator(), [], None
    for event in events:
        origin = event["EventTimestamp"] if origin is None else origin
        time = clock_time(event["EventTimestamp"] - origin)
        rows += [(time, text) for text in narrator.tell(event)]
    width = max((len(time) for time, _ in rows), default=0)
    return [f"{time:>{width}}  {safe_text(text)}" for time, text in rows]


@dataclass
class _Operation:
    label: str
    parent_id: str | None
    depth: int
    attempts: int = 0

    def says(self, text: str) -> str:
        return f"{'  ' * self.depth}{self.label}: {text}"


class Narrator:
    def __init__(self) -> None:
        self._open: dict[str, _Operation] = {}
        self._seen: dict[str | None, _Operation] = {}
        self._invocations = 0

    def tell(self, event: Json) -> Iterator[str]:
        entry = Entry(event)
        if entry.type == "InvocationCompleted":
            self._invocations += 1
            yield f"-- invocation {self._invocations} {'failed' if entry.has_error else 'ended'}{_data(entry)}"
        elif entry.subject == "Execution":
            if entry.type in ENDINGS:
                yield from self._leave(None)
            yield f"execution {entry.verb_in_words}{_data(entry)}"
        elif entry.operation_type:
            yield from self._tell_operation(entry)
        else:  # the service may add event types
            yield entry.type

    def _tell_operation(self, entry: Entry) -> Iterator[str]:
        event = entry.event
        operation = self._operation(event, entry.subject)
        if entry.subject == "Step" and (state := label_of(event.get("SubType") or "").state):  # gets only one line
            if entry.verb == "Succeeded":
                yield operation.says(state if state == "noted" else state + _data(entry))
            return
        if entry.verb == "Started" or entry.retry_delay:
            self._open[event["Id"]] = operation
        else:
            self._open.pop(event["Id"], None)
            if entry.subject == "Context":
                yield from self._leave(event["Id"])
        text = entry.verb_in_words + (_terms(entry.details) if entry.verb == "Started" else "")
        if entry.subject == "Step":
            attempt = entry.attempt or operation.attempts + 1
            if entry.verb != "Started":
                operation.attempts = attempt
            text = f"attempt {attempt} {text}" + (f", next in {_span(entry.retry_delay)}" if entry.retry_delay else "")
        yield operation.says(text + _data(entry))

    def _operation(self, event: Json, kind: str) -> _Operation:
        if event["Id"] not in self._seen:
            label = label_of(event["SubType"] if event.get("SubType") in _TOLD_APART else kind).in_history
            if name := event.get("Name"):
                label += f" {clip(name, _TEXT_CHARACTERS)}"
            parent = self._seen.get(event.get("ParentId"))
            self._seen[event["Id"]] = _Operation(label, event.get("ParentId"), parent.depth + 1 if parent else 1)
        return self._seen[event["Id"]]

    def _leave(self, context_id: str | None) -> Iterator[str]:
        """The open operations at any depth under a context that ends, or under the execution."""
        ended = {context_id}
        for operation_id, operation in list(self._open.items()):  # in start order, so parents come first
            if context_id is None or operation.parent_id in ended:
                ended.add(operation_id)
                yield self._open.pop(operation_id).says("left unfinished")


def _terms(details: Json) -> str:
    spans = {"Duration": "for", "Timeout": "timeout", "HeartbeatTimeout": "heartbeat timeout"}
    terms = [f"{words} {_span(details[key])}" for key, words in spans.items() if details.get(key)]
    if function := details.get("FunctionName"):
        terms.append(f"calls {function}")
    return "".join(f", {term}" for term in terms)


def _data(entry: Entry) -> str:
    """The event's error, result or input."""
    key = "Result" if entry.details.get("Result") else "Input"
    text = error_line(recorded_error(entry.payload("Error"))) or entry.payload(key)
    return f"  {clip(text, _TEXT_CHARACTERS)}" if text and text != "null" else ""


def clock_time(seconds: float) -> str:
    whole, milliseconds = divmod(max(0, round(seconds * 1000)), 1000)
    days, hours, minutes, whole = _split(whole)
    return f"{f'{days}d ' if days else ''}{hours:02}:{minutes:02}:{whole:02}.{milliseconds:03}"


def _span(seconds: int) -> str:
    return " ".join(f"{count}{unit}" for count, unit in zip(_split(seconds), "dhms", strict=True) if count)


def _split(seconds: int) -> tuple[int, int, int, int]:
    return seconds // 86_400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60
