"""Derives the state of an execution's operations from its history."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from .history import Event, HistoryError

Wire = dict[str, Any]

_TYPES = {
    "Step": "STEP",
    "Wait": "WAIT",
    "Callback": "CALLBACK",
    "Context": "CONTEXT",
    "ChainedInvoke": "CHAINED_INVOKE",
}
_STATUSES = {
    "Started": "STARTED",
    "Succeeded": "SUCCEEDED",
    "Failed": "FAILED",
    "TimedOut": "TIMED_OUT",
    "Stopped": "STOPPED",
    "Cancelled": "CANCELLED",
}
_OPERATION_EVENT = re.compile(f"({'|'.join(_TYPES)})({'|'.join(_STATUSES)})")


def operations_in(events: Iterable[Event]) -> list[Wire]:
    """Every operation in start order, as GetDurableExecutionState would give it if nothing were pruned.

    The EXECUTION operation is first. History does not say when a retry falls due, so such a step stays PENDING.
    """
    operations: dict[str, Wire] = {}
    for event in events:
        details = event.get(f"{event['EventType']}Details") or {}
        if event["EventType"] == "ExecutionStarted":
            operations[""] = {
                "Id": event.get("Id", "execution"),
                "Type": "EXECUTION",
                "Status": "STARTED",
                "StartTimestamp": event["EventTimestamp"],
                "ExecutionDetails": {"InputPayload": details.get("Input", {}).get("Payload")},
            }
        elif match := _OPERATION_EVENT.fullmatch(event["EventType"]):
            if (operation := operations.get(event["Id"])) is None:
                operation = operations[event["Id"]] = _new_operation(event, _TYPES[match[1]], operations)
            _apply(operation, operation.setdefault(f"{match[1]}Details", {}), _STATUSES[match[2]], event, details)
    return list(operations.values())


def _new_operation(event: Event, kind: str, earlier: dict[str, Wire]) -> Wire:
    if "ParentId" in event and event["ParentId"] not in earlier and event["ParentId"] != earlier[""]["Id"]:
        raise HistoryError(f"Event {event['EventId']} belongs to a context that the history does not start.")
    identity: Wire = {key: event[key] for key in ("Id", "ParentId", "Name", "SubType") if key in event}
    return {**identity, "Type": kind, "StartTimestamp": event["EventTimestamp"]}


def _apply(operation: Wire, state: Wire, status: str, event: Event, details: Wire) -> None:
    operation["Status"] = status
    state.update({key: details[key] for key in ("CallbackId", "ScheduledEndTimestamp") if key in details})
    if status == "STARTED":
        return
    for key in ("Result", "Error", "NextAttemptTimestamp"):
        state.pop(key, None)
    state.update({key: details[key]["Payload"] for key in ("Result", "Error") if "Payload" in details.get(key, {})})
    if operation["Type"] == "STEP":
        retry = details.get("RetryDetails", {})
        state["Attempt"] = retry.get("CurrentAttempt") or state.get("Attempt", 0) + 1
        if delay := retry.get("NextAttemptDelaySeconds"):
            operation["Status"] = "PENDING"
            state["NextAttemptTimestamp"] = event["EventTimestamp"] + delay
            return
    operation["EndTimestamp"] = event["EventTimestamp"]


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
                named = parent if parent is not None and parent.get("SubType") == "WaitForCallback" else wire
                found.append((wire, named.get("Name")))
    return found
