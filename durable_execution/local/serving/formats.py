"""The JSON in the database's rows, which docs/local-service.md describes.

Old databases must stay readable: keep these names when the records change, and give a new member a default.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from durable_execution.local.execution import Execution, Pause, Running
from durable_execution.local.records import ChainedInvoke, Event, Json, Operation

_EXECUTION = (
    *("arn", "id", "name", "function", "timeout", "deadline", "result_limit", "tenant_id", "retention_days", "status"),
    *("wants_invocation", "retry_at", "invocations", "failed_invocations", "tokens_issued"),
    *("operations_used", "bytes_used"),
)
_OPERATION = (
    *("id", "type", "status", "parent_id", "name", "sub_type", "started_at", "options"),
    *("ended_at", "due_at", "attempt", "input", "result", "error", "callback_id"),
)
_PARENT = ("arn", "operation_id", "function", "tenant_id")
_PAUSE = ("requested_at", "reason", "stops_timeout", "time_left")
_RUNNING = ("request_id", "started_at")
_QUEUED = ("request_id", "function", "payload", "tenant_id", "attempts", "due_at")

_encode = json.JSONEncoder(separators=(",", ":")).encode


class Queued(NamedTuple):
    """An asynchronous Invoke of a plain function that has yet to succeed."""

    request_id: str
    function: str
    payload: str | None
    tenant_id: str | None
    attempts: int = 0
    due_at: int = 0


def dump_execution(execution: Execution) -> str:
    """Holds nothing that grows, as every checkpoint writes it."""
    parts = {
        "parent": _members(execution.parent, _PARENT),
        "pause": _members(execution.pause, _PAUSE),
        "running": _members(execution.running, _RUNNING),
    }
    if execution.trace_header is not None:
        parts["trace_header"] = execution.trace_header
    return _encode({**_members(execution, _EXECUTION), **parts})


def dump_operation(execution: Execution, operation_id: str) -> str:
    extras = {"child": execution.children.get(operation_id), "updated": operation_id in execution.updated}
    return _encode({**_members(execution.operations[operation_id], _OPERATION), **extras})


def dump_event(event: Event) -> str:
    operation = _members(event.operation, _OPERATION)
    return _encode({"type": event.type, "at": event.at, "operation": operation, "details": event.details})


def dump_queued(queued: Queued) -> str:
    return _encode(_members(queued, _QUEUED))


def load_execution(text: str, operations: Iterable[str], events: Iterable[str]) -> Execution:
    row = json.loads(text)
    execution = Execution(**_pick(row, _EXECUTION), parent=None, trace_header=row.get("trace_header"))
    for item in map(json.loads, operations):
        execution.store(Operation(**_pick(item, _OPERATION)))
        if item["child"]:
            execution.children[item["id"]] = item["child"]
        if item["updated"]:
            execution.updated[item["id"]] = None
    execution.unsaved.clear()
    for item in map(json.loads, events):
        operation = item["operation"] and Operation(**_pick(item["operation"], _OPERATION))
        execution.events.append(Event(item["type"], item["at"], operation, item["details"]))
    payload = execution.root.input
    execution.parent = row["parent"] and ChainedInvoke(**_pick(row["parent"], _PARENT), payload=payload)
    execution.pause = row["pause"] and Pause(**_pick(row["pause"], _PAUSE))
    execution.running = row["running"] and Running(**_pick(row["running"], _RUNNING), pages=None)
    return execution


def load_queued(text: str) -> Queued:
    return Queued(**_pick(json.loads(text), _QUEUED))


def _members(record: object, names: tuple[str, ...]) -> Any:
    return None if record is None else {name: getattr(record, name) for name in names}


def _pick(row: Json, names: tuple[str, ...]) -> Json:
    return {name: row[name] for name in names}
