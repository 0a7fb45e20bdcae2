"""An execution's history as lines of text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..client.history import ENDINGS, RECORD_LABELS, RECORD_STATES
from ..terminal import safe_text

Json = Mapping[str, Any]

_TEXT_CHARACTERS = 80
_KINDS = {"Step": "step", "Wait": "wait", "Callback": "callback", "ChainedInvoke": "invoke", "Context": "context"}
_SUBTYPES = {
    "WaitForCallback": "wait for callback",
    "WaitForCondition": "wait for condition",
    "Timer": "timer",
    **RECORD_LABELS,
}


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
        event_type = event["EventType"]
        details = event.get(f"{event_type}Details") or {}
        if event_type == "InvocationCompleted":
            self._invocations += 1
            failed = any((details.get("Error") or {}).values())  # a payload, or the mark that it was left out
            yield f"-- invocation {self._invocations} {'failed' if failed else 'ended'}{_data(details)}"
        elif event_type.startswith("Execution"):
            verb = event_type.removeprefix("Execution")
            if event_type in ENDINGS:
                yield from self._leave(None)
            yield f"execution {_words(verb)}{_data(details)}"
        elif kind := next(filter(event_type.startswith, _KINDS), None):
            yield from self._tell_operation(event, kind, event_type.removeprefix(kind), details)
        else:  # the service may add event types
            yield event_type

    def _tell_operation(self, event: Json, kind: str, verb: str, details: Json) -> Iterator[str]:
        operation = self._operation(event, kind)
        if kind == "Step" and (state := RECORD_STATES.get(event.get("SubType", ""))):  # gets only one line
            if verb == "Succeeded":
                yield operation.says(state if state == "noted" else state + _data(details))
            return
        retry = details.get("RetryDetails") or {}
        delay = retry.get("NextAttemptDelaySeconds")
        if verb == "Started" or delay:
            self._open[event["Id"]] = operation
        else:
            self._open.pop(event["Id"], None)
            if kind == "Context":
                yield from self._leave(event["Id"])
        text = _words(verb) + _terms(verb, details)
        if kind == "Step":
            attempt = retry.get("CurrentAttempt") or operation.attempts + 1
            if verb != "Started":
                operation.attempts = attempt
            text = f"attempt {attempt} {text}" + (f", next in {_span(delay)}" if delay else "")
        yield operation.says(text + _data(details))

    def _operation(self, event: Json, kind: str) -> _Operation:
        if event["Id"] not in self._seen:
            label = _SUBTYPES.get(event.get("SubType", ""), _KINDS[kind])
            if name := event.get("Name"):
                label += f" {_short(name)}"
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


def _terms(verb: str, details: Json) -> str:
    if verb != "Started":
        return ""
    spans = {"Duration": "for", "Timeout": "timeout", "HeartbeatTimeout": "heartbeat timeout"}
    terms = [f"{words} {_span(details[key])}" for key, words in spans.items() if details.get(key)]
    if function := details.get("FunctionName"):
        terms.append(f"calls {function}")
    return "".join(f", {term}" for term in terms)


def _error(details: Json) -> str:
    error = (details.get("Error") or {}).get("Payload") or {}
    return ": ".join(filter(None, (error.get("ErrorType"), error.get("ErrorMessage"))))


def _data(details: Json) -> str:
    """The event's error, result or input."""
    text = _error(details) or (details.get("Result") or details.get("Input") or {}).get("Payload")
    return f"  {_short(text)}" if text and text != "null" else ""


def _words(verb: str) -> str:
    return "timed out" if verb == "TimedOut" else verb.lower()


def _short(text: str) -> str:
    return text if len(text) <= _TEXT_CHARACTERS else text[: _TEXT_CHARACTERS - 3] + "..."


def clock_time(seconds: float) -> str:
    whole, milliseconds = divmod(max(0, round(seconds * 1000)), 1000)
    days, hours, minutes, whole = _split(whole)
    return f"{f'{days}d ' if days else ''}{hours:02}:{minutes:02}:{whole:02}.{milliseconds:03}"


def _span(seconds: int) -> str:
    return " ".join(f"{count}{unit}" for count, unit in zip(_split(seconds), "dhms", strict=True) if count)


def _split(seconds: int) -> tuple[int, int, int, int]:
    return seconds // 86_400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60
