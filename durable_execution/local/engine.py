"""What follows from a change of state: timers, wake-ups, quotas, and a child's effect on its parent."""

from collections.abc import Callable
from dataclasses import replace

from durable_execution.local import transitions, values
from durable_execution.local.execution import Execution
from durable_execution.local.records import ChainedInvoke, ErrorObject, Event, Operation, error_object
from durable_execution.local.refusals import not_found
from durable_execution.local.timers import Timer, Timers
from durable_execution.protocol import limits
from durable_execution.protocol.records import STATUS_NAMES, TYPE_NAMES


class Engine:
    """Holds the executions. Its other members are indexes over them."""

    def __init__(self, timer_lag: Callable[[], float]) -> None:
        self._timer_lag = timer_lag
        self.executions: dict[str, Execution] = {}
        self.by_name: dict[tuple[str, str], Execution] = {}
        self.callbacks: dict[str, tuple[Execution, str]] = {}
        self.runnable: dict[str, None] = {}
        self.invokes: list[ChainedInvoke] = []
        self.changed: dict[str, Execution] = {}
        self.changes = 0
        self.timers = Timers(lambda execution, id: execution.operations[id].due_at if id else execution.retry_at)
        self.deadlines = Timers(lambda execution, _: execution.deadline)

    def find(self, arn: str) -> Execution:
        if arn not in self.executions:
            raise not_found(f"Durable execution not found: {arn}")
        return self.executions[arn]

    def add(self, execution: Execution) -> None:
        self.executions[execution.arn] = self.by_name[execution.unique_name] = execution
        self.deadlines.add(execution.deadline, execution)
        self.review(execution)

    def restore(self, execution: Execution) -> None:
        """Adds a saved execution, with its timers and callbacks, and the invokes that no execution is answering."""
        self.add(execution)
        if execution.retry_at is not None:
            self.timers.add(execution.retry_at, execution)
        for operation in execution.operations.values():
            self._index(execution, operation)
            unanswered = operation.type == "CHAINED_INVOKE" and operation.status == "STARTED"
            if unanswered and operation.id not in execution.children and not execution.closed:
                self.invokes.append(ChainedInvoke.of(execution.arn, operation))

    def delete(self, execution: Execution) -> None:
        del self.executions[execution.arn]
        if self.by_name.get(execution.unique_name) is execution:
            del self.by_name[execution.unique_name]
        for operation in execution.operations.values():
            if operation.callback_id is not None:
                del self.callbacks[operation.callback_id]
        execution.status = "DELETING"
        self.touch(execution)

    def touch(self, execution: Execution) -> None:
        self.changed[execution.arn] = execution
        self.changes += 1

    def review(self, execution: Execution) -> None:
        """Keeps `runnable` true after a change to an execution's status, invocation or wish for one."""
        self.touch(execution)
        if execution.runnable:
            self.runnable[execution.arn] = None
        else:
            self.runnable.pop(execution.arn, None)

    def store(self, execution: Execution, operation: Operation) -> None:
        before = execution.operations.get(operation.id)
        execution.store(operation)
        self.touch(execution)
        self._index(execution, operation, None if before is None else before.due_at)

    def _index(self, execution: Execution, operation: Operation, was_due_at: int | None = None) -> None:
        # A heartbeat may leave the due time as it was, and then the timer keeps the lag that it has.
        if operation.due_at is not None and operation.due_at != was_due_at:
            lag = 0 if operation.type == "STEP" else max(0, round(self._timer_lag() * 1000))
            self.timers.add(operation.due_at, execution, operation.id, lag=lag)
        if operation.callback_id is not None:
            self.callbacks[operation.callback_id] = (execution, operation.id)

    def finish(
        self,
        execution: Execution,
        operation: Operation,
        status: str,
        now: int,
        result: str | None = None,
        error: ErrorObject | None = None,
        *,
        ended_at: int | None = None,
    ) -> None:
        """Ends a wait, callback or invoke. A timer gives its scheduled time as `ended_at`."""
        self._end(execution, operation, status, now if ended_at is None else ended_at, result, error)
        self._announce(execution, operation.id)
        execution.bytes_used += limits.utf8_size(result or "") + (values.json_size(error) if error else 0)
        self.enforce_quotas(execution, now)

    def finish_invoke(
        self, invoke: ChainedInvoke, status: str, now: int, result: str | None, error: ErrorObject | None
    ) -> None:
        if (execution := self.executions.get(invoke.arn)) is None:  # deleted
            return
        operation = execution.operations[invoke.operation_id]
        if execution.closed or operation.status != "STARTED":
            return
        if status == "TIMED_OUT":
            error = error_object("ChainedInvoke.Timeout", f"{invoke.function} timed out.")
        elif (size := limits.utf8_size(result or "")) > limits.INVOKE_PAYLOAD_BYTES:
            message = f"{invoke.function} returned {size} bytes, over the limit of {limits.INVOKE_PAYLOAD_BYTES} bytes."
            status, result, error = "FAILED", None, error_object("Function.ResponseSizeTooLarge", message)
        self.finish(execution, operation, status, now, result, error)

    def close(
        self, execution: Execution, status: str, now: int, result: str | None = None, error: ErrorObject | None = None
    ) -> None:
        self._end(execution, execution.root, status, now, result, error)
        execution.status = status
        execution.running = execution.pause = None
        self.review(execution)
        if execution.parent is not None:
            self.finish_invoke(execution.parent, status, now, result, error)

    def enforce_quotas(self, execution: Execution, now: int) -> None:
        if execution.operations_used > limits.EXECUTION_OPERATIONS:
            quota = f"{limits.EXECUTION_OPERATIONS} operations"
        elif execution.bytes_used > limits.EXECUTION_BYTES:
            quota = f"{limits.EXECUTION_BYTES} bytes of stored data"
        else:
            return
        message = f"The execution passed its quota of {quota}. Spread the work over several executions."
        self.close(execution, "FAILED", now, error=error_object("ServiceQuotaExceededException", message))

    def next_timer(self, execution_timeouts: bool = True) -> Timer | None:
        timer = self.timers.first()
        deadline = self.deadlines.first() if execution_timeouts else None
        if deadline is not None and (timer is None or deadline.at <= timer.at):
            return deadline._replace(operation_id=deadline.execution.id)
        return timer

    def fire_due(self, now: int) -> None:
        if self.timers.any_by(now) or self.deadlines.any_by(now):
            while (timer := self.next_timer()) is not None and timer.at <= now:
                self._fire(timer, now)

    def _fire(self, timer: Timer, now: int) -> None:
        execution = timer.execution
        if timer.operation_id is None:  # the back-off after a failed invocation
            execution.retry_at = None
            execution.wants_invocation = True
            self.review(execution)
            return
        operation = execution.operations[timer.operation_id]
        match operation.type:
            case "STEP":
                execution.store(replace(operation, status="READY", due_at=None))
                self._announce(execution, operation.id)
            case "WAIT":
                self.finish(execution, operation, "SUCCEEDED", now, ended_at=timer.due)
            case "CALLBACK":
                if timer.due == transitions.callback_deadline(operation):
                    error = error_object("Callback.Timeout", "Callback timed out")
                else:
                    error = error_object("Callback.Heartbeat", "Callback timed out on heartbeat")
                self.finish(execution, operation, "TIMED_OUT", now, error=error, ended_at=timer.due)
            case "EXECUTION" if execution.awaits_retry:
                self.close(execution, "FAILED", timer.due, error=next(execution.failures()))
            case "EXECUTION":
                message = f"Execution timed out after {execution.timeout} seconds."
                self.close(execution, "TIMED_OUT", timer.due, error=error_object("Execution.Timeout", message))

    def _end(
        self,
        execution: Execution,
        operation: Operation,
        status: str,
        now: int,
        result: str | None,
        error: ErrorObject | None,
    ) -> None:
        ended = replace(operation, status=status, ended_at=now, due_at=None, result=result, error=error)
        execution.store(ended)
        execution.events.append(Event(TYPE_NAMES[ended.type] + STATUS_NAMES[status], now, ended))

    def _announce(self, execution: Execution, operation_id: str) -> None:
        execution.undelivered[operation_id] = execution.updated[operation_id] = None
        self.touch(execution)
        if execution.running is None:  # else a checkpoint may yet deliver it
            execution.wants_invocation = True
            self.review(execution)
