"""The calls that start, inspect and control executions."""

import builtins
import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, TypeVar, overload

from botocore.exceptions import BotoCoreError, ClientError

from ..durations import Duration, to_seconds
from ..protocol.boto import check_client
from ..protocol.qualifiers import is_alias
from ..protocol.records import CANCEL_REQUEST
from ..serialization import UNDECLARED, external_codec
from . import arguments, listing
from .bulk_stop import STOPPABLE, count_at_end
from .calls import Calls, boto_client, error_code, is_outage
from .errors import NOT_CANCELLABLE, ArgumentError, ExecutionFailedError, NotCancellableError
from .following import catch_up, has_ended, history_pages
from .history import Entry, Event
from .info import OPEN_STATUSES, CallbackInfo, ExecutionInfo, execution_info, open_callbacks
from .name_reuse import check_input_was_taken
from .pacing import polls
from .state import operations_in
from .views import RecordedOperation, recorded_operation

T = TypeVar("T")

_OUTAGE_SECONDS = 60
_FIRST_EVENTS = 20
_REASON_CHARACTERS = 1024


class DurableClient:
    """Talks to Lambda, or to `durable-execution serve`. Its calls block, and threads may share it.

    Pass a boto3 Lambda `client`, or the settings to make one with. What the service refuses raises botocore's
    `ClientError`.
    """

    def __init__(
        self,
        client: Any = None,
        *,
        endpoint_url: str | None = None,
        profile: str | None = None,
        region: str | None = None,
    ) -> None:
        if client is None:
            client = boto_client("lambda", endpoint_url=endpoint_url, profile=profile, region=region)
        elif (endpoint_url, profile, region) != (None, None, None):
            raise TypeError("A client has its own endpoint, profile and region. Pass either client= or those.")
        check_client(client)
        self._call = Calls(client)

    def start(
        self,
        function: str,
        payload: Any = None,
        *,
        name: str | None = None,
        tenant_id: str | None = None,
        check_input: bool = True,
    ) -> str:
        """Starts an execution and returns its ARN. With no version or alias in `function`, it runs `$LATEST`.

        The same `name` and payload give the same execution again. For that name with another payload, Lambda starts
        nothing and gives the old ARN too. So a start with a name reads the input back, and raises
        `DurableExecutionAlreadyStartedException` if it differs. `check_input=False` saves that call.
        """
        function, qualifier = arguments.function_and_qualifier(function)
        sent = arguments.execution_input(payload)
        reply = self._call(
            "invoke",
            FunctionName=function,
            Qualifier=qualifier or "$LATEST",
            InvocationType="Event",
            # With no name, a call that is repeated after a lost reply would start a second execution.
            DurableExecutionName=str(uuid.uuid4()) if name is None else arguments.execution_name(name),
            Payload=sent,
            TenantId=tenant_id,
        )
        if "Payload" in reply:
            reply["Payload"].read()  # which frees the connection
        if not reply.get("DurableExecutionArn"):
            raise ArgumentError(
                f"{function} was invoked, but no execution started. It needs a DurableConfig to be a durable function."
            )
        arn = str(reply["DurableExecutionArn"])
        self._call.patience.expect(arn)
        if name is not None and check_input:
            check_input_was_taken(self._call, arn, name, sent.decode())
        return arn

    @overload
    def wait(self, arn: str, *, result_type: type[T], timeout: Duration | None = None) -> T: ...
    @overload
    def wait(self, arn: str, *, result_type: Any = ..., timeout: Duration | None = None) -> Any: ...

    def wait(self, arn: str, *, result_type: Any = UNDECLARED, timeout: Duration | None = None) -> Any:
        """Returns the execution's result as `result_type`, or as plain JSON values.

        Raises `ExecutionFailedError` if it ends any other way, and `TimeoutError`, which leaves it running.
        """
        arguments.execution_arn(arn)
        status, heard_at = None, 0.0
        for elapsed in polls(timeout):
            try:
                status, heard_at = self._call.describe(arn, data=False)["Status"], elapsed
                # The second read can be older than the first.
                if status not in OPEN_STATUSES and (execution := self.describe(arn)).status not in OPEN_STATUSES:
                    break
            except (ClientError, BotoCoreError) as error:
                # A wait of hours should outlast a network fault. A wrong endpoint should show at once.
                if status is None or not is_outage(error) or elapsed - heard_at > _OUTAGE_SECONDS:
                    raise
        else:
            raise TimeoutError(f"The execution was still {status} when the time was up, and is left so: {arn}")
        if execution.status != "SUCCEEDED":
            raise ExecutionFailedError(execution)
        return external_codec(result_type, None).decode(execution.payload or "")

    def describe(self, arn: str) -> ExecutionInfo:
        return execution_info(self._call.describe(arguments.execution_arn(arn)))

    def list(
        self,
        function: str,
        *,
        status: str | Iterable[str] | None = None,
        name: str | None = None,
        started_after: datetime | None = None,
        started_before: datetime | None = None,
        oldest_first: bool = False,
    ) -> Iterator[ExecutionInfo]:
        """The function's executions, newest first, fetched a page at a time as they are asked for.

        With no version or alias in `function`, those of all its versions. An alias stands for the versions that it
        routes to now, and not those that it did before.
        """
        function, qualifier = arguments.function_and_qualifier(function)
        return listing.executions(
            self._call,
            function,
            qualifier,
            [] if status is None else arguments.statuses(status),
            None if name is None else arguments.execution_name(name),
            oldest_first=oldest_first,
            StartedAfter=None if started_after is None else arguments.aware(started_after),
            StartedBefore=None if started_before is None else arguments.aware(started_before),
        )

    def history(self, arn: str) -> builtins.list[Event]:
        """All events, oldest first, with timestamps in epoch seconds. `json.dump` can save them for `replay`."""
        return catch_up(self._call, arguments.execution_arn(arn), [])

    def operations(self, arn: str) -> builtins.list[RecordedOperation]:
        """All operations in start order, including those inside finished contexts."""
        return [recorded_operation(wire) for wire in operations_in(self.history(arn))[1:]]

    def callbacks(
        self, arn: str, name: str | None = None, *, timeout: Duration | None = 0
    ) -> builtins.list[CallbackInfo]:
        """The callbacks that wait for an answer, or those with this name: names in start order, each newest first.

        If there is none, waits up to `timeout` for one to open. An execution that has ended has none.
        """
        arguments.execution_arn(arn)
        if not isinstance(name, str | None):
            raise TypeError(f"A callback's name is text, not {type(name).__name__}.")
        events: builtins.list[Event] = []
        for _ in polls(timeout):
            events = catch_up(self._call, arn, events)
            if has_ended(events):
                break
            if found := open_callbacks(operations_in(events), name):
                return found
        return []

    def succeed_callback(self, callback_id: str, answer: Any = None) -> None:
        """Text is sent as it is, None as an empty answer, and any other value as JSON."""
        self._send("success", callback_id, Result=arguments.answer(answer))

    def fail_callback(
        self, callback_id: str, message: str | None = None, *, error_type: str | None = None, data: str | None = None
    ) -> None:
        """The workflow gets a `CallbackRejectedError`."""
        self._send("failure", callback_id, Error=arguments.error_object(message, error_type, data))

    def heartbeat_callback(self, callback_id: str) -> None:
        """Restarts the callback's heartbeat timeout."""
        self._send("heartbeat", callback_id)

    def _send(self, kind: str, callback_id: str, **parameters: Any) -> None:
        self._call(
            f"send_durable_execution_callback_{kind}", CallbackId=arguments.callback_id(callback_id), **parameters
        )

    def cancel(self, arn: str, reason: str | None = None, *, timeout: Duration | None = 60) -> bool:
        """Asks a `cancellable=True` workflow to stop and clean up. Returns False if it has ended or was asked before.

        An execution that has only just started is given `timeout` to make its first checkpoint.
        """
        arguments.execution_arn(arn)
        said = arguments.reason(reason)
        for _ in polls(timeout):
            if (sent := self._try_to_cancel(arn, said)) is not None:
                return sent
        raise TimeoutError(
            f"The execution has made no checkpoint, so it was not cancelled. Try again, or stop it: {arn}"
        )

    def _try_to_cancel(self, arn: str, reason: bytes) -> bool | None:
        """None if it is too early."""
        # The request is the first operation that a cancellable handler stores, so a long history is not read.
        events = (event for page in history_pages(self._call, arn, _FIRST_EVENTS) for event in page)
        first = next((event for event in events if Entry(event).operation_type), None)
        if first is not None and first.get("SubType") == CANCEL_REQUEST:
            try:
                self._send("success", first["CallbackStartedDetails"]["CallbackId"], Result=reason)
            except ClientError as error:
                if error_code(error) in ("CallbackTimeoutException", "ResourceNotFoundException"):
                    return False
                raise
            return True
        if self._call.describe(arn, data=False)["Status"] not in OPEN_STATUSES:
            return False
        if first is None:
            return None
        raise NotCancellableError(NOT_CANCELLABLE)

    def stop(self, arn: str, reason: str | None = None) -> None:
        """Ends the execution at once, with no cleanup. `reason` becomes its error's message."""
        error = arguments.error_object(reason)
        self._call("stop_durable_execution", DurableExecutionArn=arguments.execution_arn(arn), Error=error or None)

    def pause(self, arn: str, reason: str | None = None, *, pause_timeout: bool = True) -> None:
        """Asks Lambda to invoke the execution no more until `resume`. Its waits, callbacks and invokes go on.

        The status changes a little later. `pause_timeout` stops the clock of the execution's timeout too.
        """
        self._call(
            "pause_durable_execution",
            DurableExecutionArn=arguments.execution_arn(arn),
            Reason=_short_reason(reason),
            ExecutionTimeoutPaused=pause_timeout,
        )

    def resume(self, arn: str, reason: str | None = None) -> None:
        """Lets an execution that is PAUSED or PAUSING go on."""
        self._call(
            "resume_durable_execution", DurableExecutionArn=arguments.execution_arn(arn), Reason=_short_reason(reason)
        )

    def delete(self, arn: str) -> None:
        """Deletes an execution that has ended, with its input, result and history. This cannot be undone."""
        self._call("delete_durable_execution", DurableExecutionArn=arguments.execution_arn(arn))
        self._call.patience.forget(arn)

    def stop_all(
        self,
        function: str,
        *,
        status: str | Iterable[str] = STOPPABLE,
        started_before: datetime | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        timeout: Duration | None = None,
    ) -> int:
        """Stops the function's executions for good, with no cleanup, and returns how many. `dry_run` only counts them.

        With no version in `function`, those of all its versions. Lambda does this as a job, which goes on after a
        `TimeoutError` or a Ctrl-C. If the job does not complete, this raises `BulkStopError`.
        """
        function, version = arguments.function_and_qualifier(function)
        if version is not None and is_alias(version):
            raise ArgumentError(
                f"Executions cannot be stopped by an alias, such as {version}. "
                f"Name a version, as in {function}:7, or only {function} for all its versions."
            )
        wanted = [status] if isinstance(status, str) else [*dict.fromkeys(status)]
        if not wanted or any(each not in STOPPABLE for each in wanted):
            raise ArgumentError(f"status= takes RUNNING, PAUSED or both, not {wanted!r}.")
        if timeout is not None:
            to_seconds(timeout, "timeout=")  # a bad one must be refused before anything is stopped
        job = self._call(
            "stop_durable_executions_by_function",
            FunctionName=function,
            Qualifier=version,
            ExecutionStatuses=wanted,
            StartedBefore=None if started_before is None else arguments.aware(started_before),
            StopReason=_short_reason(reason),
            DryRun=dry_run,
        )
        return count_at_end(self._call, function, self._call.require(job, "JobId"), timeout, dry_run=dry_run)


def _short_reason(reason: str | None) -> str | None:
    if not isinstance(reason, str | None):
        raise TypeError(f"A reason is text, not {type(reason).__name__}. Pass str(reason).")
    if reason is not None and len(reason) > _REASON_CHARACTERS:
        raise ArgumentError(f"The reason is over the service's limit of {_REASON_CHARACTERS:,} characters. Shorten it.")
    return reason


def calls_of(client: DurableClient) -> Calls:
    """For `CloudRunner`, which also makes calls that the client does not offer."""
    return client._call
