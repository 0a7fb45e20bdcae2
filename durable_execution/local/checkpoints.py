"""Storing a checkpoint, and choosing what its reply reports."""

from collections.abc import Callable

from durable_execution.local import batches, pauses, transitions, wire
from durable_execution.local.engine import Engine
from durable_execution.local.execution import Execution
from durable_execution.local.records import ChainedInvoke, Json, Operation, Update, error_object


def commit(
    engine: Engine, execution: Execution, updates: list[Update], function_exists: Callable[[str], bool], now: int
) -> None:
    """Stores all of `updates` or, raising, none. May close or pause the execution."""
    events = batches.plan(updates, execution.operations, execution.open_contexts, execution.arn, now)
    unresolved = [
        update.id
        for update in updates
        if update.type == "CHAINED_INVOKE" and not function_exists(update.options["FunctionName"])
    ]
    engine.touch(execution)
    execution.events += events
    for index, event in enumerate(events):
        update, operation = updates[index], event.operation
        assert operation is not None
        execution.operations_used += update.action == "RETRY" or update.id not in execution.operations
        execution.bytes_used += update.size
        execution.failed_invocations = 0
        engine.store(execution, operation)
        if update.type == "CHAINED_INVOKE" and update.id not in unresolved:
            engine.invokes.append(ChainedInvoke.of(execution.arn, operation))
    engine.enforce_quotas(execution, now)

    for operation_id in unresolved:
        if not execution.closed:
            invoke = execution.operations[operation_id]
            error = error_object("ResourceNotFoundException", f"Function not found: {invoke.options['FunctionName']}")
            engine.finish(execution, invoke, "FAILED", now, error=error)

    if updates and (last := updates[-1]).type == "EXECUTION" and not execution.closed:
        engine.close(execution, transitions.RULES[last.type, last.action].after, now, last.payload, last.error)
    elif execution.status == "PAUSING":
        assert execution.running is not None
        execution.running.pages = execution.running.receipt = None
        execution.wants_invocation = True
        pauses.take_effect(engine, execution, now)


def deliver(execution: Execution, updates: list[Update], hold_back: Callable[[Json], bool] | None) -> list[Operation]:
    """The service's undelivered changes and the batch's own, each once. They count as delivered from now on."""
    own = {update.id: execution.operations[update.id] for update in updates}
    changes = []
    if execution.undelivered:
        held: dict[str, None] = {}
        for operation_id in execution.undelivered:
            if operation_id not in own:
                operation = execution.operations[operation_id]
                if hold_back is not None and hold_back(wire.for_api(operation)):
                    held[operation_id] = None
                else:
                    changes.append(operation)
        execution.undelivered = held
    changes.extend(own.values())
    return changes
