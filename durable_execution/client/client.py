"""The calls that start, inspect and control executions."""

import builtins
import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, TypeVar, overload

from botocore.exceptions import BotoCoreError, ClientError

from ..chains import answers, cancelling, sending, starting
from ..chains.directory import BaseDirectory, check_directory
from ..chains.memory import Memory
from ..chains.reader import NEW_SECONDS, OPEN_STATUSES, Reader, logger
from ..durations import Duration, to_seconds
from ..protocol.boto import check_client
from ..protocol.events import Event
from ..protocol.port import NOT_FOUND
from ..protocol.qualifiers import is_alias
from ..serialization import UNDECLARED, external_codec
from . import arguments, listing
from .bulk_stop import STOPPABLE, count_at_end
from .calls import Calls, boto_client, error_code, is_outage
from .errors import ArgumentError, ExecutionFailedError, NotCancellableError
from .following import catch_up, has_ended, successor_in
from .history import split_chain
from .info import CallbackInfo, ExecutionInfo, execution_info, open_callbacks
from .pacing import seconds_or_forever
from .port import ClientPort
from .state import operations_in
from .views import RecordedOperation, recorded_operation

T = TypeVar("T")

_OUTAGE_SECONDS = 60
_REASON_CHARACTERS = 1024


class DurableClient:
    """Talks to Lambda, or to `durable-execution serve`. Its calls block, and threads may share it.

    Pass a boto3 Lambda `client`, or the settings to make one with. What the service refuses raises botocore's
    `ClientError`. A call that takes an execution's ARN follows it to the execution that it has continued as.
    `directory` is the handler's, which spares history reads and keeps a name for as long as its chain runs.

    Do not call it from workflow code, where each replay would repeat the call. Use a step, `ctx.start` or `ctx.send`.

    ```python
    client = DurableClient(endpoint_url="http://127.0.0.1:9014", region="us-east-1")  # for `serve`
    ```
    """

    def __init__(
        self,
        client: Any = None,
        *,
        endpoint_url: str | None = None,
        profile: str | None = None,
        region: str | None = None,
        directory: BaseDirectory | None = None,
    ) -> None:
        check_directory(directory)
        if client is None:
            client = boto_client("lambda", endpoint_url=endpoint_url, profile=profile, region=region)
        elif (endpoint_url, profile, region) != (None, None, None):
            raise TypeError("A client has its own endpoint, profile and region. Pass either client= or those.")
        check_client(client)
        self._connect(Calls(client), directory)

    def _connect(self, calls: Calls, directory: BaseDirectory | None) -> None:
        self._call, self._port, self._memory = calls, ClientPort(calls), Memory(directory)

    def _reader(self, timeout: Duration | None = 0) -> Reader:
        return Reader(self._port, self._memory, seconds_or_forever(timeout))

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

        ```python
        arn = client.start("orders:live", "A-2", name="order-A-2")
        ```
        """
        arguments.function_and_qualifier(function)
        sent, reader = arguments.execution_input(payload).decode(), self._patient()
        if name is None:  # a call that is repeated after a lost reply would otherwise start a second execution
            start = starting.invoke(reader, function, str(uuid.uuid4()), sent, tenant_id)
        else:
            name = arguments.execution_name(name)
            start = starting.start_named(reader, function, name, sent, tenant_id, check_input=check_input)
        try:
            return self._port.finish(start)
        except starting.NotDurable as error:
            raise ArgumentError(str(error)) from None

    def find(self, function: str, name: str) -> str:
        """Returns the ARN of the execution with this name, or of the one that it has continued as.

        Raises `LookupError` if there is none.

        ```python
        arn = client.find("orders", "order-A-1")
        ```
        """
        function, _ = arguments.function_and_qualifier(function)
        return self._port.finish(starting.find(self._patient(), function, arguments.execution_name(name)))

    def send(self, arn: str, body: Any, *, id: str | None = None, timeout: Duration | None = 30) -> str:
        """Puts a message in the execution's inbox, and returns its id. A message with a used id is dropped.

        Waits up to `timeout` for room, and then raises `InboxFullError`. Raises `InboxClosedError` if the inbox is
        closed or the workflow has ended, and `TimeoutError` if it cannot tell whether the message was delivered.

        ```python
        client.send(client.find("plans", "customer-7"), "pro", id="upgrade-1")
        ```
        """
        arguments.execution_arn(arn)
        message_id, text = arguments.message(body, id)
        self._port.finish(sending.send(self._reader(timeout), arn, message_id, text))
        return message_id

    @overload
    def ask(
        self, arn: str, body: Any, *, id: str | None = ..., result_type: type[T], timeout: Duration | None = ...
    ) -> T: ...
    @overload
    def ask(
        self, arn: str, body: Any, *, id: str | None = ..., result_type: Any = ..., timeout: Duration | None = ...
    ) -> Any: ...

    def ask(
        self,
        arn: str,
        body: Any,
        *,
        id: str | None = None,
        result_type: Any = UNDECLARED,
        timeout: Duration | None = 60,
    ) -> Any:
        """Sends a message, and returns the workflow's reply as `result_type`, or as plain JSON values.

        Raises `MessageRefusedError` if the body does not fit the inbox's type, and `NoReplyError` once no reply can
        come. After a `TimeoutError`, ask again with the same id.

        ```python
        reply = client.ask(client.find("plans", "customer-7"), "pro", id="upgrade-1", result_type=str)
        ```
        """
        arguments.execution_arn(arn)
        codec, (message_id, text) = external_codec(result_type, None), arguments.message(body, id)
        return codec.decode(self._port.finish(answers.ask(self._reader(timeout), arn, message_id, text)))

    @overload
    def published(self, arn: str, *, result_type: type[T]) -> T | None: ...
    @overload
    def published(self, arn: str, *, result_type: Any = ...) -> Any: ...

    def published(self, arn: str, *, result_type: Any = UNDECLARED) -> Any:
        """What the workflow last gave to `ctx.publish`, as `result_type` or plain JSON values. None if nothing.

        ```python
        plan = client.published(client.find("plans", "customer-7"), result_type=str)
        ```
        """
        text = self._port.finish(answers.published(self._patient(), arguments.execution_arn(arn)))
        return None if text in (None, "null") else external_codec(result_type, None).decode(text)

    def _patient(self) -> Reader:
        """For a call with no timeout of its own, which may meet a successor that cannot be read yet."""
        return _PatientReader(self._port, self._memory, self._call)

    def _last(self, arn: str) -> ExecutionInfo:
        return execution_info(self._port.finish(self._patient().last(arguments.execution_arn(arn))))

    def _shortcut(self, arn: str) -> str:
        return self._port.finish(self._reader().shortcut(arguments.execution_arn(arn)))

    def _last_if_allowed(self, arn: str) -> str:
        try:
            return self._last(arn).arn
        except ClientError as error:
            _warn_unless_absent(error, "lambda:GetDurableExecution")
            return arn

    @overload
    def wait(self, arn: str, *, result_type: type[T], timeout: Duration | None = None) -> T: ...
    @overload
    def wait(self, arn: str, *, result_type: Any = ..., timeout: Duration | None = None) -> Any: ...

    def wait(self, arn: str, *, result_type: Any = UNDECLARED, timeout: Duration | None = None) -> Any:
        """Waits for the execution to end, and returns its result as `result_type`, or as plain JSON values.

        Raises `ExecutionFailedError` if it ends any other way, as after a cancel. A `TimeoutError` leaves it running.

        ```python
        label = client.wait(client.start("shipping:live", "A-1"), result_type=str, timeout=60)
        ```
        """
        arn, status, heard_at = self._shortcut(arn), None, 0.0
        for elapsed in self._call.clock.polls(timeout):
            try:
                status, heard_at = self._call.describe(arn, data=False)["Status"], elapsed
                # The second read can be older than the first.
                if status not in OPEN_STATUSES:
                    arn, status = (execution := self._last(arn)).arn, execution.status
                    if status not in OPEN_STATUSES:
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

    def describe(self, arn: str, *, follow: bool = True) -> ExecutionInfo:
        """Returns how the chain's last execution stands. Without `follow`, how this very one does.

        ```python
        assert client.describe(arn).status == "RUNNING"
        ```
        """
        return self._last(arn) if follow else execution_info(self._call.describe(arguments.execution_arn(arn)))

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

        ```python
        names = [execution.name for execution in client.list("orders", status="RUNNING")]
        ```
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

    def history(self, arn: str, *, follow: bool = True) -> builtins.list[Event]:
        """All events, oldest first, with timestamps in epoch seconds. `json.dump` can save them for `replay`.

        With `follow`, the events of each successor come next, from its own ExecutionStarted.

        ```python
        text = json.dumps({"Events": client.history(arn)})
        ```
        """
        try:
            events = latest = catch_up(self._call, arguments.execution_arn(arn), [])
        except ClientError as error:
            if not follow or error_code(error) != NOT_FOUND or (later := self._shortcut(arn)) == arn:
                raise
            return self.history(later)  # the chain has outlived this execution's retention
        while follow and (successor := successor_in(latest, arn)) is not None:
            self._call.patience.expect(successor)
            latest = catch_up(self._call, successor, [])
            events += latest
        return events

    def operations(self, arn: str, *, follow: bool = True) -> builtins.list[RecordedOperation]:
        """All operations in start order, including those inside finished contexts.

        ```python
        failed = [operation.name for operation in client.operations(arn) if operation.status == "FAILED"]
        ```
        """
        chain = split_chain(self.history(arn, follow=follow))
        return [recorded_operation(wire) for events in chain for wire in operations_in(events)[1:]]

    def callbacks(
        self, arn: str, name: str | None = None, *, timeout: Duration | None = 0
    ) -> builtins.list[CallbackInfo]:
        """The callbacks that wait for an answer, or those with this name: names in start order, each newest first.

        If there is none, waits up to `timeout` for one to open. An execution that has ended has none.

        ```python
        [approval] = client.callbacks(arn, "approval", timeout=30)
        ```
        """
        arguments.execution_arn(arn)
        if not isinstance(name, str | None):
            raise TypeError(f"A callback's name is text, not {type(name).__name__}.")
        events: builtins.list[Event] = []
        arn = self._shortcut(arn)
        for _ in self._call.clock.polls(timeout):
            events = catch_up(self._call, arn, events)
            while successor_in(events, arn) is not None:
                events = catch_up(self._call, arn := self._last(arn).arn, [])
            if has_ended(events):
                break
            if found := open_callbacks(operations_in(events), name):
                return found
        return []

    def succeed_callback(self, callback_id: str, answer: Any = None) -> None:
        """Answers a callback. Text is sent as it is, None as an empty answer, and any other value as JSON.

        ```python
        client.succeed_callback(callback_id, {"approved": True})
        ```
        """
        self._send("success", callback_id, Result=arguments.answer(answer))

    def fail_callback(
        self, callback_id: str, message: str | None = None, *, error_type: str | None = None, data: str | None = None
    ) -> None:
        """Rejects a callback. The workflow gets a `CallbackRejectedError` with this message, `error_type` and `data`.

        ```python
        client.fail_callback(callback_id, "Over budget", error_type="Declined")
        ```
        """
        self._send("failure", callback_id, Error=arguments.error_object(message, error_type, data))

    def heartbeat_callback(self, callback_id: str) -> None:
        """Restarts the callback's heartbeat timeout.

        ```python
        client.heartbeat_callback(callback_id)
        ```
        """
        self._send("heartbeat", callback_id)

    def _send(self, kind: str, callback_id: str, **parameters: Any) -> None:
        self._call(
            f"send_durable_execution_callback_{kind}", CallbackId=arguments.callback_id(callback_id), **parameters
        )

    def cancel(self, arn: str, reason: str | None = None, *, timeout: Duration | None = 60) -> bool:
        """Asks a `cancellable=True` workflow to stop and clean up. Returns False if it has ended or was asked before.

        An execution that has only just started is given `timeout` to make its first checkpoint.

        ```python
        was_asked = client.cancel(arn, "The customer withdrew")
        ```
        """
        arguments.execution_arn(arn)
        said = arguments.reason(reason)
        try:
            return self._port.finish(cancelling.cancel(self._reader(timeout), arn, said))
        except cancelling.NotCancellable as error:
            raise NotCancellableError(str(error)) from None

    def stop(self, arn: str, reason: str | None = None, *, follow: bool = True) -> None:
        """Ends the execution at once, with no cleanup. `reason` becomes its error's message.

        Without `follow`, it makes a single call, and leaves any successor running.

        ```python
        client.stop(arn, "Started by mistake")
        ```
        """
        error = arguments.error_object(reason) or None
        arn = self._last_if_allowed(arn) if follow else arguments.execution_arn(arn)
        self._call("stop_durable_execution", DurableExecutionArn=arn, Error=error)
        if follow:
            try:
                self._port.finish(cancelling.stop_successors(self._reader(NEW_SECONDS), arn, error))
            except ClientError as refusal:
                _warn_unless_absent(refusal, "lambda:GetDurableExecutionHistory")

    def pause(self, arn: str, reason: str | None = None, *, pause_timeout: bool = True) -> None:
        """Asks Lambda to invoke the execution no more until `resume`. Its waits, callbacks and invokes go on.

        The status changes a little later. `pause_timeout` stops the clock of the execution's timeout too.

        ```python
        client.pause(arn, "The warehouse is closed")
        ```
        """
        self._act("pause_durable_execution", arn, Reason=_short_reason(reason), ExecutionTimeoutPaused=pause_timeout)

    def resume(self, arn: str, reason: str | None = None) -> None:
        """Lets an execution that is PAUSED or PAUSING go on.

        ```python
        client.pause(arn)
        client.resume(arn, "The warehouse is open again")
        ```
        """
        self._act("resume_durable_execution", arn, Reason=_short_reason(reason))

    def _act(self, method: str, arn: str, **parameters: Any) -> None:
        self._call.require_call(method)
        self._call(method, DurableExecutionArn=self._last_if_allowed(arn), **parameters)

    def delete(self, arn: str, *, follow: bool = True) -> None:
        """Deletes an execution that has ended, with its input, result and history. This cannot be undone.

        With `follow`, it deletes its successors too, and nothing unless the last of them has ended.

        ```python
        client.stop(arn)
        client.delete(arn)
        ```
        """
        self._call.require_call("delete_durable_execution")
        chain = [arguments.execution_arn(arn)]
        try:
            while follow and (info := self.describe(chain[-1], follow=False)).successor is not None:
                chain.append(info.successor)
        except ClientError as error:
            if len(chain) > 1 and error_code(error) == NOT_FOUND:  # an earlier call got that far
                chain.pop()
            else:
                _warn_unless_absent(error, "lambda:GetDurableExecution")
        for each in reversed(chain):  # the service refuses the last if it is running
            self._call("delete_durable_execution", DurableExecutionArn=each)
            self._call.patience.forget(each)
            self._memory.forget(each)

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

        ```python
        would_stop = client.stop_all("orders", dry_run=True)
        ```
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


class _PatientReader(Reader):
    """Leaves it to `Calls` to wait for an execution that is new, and repeats no other call."""

    def __init__(self, port: ClientPort, memory: Memory, calls: Calls) -> None:
        super().__init__(port, memory, 0)
        self._patience = calls.patience

    def expect(self, arn: str) -> str:
        self._patience.expect(arn)
        return arn


def _warn_unless_absent(error: ClientError, grant: str) -> None:
    """The action may work where the read does not: it has its own grant and quota, and needs no KMS key."""
    if (code := error_code(error)) == NOT_FOUND:
        raise error
    fix = f" Allow {grant}." * (code == "AccessDeniedException")
    logger.warning("Could not check whether the execution has continued as new.%s %s", fix, error)


def _short_reason(reason: str | None) -> str | None:
    if not isinstance(reason, str | None):
        raise TypeError(f"A reason is text, not {type(reason).__name__}. Pass str(reason).")
    if reason is not None and len(reason) > _REASON_CHARACTERS:
        raise ArgumentError(f"The reason is over the service's limit of {_REASON_CHARACTERS:,} characters. Shorten it.")
    return reason


def calls_of(client: DurableClient) -> Calls:
    """For `CloudRunner`, which also makes calls that the client does not offer."""
    return client._call


def client_over(calls: Calls, directory: BaseDirectory | None) -> DurableClient:
    """For `LocalRunner`, which has no boto3 client."""
    client = DurableClient.__new__(DurableClient)
    client._connect(calls, directory)
    return client
