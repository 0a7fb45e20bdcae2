"""An execution as GetDurableExecution and GetDurableExecutionHistory report it."""

from durable_execution.local import names
from durable_execution.local.execution import Execution
from durable_execution.local.records import ErrorObject, Event, Json, Operation, copy_error
from durable_execution.local.wire import identity, present, seconds
from durable_execution.protocol.qualifiers import version_of


def summary(execution: Execution) -> Json:
    root = execution.root
    return present(
        DurableExecutionArn=execution.arn,
        DurableExecutionName=execution.name,
        FunctionArn=execution.arn.partition("/")[0],
        Status=execution.status,
        StartTimestamp=seconds(root.started_at),
        EndTimestamp=None if root.ended_at is None else seconds(root.ended_at),
    )


def describe(execution: Execution, with_data: bool = True) -> Json:
    root, pause = execution.root, execution.pause
    data = {
        "InputPayload": root.input,
        "Result": root.result,
        "Error": None if root.error is None else copy_error(root.error),
    }
    return present(
        **summary(execution),
        Version=version_of(execution.arn),
        ExpectedExecutionTimeoutTimestamp=None if execution.closed else seconds(execution.deadline),
        DurableConfig={"ExecutionTimeout": execution.timeout, "RetentionPeriodInDays": execution.retention_days},
        TraceHeader=execution.trace_header and {"XAmznTraceId": execution.trace_header},
        ExecutionDataIncluded=with_data,
        **(data if with_data else {}),
        PauseDetails=pause
        and present(
            PauseRequestTimestamp=seconds(pause.requested_at),
            Reason=pause.reason,
            ExecutionTimeoutPaused=pause.stops_timeout,
        ),
    )


def events(execution: Execution) -> list[Json]:
    return [_render(event, number, execution) for number, event in enumerate(execution.events, 1)]


def event_numbered(execution: Execution, number: int, with_data: bool) -> Json:
    wire = _render(execution.events[number - 1], number, execution)
    if not with_data:
        details = wire[f"{wire['EventType']}Details"]
        for key in ("Input", "Result", "Error", "Reason"):
            if "Payload" in details.get(key, ()):
                details[key] = {"Truncated": True}
    return wire


def _render(event: Event, number: int, execution: Execution) -> Json:
    wire = {"EventType": event.type, "EventId": number, "EventTimestamp": seconds(event.at)}
    if event.operation is None:
        return {**wire, f"{event.type}Details": _lifecycle_details(event)}
    details = _operation_details(event.type, event.operation, execution)
    return {**wire, **identity(event.operation), f"{event.type}Details": details}


def _operation_details(event_type: str, operation: Operation, execution: Execution) -> Json:
    options = operation.options
    match event_type:
        case "ExecutionStarted":
            return {"Input": _wrap(operation.input), "ExecutionTimeout": execution.timeout}
        case "StepStarted" | "ContextStarted":
            return {}
        case "WaitStarted":
            end = operation.started_at + options["WaitSeconds"] * 1000
            return {"Duration": options["WaitSeconds"], "ScheduledEndTimestamp": seconds(end)}
        case "WaitSucceeded":
            return {"Duration": options["WaitSeconds"]}
        case "WaitCancelled" if operation.error is None:
            return {}
        case "CallbackStarted":
            return present(
                CallbackId=operation.callback_id,
                Timeout=options.get("TimeoutSeconds") or None,
                HeartbeatTimeout=options.get("HeartbeatTimeoutSeconds") or None,
            )
        case "ChainedInvokeStarted":
            child = execution.children.get(operation.id)
            return present(
                FunctionName=options["FunctionName"],
                TenantId=options.get("TenantId"),
                Input=_wrap(operation.input),
                ExecutedVersion=version_of(child or names.function_arn(options["FunctionName"], "FunctionName")),
                DurableExecutionArn=child,
            )
    details = {"Result": _wrap(operation.result)} if "Succeeded" in event_type else {"Error": _wrap(operation.error)}
    if operation.type == "STEP":
        delay = options["NextAttemptDelaySeconds"] if operation.status == "PENDING" else None
        details["RetryDetails"] = present(CurrentAttempt=operation.attempt, NextAttemptDelaySeconds=delay)
    return details


def _lifecycle_details(event: Event) -> Json:
    details: Json = {}
    for key, value in (event.details or {}).items():
        if key.endswith("Timestamp"):
            details[key] = seconds(value)
        elif value is not None:
            details[key] = _wrap(value) if key in ("Error", "Reason") else value
    return details


def _wrap(data: str | ErrorObject | None) -> Json:
    return present(Payload=copy_error(data) if isinstance(data, dict) else data, Truncated=False)
