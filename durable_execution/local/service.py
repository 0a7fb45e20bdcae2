"""The local service's API."""

import math
import uuid
from collections.abc import Callable, Iterable

from durable_execution.local import checkpoints, history, invocations, names, pages, pauses, transitions, values, wire
from durable_execution.local.engine import Engine
from durable_execution.local.execution import RETENTION_DAYS, Execution, Pause, Receipt
from durable_execution.local.records import ChainedInvoke, ErrorObject, Event, Invocation, Json, Operation
from durable_execution.local.refusals import (
    already_started,
    callback_closed,
    conflict,
    invalid,
    stale_token,
    too_large,
)
from durable_execution.local.updates import BatchLimits, check_request_size, read_updates
from durable_execution.protocol import limits

__all__ = ["ChainedInvoke", "ErrorObject", "Invocation", "LocalService"]

_REQUEST_MEMBERS = frozenset({"CheckpointToken", "Updates", "ClientToken"})
_REPLAY_MILLISECONDS = 15 * 60 * 1000
_DAY_MILLISECONDS = 86_400_000


class LocalService:
    """Lambda's durable service as a state machine. The caller runs handlers, moves time and makes one call at a time.

    `clock` gives epoch seconds. A refused call raises `ServiceError`. Wire JSON is copied both ways.
    """

    def __init__(
        self,
        clock: Callable[[], float],
        *,
        page_size: int = limits.PAGE_ITEMS,
        max_failed_invocations: int | None = None,
    ) -> None:
        self.page_size = page_size
        self._for_event: Callable[[Operation], Json] = wire.for_event
        self._for_state: Callable[[Operation], Json] = wire.for_api
        self.first_page_size: int | None = None
        """How many operations an invocation's event holds. None means `page_size`."""
        self.max_failed_invocations = max_failed_invocations
        """Failed invocations in a row that fail an execution before its timeout does. AWS has no such limit."""
        self.batch_limits = BatchLimits()
        self.function_exists: Callable[[str], bool] = lambda function: True
        """Asked of each invoke's FunctionName, as written."""
        self.hold_back: Callable[[Json], bool] | None = None
        """Asked of each change that the service made, as a checkpoint is answered. True leaves it for later."""
        self.timer_lag: Callable[[], float] = lambda: 0
        """Asked as each wait or callback timeout is set: how many seconds after its due time it is reported."""
        self._clock = clock
        self._engine = Engine(lambda: self.timer_lag())

    # Running executions

    def start_execution(
        self,
        function: str,
        payload: str | None,
        *,
        name: str | None = None,
        timeout: int = limits.DELAY_SECONDS,
        synchronous: bool = True,
        execution_id: str | None = None,
        parent: ChainedInvoke | None = None,
        tenant_id: str | None = None,
        retention_days: int = RETENTION_DAYS,
        trace_header: str | None = None,
    ) -> str:
        """Returns the ARN of a new execution, or of the function's execution that has this name.

        Only a synchronous start is refused if that one had another payload.
        """
        now = self._now()
        function_arn = names.function_arn(function, "The function")
        execution_id = str(uuid.uuid4()) if execution_id is None else values.identifier(execution_id, "The id")
        name = execution_id if name is None else values.identifier(name, "The execution's name")
        values.duration(timeout, "ExecutionTimeout")
        limit = limits.REPLY_BYTES if synchronous and parent is None else limits.ASYNC_PAYLOAD_BYTES
        if isinstance(payload, str) and limits.utf8_size(payload) > limit:
            raise too_large(f"The input is {limits.utf8_size(payload)} bytes, over the limit of {limit} bytes.")
        size = values.payload_size(payload, "The input", limit)

        arn = f"{function_arn}/durable-execution/{name}/{execution_id}"
        unique_name = names.split_function(function, "The function")[0], name
        if (earlier := self._engine.by_name.get(unique_name)) is not None:
            ended_at = earlier.root.ended_at
            kept = ended_at is None or now < ended_at + earlier.retention_days * _DAY_MILLISECONDS
            if kept or arn in self._engine.executions:
                if synchronous and earlier.root.input != payload:
                    raise already_started(f"An execution named {name} was started with another payload.")
                return earlier.arn

        execution = Execution(
            arn, execution_id, name, function, timeout, now + timeout * 1000, limit, parent, tenant_id, retention_days
        )
        execution.bytes_used = size
        execution.trace_header = trace_header if parent is None else self.trace_header_for(parent)
        root = Operation(execution_id, "EXECUTION", "STARTED", None, name, None, now, {}, input=payload)
        execution.store(root)
        execution.events.append(Event("ExecutionStarted", now, root))
        if parent is not None:
            caller = self._engine.find(parent.arn)
            caller.children[parent.operation_id] = arn
            caller.unsaved[parent.operation_id] = None
            self._engine.touch(caller)
        self._engine.add(execution)
        return arn

    def runnable(self) -> list[str]:
        """The executions that are due an invocation and have none running, longest waiting first."""
        return list(self._engine.runnable)

    def share_operations(self) -> None:
        """From now on, invocations are given the same objects for an unchanged operation, and must not change them."""
        self._for_event, self._for_state = wire.remembering(wire.for_event), wire.remembering(wire.for_api)

    def begin_invocation(self, arn: str) -> Invocation:
        """Works on any RUNNING execution, due or not. An invocation that is still running is superseded."""
        page_size = self.page_size if self.first_page_size is None else self.first_page_size
        return invocations.begin(self._engine, self._engine.find(arn), page_size, self._now(), self._for_event)

    def end_invocation(self, invocation: Invocation, *, reply: object = None, error: ErrorObject | None = None) -> None:
        """Reports what the handler returned or, as `error`, that it raised, crashed or timed out."""
        now = self._now()
        if (execution := self._engine.executions.get(invocation.arn)) is None:  # stopped, then deleted
            return
        if execution.deadline <= now:
            self._engine.fire_due(now)
        if execution.running is None or execution.running.request_id != invocation.request_id:
            return
        if error is None:
            invocations.end_with_reply(self._engine, execution, reply, now)
        else:
            invocations.end_with_error(
                self._engine, execution, values.cut_error(error), self.max_failed_invocations, now
            )

    # Calls from a handler

    def checkpoint(self, arn: str, request: Json, *, request_bytes: int | None = None) -> Json:
        """CheckpointDurableExecution. `request_bytes` is the body's size; by default, that of its shortest JSON."""
        now = self._catch_up()
        values.structure(request, "The request", _REQUEST_MEMBERS)
        execution = self._engine.executions.get(arn)
        if execution is None or (running := execution.running) is None or running.pages is None:
            raise stale_token()
        token, client_token, receipt = request.get("CheckpointToken"), request.get("ClientToken"), running.receipt

        if receipt is not None and receipt.client_token == client_token and now - receipt.at < _REPLAY_MILLISECONDS:
            updates = read_updates(request.get("Updates"), execution.result_limit, self.batch_limits)
            if (token, updates) != (receipt.checkpoint_token, receipt.updates):
                raise invalid("This ClientToken was used for a checkpoint with another CheckpointToken or Updates.")
            return self._checkpoint_reply(running.pages, receipt.changes)

        if token != running.pages.token:
            raise stale_token()
        if client_token is not None:
            values.client_token(client_token, "ClientToken")
        updates = read_updates(request.get("Updates"), execution.result_limit, self.batch_limits)
        check_request_size(request, updates, request_bytes, self.batch_limits)

        checkpoints.commit(self._engine, execution, updates, self.function_exists, now)
        if execution.status != "RUNNING":
            return {"NewExecutionState": {"Operations": []}}
        changes = checkpoints.deliver(execution, updates, self.hold_back)
        running.receipt = None if client_token is None else Receipt(client_token, token, updates, now, changes)
        running.pages = execution.next_token()
        return self._checkpoint_reply(running.pages, changes)

    def get_state(self, arn: str, token: str, marker: str | None, max_items: int | None = None) -> Json:
        """GetDurableExecutionState. With no marker it lists the present state from the start."""
        execution = self._engine.executions.get(arn)
        pager = execution.running.pages if execution and execution.running else None
        if execution is None or pager is None or token != pager.token:
            raise stale_token()
        count = self.page_size
        if max_items is not None:
            count = min(count, pages.items_asked(max_items))
        listing, start = pager.find(marker) if marker else (pages.visible(execution.operations.values()), 0)
        return pager.page(listing, start, count, self._for_state)

    # Time

    def next_due(self, execution_timeouts: bool = True) -> float | None:
        """When `fire_due` next has something to do, in epoch seconds."""
        timer = self._engine.next_timer(execution_timeouts)
        return None if timer is None else wire.seconds(timer.at)

    def fire_due(self) -> None:
        """Ends the waits, retry delays, back-offs and timeouts that are due, earliest first."""
        self._catch_up()

    # Callbacks and invokes

    def succeed_callback(self, callback_id: str, result: str | None = None) -> None:
        values.payload_size(result, "The callback's result", limits.PAYLOAD_BYTES)
        now = self._catch_up()
        self._engine.finish(*self._open_callback(callback_id, now), "SUCCEEDED", now, result=result)

    def fail_callback(self, callback_id: str, error: ErrorObject | None = None) -> None:
        error = values.error(error, "The callback's error")
        now = self._catch_up()
        self._engine.finish(*self._open_callback(callback_id, now), "FAILED", now, error=error)

    def heartbeat_callback(self, callback_id: str) -> None:
        now = self._catch_up()
        execution, callback = self._open_callback(callback_id, now)
        self._engine.store(execution, transitions.heard_from(callback, now))

    def take_invokes(self) -> list[ChainedInvoke]:
        """The invokes started since the last call. Give each to `start_execution` or `finish_invoke`."""
        invokes, self._engine.invokes = self._engine.invokes, []
        return invokes

    def trace_header_for(self, invoke: ChainedInvoke) -> str | None:
        """An invoke that has none of its own passes on its execution's."""
        caller = self._engine.executions.get(invoke.arn)
        return invoke.trace_header or (None if caller is None else caller.trace_header)

    def finish_invoke(
        self,
        invoke: ChainedInvoke,
        *,
        status: str = "SUCCEEDED",
        result: str | None = None,
        error: ErrorObject | None = None,
    ) -> None:
        """Reports how a plain target ended. Ignored if the invoke or its execution has already closed."""
        if status not in ("SUCCEEDED", "FAILED", "TIMED_OUT", "STOPPED"):
            raise invalid(f"An invoke ends SUCCEEDED, FAILED, TIMED_OUT or STOPPED, not {status!r}.")
        if (error if status == "SUCCEEDED" else result) is not None:
            raise invalid("Only an invoke that SUCCEEDED has a result, and only the others have an error.")
        self._engine.finish_invoke(invoke, status, self._catch_up(), result, error and values.cut_error(error))

    # Control from outside

    def stop(self, arn: str, error: ErrorObject | None = None) -> Json:
        """StopDurableExecution. A closed execution stays as it is, and gives the time at which it closed."""
        error = values.error(error, "The error")
        now = self._catch_up()
        execution = self._engine.find(arn)
        if (ended_at := execution.root.ended_at) is None:
            self._engine.close(execution, "STOPPED", now, error=error)
        return {"StopTimestamp": wire.seconds(now if ended_at is None else ended_at)}

    def pause(self, arn: str, reason: str | None = None, *, pause_timeout: bool = True) -> None:
        """PauseDurableExecution. `pause_timeout` stops the clock of the execution's timeout too."""
        if reason is not None:
            values.reason(reason, "Reason")
        now = self._catch_up()
        pauses.request(self._engine, self._engine.find(arn), Pause(now, reason, pause_timeout))

    def resume(self, arn: str, reason: str | None = None) -> None:
        """ResumeDurableExecution."""
        if reason is not None:
            values.reason(reason, "Reason")
        now = self._catch_up()
        pauses.resume(self._engine, self._engine.find(arn), reason, now)

    def delete(self, arn: str) -> Json:
        """DeleteDurableExecution. It takes effect at once, and frees the name."""
        now = self._catch_up()
        execution = self._engine.find(arn)
        if not execution.closed:
            raise conflict(f"Cannot delete an execution that is {execution.status}. Stop it first.")
        self._engine.delete(execution)
        return {"DeletionRequestTimestamp": wire.seconds(now)}

    # For a server. These share the service's own records, which the caller must not change.

    def execution(self, arn: str) -> Execution:
        return self._engine.find(arn)

    def execution_of_callback(self, callback_id: str) -> Execution:
        return self._engine.callbacks[callback_id][0]

    def executions(self) -> Iterable[Execution]:
        return self._engine.executions.values()

    def take_changed(self) -> list[Execution]:
        """The executions that changed since the last call. A deleted one is DELETING."""
        changed, self._engine.changed = self._engine.changed, {}
        return list(changed.values())

    def restore(self, execution: Execution) -> None:
        """Takes over an execution that an earlier service saved, oldest first."""
        self._engine.restore(execution)
        if execution.running is not None:
            invocations.abandon(self._engine, execution, self._now())
        elif execution.closed:
            del self._engine.changed[execution.arn]

    # Inspection, which changes nothing

    def describe(self, arn: str) -> Json:
        """GetDurableExecution's reply, with data."""
        return history.describe(self._engine.find(arn))

    @property
    def changes(self) -> int:
        """Grows whenever any execution changes."""
        return self._engine.changes

    def status(self, arn: str) -> str:
        return self._engine.find(arn).status

    def history(self, arn: str) -> list[Json]:
        """All of GetDurableExecutionHistory's events, with data."""
        return history.events(self._engine.find(arn))

    def operations(self, arn: str) -> list[Json]:
        """Every operation in start order, unpruned. The EXECUTION operation is first."""
        return [wire.for_inspection(operation) for operation in self._engine.find(arn).operations.values()]

    def invocation_count(self, arn: str) -> int:
        return self._engine.find(arn).invocations

    def _now(self) -> int:
        # The margin keeps a whole millisecond, such as one from next_due(), from being floored to the one before.
        return math.floor(self._clock() * 1000 + 0.002)

    def _catch_up(self) -> int:
        now = self._now()
        self._engine.fire_due(now)
        return now

    def _checkpoint_reply(self, pager: pages.Pages, changes: list[Operation]) -> Json:
        page = pager.page(changes, 0, self.page_size, wire.for_api)
        return {"CheckpointToken": pager.token, "NewExecutionState": page}

    def _open_callback(self, callback_id: str, now: int) -> tuple[Execution, Operation]:
        if callback_id not in self._engine.callbacks:
            names.check_callback_id(callback_id)
            raise callback_closed()
        execution, operation_id = self._engine.callbacks[callback_id]
        callback = execution.operations[operation_id]
        overdue = callback.due_at is not None and callback.due_at <= now  # though it may not be reported yet
        if execution.closed or callback.status != "STARTED" or overdue:
            raise callback_closed()
        return execution, callback
