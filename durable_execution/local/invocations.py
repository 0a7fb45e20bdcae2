"""The beginning and end of an invocation."""

from collections.abc import Callable
from itertools import takewhile

from durable_execution.local import names, pages, pauses
from durable_execution.local.engine import Engine
from durable_execution.local.execution import Execution, Running
from durable_execution.local.records import ErrorObject, Event, Invocation, Json, Operation, error_object
from durable_execution.local.refusals import conflict, invalid
from durable_execution.local.replies import Reply, read_reply
from durable_execution.protocol.transport import ServiceError

# AWS was recorded waiting 1, 1, 2, 3 and 5 s. How it goes on is a guess.
_BACK_OFF_SECONDS = (1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 60)
_NOTHING_PENDING_SECONDS = (1, 2, 4)
_NOTHING_PENDING = error_object(
    "InvalidParameterValueException", "Cannot return PENDING status with no pending operations."
)


def begin(
    engine: Engine, execution: Execution, page_size: int, now: int, render: Callable[[Operation], Json]
) -> Invocation:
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
        "InitialExecutionState": pager.page(listing, 0, page_size, render),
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
    if reply.status == "PENDING" and _nothing_pending(execution):
        _end_with_nothing_pending(engine, execution, now)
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


def end_with_error(
    engine: Engine, execution: Execution, error: ErrorObject, most_failures: int | None, now: int
) -> None:
    _record_end(execution, now, error)
    execution.failed_invocations += 1
    if most_failures is not None and execution.failed_invocations >= most_failures:
        engine.close(execution, "FAILED", now, error=error)
    else:
        _retry(engine, execution, _BACK_OFF_SECONDS[: execution.failed_invocations][-1], now)


def _end_with_nothing_pending(engine: Engine, execution: Execution, now: int) -> None:
    """AWS's SDK replies so when a checkpoint's reply has just told it of the answer that it was to wait for."""
    earlier = len(list(takewhile(lambda error: error == _NOTHING_PENDING, execution.failures())))
    _record_end(execution, now, _NOTHING_PENDING)
    execution.failed_invocations += 1
    if earlier < len(_NOTHING_PENDING_SECONDS):
        _retry(engine, execution, _NOTHING_PENDING_SECONDS[earlier], now)
    else:
        engine.close(execution, "FAILED", now, error=_NOTHING_PENDING)


def _retry(engine: Engine, execution: Execution, seconds: int, now: int) -> None:
    execution.retry_at = now + seconds * 1000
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
    if execution.running.pages is None and reply.status != "PENDING":
        raise invalid(f"Cannot return {reply.status} status after the checkpoint token was withheld.")


def _nothing_pending(execution: Execution) -> bool:
    assert execution.running is not None
    return execution.running.pages is not None and not execution.pending and not execution.undelivered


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
