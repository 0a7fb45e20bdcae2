"""Derives the state of an execution's operations from its history."""

from collections.abc import Iterable
from typing import Any

from ..protocol.events import Entry, Event
from ..protocol.kinds import WAIT_FOR_CALLBACK
from ..protocol.records import DETAILS, STATUS_NAMES
from .history import HistoryError

Wire = dict[str, Any]

_STATUSES = {name: status for status, name in STATUS_NAMES.items()}


def operations_in(events: Iterable[Event]) -> list[Wire]:
    """Every operation in start order, as GetDurableExecutionState would give it if nothing were pruned.

    The EXECUTION operation is first. History does not say when a retry falls due, so such a step stays PENDING.
    """
    operations: dict[str, Wire] = {}
    for event in events:
        entry = Entry(event)
        if entry.type == "ExecutionStarted":
            operations[""] = {
                "Id": event.get("Id", "execution"),
                "Type": "EXECUTION",
                "Status": "STARTED",
                "StartTimestamp": entry.at,
                "ExecutionDetails": {"InputPayload": entry.payload("Input")},
            }
        elif entry.operation_type and entry.verb in _STATUSES:
            if (operation := operations.get(event["Id"])) is None:
                operation = operations[event["Id"]] = _new_operation(event, entry.operation_type, operations)
            _apply(operation, operation.setdefault(DETAILS[entry.operation_type], {}), entry)
    return list(operations.values())


def _new_operation(event: Event, kind: str, earlier: dict[str, Wire]) -> Wire:
    if "ParentId" in event and event["ParentId"] not in earlier and event["ParentId"] != earlier[""]["Id"]:
        raise HistoryError(f"Event {event['EventId']} belongs to a context that the history does not start.")
    identity: Wire = {key: event[key] for key in ("Id", "ParentId", "Name", "SubType") if key in event}
    return {**identity, "Type": kind, "StartTimestamp": event["EventTimestamp"]}


def _apply(operation: Wire, state: Wire, entry: Entry) -> None:
    operation["Status"] = _STATUSES[entry.verb]
    state.update({key: entry.details[key] for key in ("CallbackId", "ScheduledEndTimestamp") if key in entry.details})
    if entry.verb == "Started":
        return
    for key in ("Result", "Error", "NextAttemptTimestamp"):
        state.pop(key, None)
    state.update({key: payload for key in ("Result", "Error") if (payload := entry.payload(key)) is not None})
    if operation["Type"] == "STEP":
        state["Attempt"] = entry.attempt or state.get("Attempt", 0) + 1
        if entry.retry_delay:
            operation["Status"] = "PENDING"
            state["NextAttemptTimestamp"] = entry.at + entry.retry_delay
            return
    operation["EndTimestamp"] = entry.at


def unanswered(operations: Iterable[Wire]) -> list[tuple[Wire, str | None]]:
    """The open callbacks and invokes outside finished contexts, each with the name that the workflow gave it."""
    by_id = {wire["Id"]: wire for wire in operations}
    found = []
    for wire in by_id.values():
        if wire["Type"] in ("CALLBACK", "CHAINED_INVOKE") and wire["Status"] == "STARTED":
            parent = ancestor = by_id.get(wire.get("ParentId"))
            while ancestor is not None and ancestor["Status"] == "STARTED":
                ancestor = by_id.get(ancestor.get("ParentId"))
            if ancestor is None:
                named = parent if parent is not None and parent.get("SubType") == WAIT_FOR_CALLBACK else wire
                found.append((wire, named.get("Name")))
    return found
