"""Reads a history and its events: ours, boto3's, or the JSON of `aws lambda get-durable-execution-history`."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from ..protocol.continuations import NewerFormatError, read_envelope
from ..protocol.events import ENDINGS, Entry, Event
from ..protocol.limits import MB
from ..protocol.qualifiers import execution_name_of
from .json_faults import json_fault

HistorySource = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]

HISTORY_BYTES = 256 * MB
"""An execution stores at most 100 MB, which JSON escapes and the events' own fields make larger."""

_DEPTH = 8
_LATEST_SECONDS = 253_402_300_799
_TEXT_FIELDS = frozenset(
    "Id ParentId Name SubType CallbackId FunctionName ErrorType ErrorMessage ErrorData RequestId".split()  # noqa: SIM905
)
_NUMBER_FIELDS = frozenset({"Duration", "Timeout", "HeartbeatTimeout", "CurrentAttempt", "NextAttemptDelaySeconds"})
_SAVE_AGAIN = "Save it again with `aws lambda get-durable-execution-history` or `durable-execution show ARN --json`."


class HistoryError(ValueError):
    """What was given is not a whole history."""


def ending_of(events: Sequence[Event]) -> Event | None:
    return next((event for event in reversed(events) if event["EventType"] in ENDINGS), None)


def split_chain(events: Iterable[Event]) -> list[list[Event]]:
    """A chain's history is the histories of its executions, one after another. This gives each by itself."""
    executions: list[list[Event]] = []
    for event in events:
        if not executions or event["EventType"] == "ExecutionStarted":
            executions.append([])
        executions[-1].append(event)
    return executions


def read_history(source: HistorySource) -> list[Event]:
    """The events, oldest first, with timestamps in epoch seconds. `source` is a path, a reply, or a list of events.

    It may hold a chain, for `split_chain`.
    """
    if isinstance(source, str | os.PathLike):
        try:
            return _events(_load(source))
        except HistoryError as error:
            raise HistoryError(f"{os.fspath(source)[:200]}: {error}") from None
    return _events(source)


def _load(path: str | os.PathLike[str]) -> Any:
    try:
        with open(path, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > HISTORY_BYTES
            data = b"" if too_large else file.read(HISTORY_BYTES + 1)
    except OSError as error:
        raise HistoryError(f"The history cannot be read: {error.strerror}.") from None
    if too_large or len(data) > HISTORY_BYTES:
        raise HistoryError(f"The file is larger than {HISTORY_BYTES // MB} MB, so it is not one execution's history.")
    try:
        return json.loads(data)
    except RecursionError:
        raise HistoryError("The JSON is nested too deeply to be a history.") from None
    except ValueError as error:
        raise HistoryError(f"The history is cut short or is not JSON ({json_fault(error)}). {_SAVE_AGAIN}") from None


def _events(document: Any) -> list[Event]:
    if isinstance(document, Mapping):
        if document.get("NextMarker") or document.get("NextToken"):
            raise HistoryError("This is one page of a longer history. Save it without --max-items or --no-paginate.")
        document = document.get("Events")
    if not isinstance(document, Sequence) or isinstance(document, str | bytes) or not document:
        raise HistoryError(f'A history is a list of events, or an object with such a list as "Events". {_SAVE_AGAIN}')
    events = [_event(event, place) for place, event in enumerate(document, 1)]
    chain = split_chain(events)
    is_chain = all(_continues(earlier[0], later[0]) for earlier, later in pairwise(chain))
    return [event for part in (chain if is_chain else [events]) for event in _one_execution(part)]


def _continues(earlier: Event, later: Event) -> bool:
    try:
        envelope = read_envelope(Entry(later).payload("Input"), later.get("Name", ""))
    except NewerFormatError as error:
        raise HistoryError(str(error)) from None
    except (ValueError, LookupError, TypeError):
        raise HistoryError(f"The input of the execution {later['Name']} is damaged. {_SAVE_AGAIN}") from None
    return envelope is not None and execution_name_of(envelope.previous_arn) == earlier.get("Name")


def _one_execution(events: list[Event]) -> list[Event]:
    events.sort(key=lambda event: event["EventId"])
    for expected, event in enumerate(events, 1):
        if event["EventId"] != expected:
            fault = f"Event {expected} is missing" if event["EventId"] > expected else f"Event {expected - 1} repeats"
            raise HistoryError(f"{fault}, so this is not one whole history. {_SAVE_AGAIN}")
    if events[0]["EventType"] != "ExecutionStarted":
        raise HistoryError(f"The first event is not ExecutionStarted. {_SAVE_AGAIN}")
    _check_identities(events)
    return events


def _check_identities(events: list[Event]) -> None:
    own_id = events[0].get("Id", "execution")
    kinds: dict[str, str] = {}
    for event in events[1:]:
        if event["EventType"] == "ExecutionStarted":
            raise HistoryError(f"Event {event['EventId']} starts a second execution. {_SAVE_AGAIN}")
        if kind := Entry(event).operation_type:
            if event["Id"] == own_id:
                raise HistoryError(f"An operation has the execution's own Id. {_SAVE_AGAIN}")
            if kinds.setdefault(event["Id"], kind) != kind:
                raise HistoryError(f"Event {event['EventId']} has the Id of another type of operation. {_SAVE_AGAIN}")


def _event(given: Any, place: int) -> Event:
    try:
        if not isinstance(given, Mapping):
            raise ValueError("it is not an object")
        event: Event = _member("", given, _DEPTH)
        for key, kind in (("EventType", str), ("EventId", int), ("EventTimestamp", float)):
            if type(event.get(key)) is not kind:
                raise ValueError(f"it has no valid {key}")
        if Entry(event).operation_type and not event.get("Id"):
            raise ValueError("it has no Id")
    except (ValueError, OverflowError) as error:
        raise HistoryError(f"Entry {place} is not a history event: {error}.") from None
    return event


def _member(key: str, value: Any, depth: int) -> Any:
    if key.endswith("Timestamp"):
        return _seconds(key, value)
    expected: type | tuple[type, ...] = object
    if key in _TEXT_FIELDS:
        expected = str
    elif key in _NUMBER_FIELDS:
        expected = int
    elif key.endswith("Details") or key in ("Input", "Result", "Error"):
        expected = Mapping
    elif key == "StackTrace":
        expected = list
    if not isinstance(value, expected) or not depth:
        raise ValueError(f"its {key[:40]} has the wrong form")
    if expected is int and isinstance(value, int) and not 0 <= value <= _LATEST_SECONDS:
        raise ValueError(f"its {key} is negative or too large")
    if not isinstance(value, Mapping):
        return value
    if not isinstance(value.get("Payload"), (Mapping if key == "Error" else str) | None):
        raise ValueError(f"the Payload of its {key[:40]} has the wrong form")
    return {name: _member(str(name), member, depth - 1) for name, member in value.items() if member is not None}


def _seconds(key: str, value: Any) -> float:
    # Version 1 of the AWS CLI prints epoch seconds, and version 2 prints ISO 8601.
    if isinstance(value, str):
        with contextlib.suppress(ValueError):  # refused below
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if type(value) not in (int, float) or not 0 <= value <= _LATEST_SECONDS:
        raise ValueError(f"its {key[:40]} is neither epoch seconds nor an ISO 8601 time")
    return round(float(value), 3)
