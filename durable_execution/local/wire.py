"""Operations as wire JSON. Every call builds new objects, except through `remembering`."""

from collections.abc import Callable

from durable_execution.local.records import Json, Operation, copy_error
from durable_execution.protocol.limits import EXECUTION_OPERATIONS
from durable_execution.protocol.records import DETAILS


def seconds(milliseconds: int) -> float:
    return milliseconds / 1000


def present(**members: object) -> Json:
    return {key: value for key, value in members.items() if value is not None}


def for_api(operation: Operation) -> Json:
    return _render(operation, seconds)


def for_inspection(operation: Operation) -> Json:
    """Also has the error of a step that awaits its retry, which AWS gives only in history."""
    wire = for_api(operation)
    if operation.type == "STEP" and operation.error is not None:
        wire["StepDetails"]["Error"] = copy_error(operation.error)
    return wire


def for_event(operation: Operation) -> Json:
    return _render(operation, int)


def remembering(render: Callable[[Operation], Json]) -> Callable[[Operation], Json]:
    """For a reader that changes nothing, and is given the same operations in invocation after invocation."""
    known: dict[int, tuple[Operation, Json]] = {}

    def recall(operation: Operation) -> Json:
        if (entry := known.get(id(operation))) is None:
            if len(known) > EXECUTION_OPERATIONS:
                known.clear()
            entry = known[id(operation)] = operation, render(operation)
        return entry[1]

    return recall


def identity(operation: Operation) -> Json:
    wire = {"Id": operation.id}
    if operation.parent_id is not None:
        wire["ParentId"] = operation.parent_id
    if operation.name is not None:
        wire["Name"] = operation.name
    if operation.sub_type is not None:
        wire["SubType"] = operation.sub_type
    return wire


def _render(operation: Operation, timestamp: Callable[[int], float]) -> Json:
    wire = identity(operation)
    wire["Type"] = operation.type
    wire["Status"] = operation.status
    wire["StartTimestamp"] = timestamp(operation.started_at)
    if operation.ended_at is not None:
        wire["EndTimestamp"] = timestamp(operation.ended_at)
    details: Json = {}
    wire[DETAILS[operation.type]] = details
    match operation.type:
        case "STEP":
            details["Attempt"] = operation.attempt
            if operation.due_at is not None:
                details["NextAttemptTimestamp"] = timestamp(operation.due_at)
        case "CONTEXT" if "ReplayChildren" in operation.options:
            details["ReplayChildren"] = operation.options["ReplayChildren"]
        case "CALLBACK":
            details["CallbackId"] = operation.callback_id
        case "WAIT":
            details["ScheduledEndTimestamp"] = timestamp(operation.started_at + operation.options["WaitSeconds"] * 1000)
            return wire
        case "EXECUTION":
            if operation.input is not None:
                details["InputPayload"] = operation.input
            return wire
    if operation.result is not None:
        details["Result"] = operation.result
    if operation.error is not None and operation.status not in ("PENDING", "READY"):
        details["Error"] = copy_error(operation.error)
    return wire
