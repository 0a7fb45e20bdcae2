"""The beginning and end of an invocation."""

from __future__ import annotations

from durable_execution.local import names, pages, pauses, wire
from durable_execution.local.engine import Engine
from durable_execution.local.execution import Execution, Running
from durable_execution.local.records import ErrorObject, Event, Invocation, error_object
from durable_execution.local.refusals import conflict, invalid
from durable_execution.local.replies import Reply, read_reply
from durable_execution.protocol.transport import ServiceError

_LONGEST_BACK_OFF_SECONDS = 60


def begin(engine: Engine, execution: Execution, page_size: int, now: int) -> Invocation:
    if execution.status != "RUNNING":
        raise conflict(f"Cannot invoke an execution that is {execution.status}.")
    if execution.running is not None:
        _record_end(execution, now)
    execution.invocations += 1
    request_id = names.request_id(execution.arn, execution.invocations)
    pager = execution.next_token()
    execution.running = Running(request_id, now, pager)
    execution.wants_invocation, execution.retry_at = False, None
    execution.undelivered.clear()
    engine.review(execution)

    listing = pages.visible(execution.operations.values())
    event = {
        "DurableExecutionArn": execution.arn,
        "CheckpointToken": pager.token,
        "InitialExecutionState": pager.page(listing, 0, page_size, wire.for_event),
        "UpdatedOperationIds": [operation.id for operation in listing if operation.id in execution.updated],
    }
    return Invocation(execution.arn, execution.function, request_id, event)


def end_with_reply(engine: Engine, execution: Execution, returned: object, now: int) -> None:
    try:
        reply = read_reply(returned, execution.result_limit)
        _check_fits_state(reply, execution)
    except ServiceError as refusal:
        error = error_object(refusal.code, refusal.message)
        _record_end(execution, now, error)
        engine.close(execution, "FAILED", now, error=error)
        return
    _record_end(execution, now)
    if reply.status != "PENDING":
        engine.close(execution, reply.status, now, reply.result, reply.error)
        return
    execution.failed_invocations = 0
    execution.unsaved.update(execution.updated)
    execution.updated = dict(execution.undelivered)
    if execution.undelivered:
        execution.wants_invocation = True
    _go_idle(engine, execution, now)


def end_with_error(engine: Engine, execution: Execution, error: ErrorObject, most_failures: int, now: int) -> None:
    _record_end(execution, now, error)
    execution.failed_invocations += 1
    if execution.failed_invocations >= most_failures:
        engine.close(execution, "FAILED", now, error=error)
        return
    execution.retry_at = now + min(2 ** (execution.failed_invocations - 1), _LONGEST_BACK_OFF_SECONDS) * 1000
    engine.timers.add(execution.retry_at, execution)
    _go_idle(engine, execution, now)
    execution.operations_used += 1
    engine.enforce_quotas(execution, now)


def abandon(engine: Engine, execution: Execution, now: int) -> None:
    """Ends an invocation that died with the service. The function is not at fault, so no failure is counted."""
    _record_end(execution, now, error_object("Runtime.ExitError", "The server stopped during this invocation."))
    execution.wants_invocation = True
    _go_idle(engine, execution, now)


def _check_fits_state(reply: Reply, execution: Execution) -> None:
    assert execution.running is not None
    if execution.running.pages is None:
        if reply.status != "PENDING":
            raise invalid(f"Cannot return {reply.status} status after the checkpoint token was withheld.")
    elif reply.status == "PENDING" and not execution.pending and not execution.undelivered:
        raise invalid("Cannot return PENDING status with no pending operations.")


def _record_end(execution: Execution, now: int, error: ErrorObject | None = None) -> None:
    running, execution.running = execution.running, None
    assert running is not None
    details = {
        "StartTimestamp": running.started_at,
        "EndTimestamp": now,
        "RequestId": running.request_id,
        "Error": error,
    }
    execution.events.append(Event("InvocationCompleted", now, details=details))


def _go_idle(engine: Engine, execution: Execution, now: int) -> None:
    if execution.status == "PAUSING":
        pauses.take_effect(engine, execution, now)
    engine.review(execution)
