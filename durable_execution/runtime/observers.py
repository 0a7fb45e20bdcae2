"""Tells plugins what happens, and keeps them from affecting it."""

from collections.abc import Iterable, Sequence
from contextvars import Context, copy_context
from dataclasses import replace
from datetime import datetime
from typing import Any

from ..cancellation import Flag, is_cancellation
from ..errors import CallbackError, CallbackHeartbeatError, CallbackRejectedError, CallbackTimeoutError, InvokeError
from ..plugins import (
    AttemptInfo,
    AttemptOutcome,
    ContextInfo,
    InvocationEnd,
    InvocationInfo,
    InvocationStatus,
    OperationInfo,
    Plugin,
    StateChange,
)
from ..protocol import trace_header
from ..protocol.records import FAILED, OUTCOMES, SUCCEEDED, TIMED_OUT, Record, moment
from ..serialization import decode_error
from .core import Core
from .journal.versions import Versions
from .order.deliverable import Deliverable
from .tree.context import BodyEnd
from .tree.scope import SCOPE
from .work.attempts import Attempt, AttemptStage, Ending, Raised, Returned


class Observers:
    def __init__(self, core: Core, lambda_context: Any, plugins: Sequence[Plugin]) -> None:
        self._core = core
        self._plugins = plugins
        self._hear_replays = [plugin for plugin in plugins if not plugin.skips_finished_operations]
        self._contexts: dict[Deliverable, tuple[ContextInfo, Context]] = {}
        self._attempts: dict[Attempt, AttemptInfo] = {}
        self._open: dict[Deliverable, Record | None] = {}
        """The operations that have started and not ended, with the record that each had when it was awaited."""
        self._result: str | None = None
        self._broken: set[tuple[int, str]] = set()
        self._versions = Versions(core.state.loaded)
        self._updated = list(filter(core.state.was_updated, core.state.loaded))
        execution = core.state.execution
        self._info = InvocationInfo(
            execution_arn=core.state.arn,
            execution_id=execution.id,
            execution_started_at=moment(execution.start_ms),
            request_id=getattr(lambda_context, "aws_request_id", None),
            started_at=self._now(),
            is_first=len(core.state.records) == 1,
            input=core.state.input,
            lambda_context=lambda_context,
            operations=self._versions.snapshot(self._describe_record),
            updated_operations=Versions(self._updated).snapshot(self._describe_record),
            trace_header=core.machine.trace_header(),
        )

    def invocation_started(self) -> None:
        self._tell("on_invocation_start", self._info)
        self._context = copy_context()
        self._core.termination.resolved.add_done_callback(self._keep_result)
        self._report_change(self._updated)

    def _keep_result(self, _: object) -> None:
        """Copies the result now, because a large one is later taken out of the reply and stored by a checkpoint."""
        if not isinstance(reply := self._core.termination.reply, BaseException):
            self._result = reply.get("Result")

    def invocation_ended(self) -> None:
        termination = self._core.termination
        assert termination.reason is not None
        ending = termination.reply
        reply: dict[str, Any] = {"Status": "RETRY"} if isinstance(ending, BaseException) else ending
        cancelled = reply["Status"] == "FAILED" and termination.cancelled_reply is reply
        error = decode_error(reply["Error"]) if "Error" in reply and not cancelled else None
        for operation in reversed(list(self._contexts)):
            self._end_context(operation, outcome=AttemptOutcome.CANCELLED, cancel_reason=termination.reason)
        self._end_leftovers(termination.reason if reply["Status"] in (SUCCEEDED, FAILED) else None)
        end = InvocationEnd(
            invocation=self._info,
            status=InvocationStatus(reply["Status"]),
            reason=termination.reason,
            ended_at=self._now(),
            result=self._result if reply["Status"] == SUCCEEDED else None,
            error=ending if isinstance(ending, BaseException) else error,
            cancelled=cancelled,
            cancel_reason=termination.cancel_reason if cancelled else None,
            operations=self._versions.snapshot(self._describe_record),
        )
        self._tell("on_invocation_end", end, unwinding=True)

    def _end_leftovers(self, final_reason: str | None) -> None:
        """Reports the ends that no later invocation would report as new, innermost first."""
        for operation, before in reversed(list(self._open.items())):
            if operation.has_body and _has_outcome(operation.record) and not _has_outcome(before):
                self._end(operation, self._describe(operation, False))
            elif final_reason is not None:
                self._end(operation, _as_cancelled(self._describe(operation, False), final_reason))

    def operation_started(self, operation: Deliverable) -> None:
        self._open[operation] = operation.record
        info = self._describe(operation, operation.record is not None)
        self._tell_apart("on_operation_start", info, is_repeat=_has_outcome(operation.record))

    def operation_ended(self, operation: Deliverable, token: Flag) -> None:
        info = self._describe(operation, self._core.scheduler.replaying)
        if operation.cancelled:
            info = _as_cancelled(info, _cancel_reason(token))
        self._end(operation, info)

    def _end(self, operation: Deliverable, info: OperationInfo) -> None:
        self._open.pop(operation, None)
        info = replace(info, cancellation_ignored=operation.ignored_cancellation)
        self._tell_apart("on_operation_end", info, is_repeat=info.is_replayed)

    def context_started(self, operation: Deliverable, token: Flag, then: BodyEnd) -> tuple[BodyEnd, Context]:
        """Gives what to call in place of `then`, and the context variables for the body."""
        replays = operation.record is not None
        described = self._describe(operation, replays)
        info = ContextInfo(operation=described, is_replaying_children=replays, started_at=described.observed_at)
        variables = copy_context()
        variables.run(SCOPE.set, None)  # the hooks are not workflow code
        self._contexts[operation] = info, variables
        variables.run(self._tell, "on_context_start", info)

        def ended(value: Any, error: BaseException | None, interrupted: bool) -> None:
            if error is None:
                self._end_context(operation, outcome=AttemptOutcome.SUCCEEDED)
            elif (interrupted or token.fired) and is_cancellation(error):
                self._end_context(operation, outcome=AttemptOutcome.CANCELLED, cancel_reason=_cancel_reason(token))
            else:
                self._end_context(operation, outcome=AttemptOutcome.FAILED, error=error)
            then(value, error, interrupted)

        return ended, variables

    def _end_context(self, operation: Deliverable, **ending: Any) -> None:
        info, variables = self._contexts.pop(operation)
        variables.run(self._tell, "on_context_end", replace(info, ended_at=self._now(), **ending), unwinding=True)

    def trace_header_for(self, operation: Deliverable) -> str | None:
        info = self._describe(operation, False)
        for plugin in self._plugins:
            try:
                if (chosen := self._context.copy().run(plugin.trace_header_for, info)) is not None:
                    return trace_header.to_send(chosen, self._info.trace_header)
            except KeyboardInterrupt:
                raise
            except BaseException:
                self._warn(plugin, "trace_header_for")
        return None

    def attempt_started(self, attempt: Attempt) -> None:
        operation = self._describe(attempt.operation, False)
        number, item = attempt.operation.attempt_number, attempt.operation.item
        info = AttemptInfo(operation=operation, attempt=number, started_at=self._now(), item=item)
        self._attempts[attempt] = info
        self._tell("on_attempt_start", info)

    def attempt_ended(self, attempt: Attempt, ending: Ending) -> None:
        if (info := self._attempts.pop(attempt, None)) is None:
            return  # it was cancelled before its body was called
        abandoned = attempt.stage is AttemptStage.ABANDONED
        info = replace(info, ended_at=self._now(), cancel_reason=attempt.token.reason, abandoned=abandoned)
        if isinstance(ending, Returned):
            ignored = attempt.token.is_cancelled
            info = replace(info, outcome=AttemptOutcome.SUCCEEDED, result=ending.value, cancellation_ignored=ignored)
        elif isinstance(ending, Raised):
            info = replace(info, outcome=AttemptOutcome.FAILED, error=ending.error)
        else:
            info = replace(info, outcome=AttemptOutcome.CANCELLED)
        self._tell("on_attempt_end", info, unwinding=True)

    def state_changed(self, records: Iterable[Record]) -> None:
        changed = [record for record in records if record.type != "EXECUTION"]
        self._versions.update(changed)
        self._report_change(changed)

    def _report_change(self, records: Sequence[Record]) -> None:
        if records:
            change = StateChange(
                invocation=self._info,
                operations=tuple(map(self._describe_record, records)),
                all_operations=self._versions.snapshot(self._describe_record),
            )
            self._tell_apart("on_state_change", change)

    def _describe_record(self, record: Record) -> OperationInfo:
        return self._info_for(record, record.parent_id, record, False)

    def _describe(self, operation: Deliverable, replayed: bool) -> OperationInfo:
        owner = operation.context.owner
        return self._info_for(operation, None if owner is None else owner.id, operation.record, replayed)

    def _info_for(
        self, identity: Deliverable | Record, parent_id: str | None, record: Record | None, replayed: bool
    ) -> OperationInfo:
        return OperationInfo(
            invocation=self._info,
            id=identity.id,
            parent_id=parent_id,
            type=identity.type,
            subtype=identity.subtype,
            name=identity.name,
            status=None if record is None else record.status,
            started_at=None if record is None else moment(record.start_ms),
            ended_at=moment(record.end_ms) if record is not None and record.status in OUTCOMES else None,
            attempts=0 if record is None else record.attempts,
            result=record.result if record is not None and record.status == SUCCEEDED else None,
            error=None if record is None else _error_in(record),
            is_replayed=replayed,
            observed_at=self._now(),
        )

    def _now(self) -> datetime:
        return moment(self._core.machine.epoch_ms())

    def _tell_apart(self, hook: str, info: Any, *, is_repeat: bool = False) -> None:
        """Calls the hook outside workflow code, so that a task or a timer that a plugin makes takes no position."""
        self._context.copy().run(self._tell, hook, info, is_repeat=is_repeat)

    def _tell(self, hook: str, info: Any, *, unwinding: bool = False, is_repeat: bool = False) -> None:
        plugins = self._hear_replays if is_repeat else self._plugins
        # Ends go in reverse, so that plugins which set context variables nest properly.
        for plugin in reversed(plugins) if unwinding else plugins:
            try:
                getattr(plugin, hook)(info)
            except KeyboardInterrupt:
                raise
            except BaseException:
                self._warn(plugin, hook)

    def _warn(self, plugin: Plugin, hook: str) -> None:
        if (id(plugin), hook) not in self._broken:  # once, as it may fail for each of 30,000 operations
            self._broken.add((id(plugin), hook))
            self._core.log.warning("%s.%s raised.", type(plugin).__name__, hook, exc_info=True)


def _cancel_reason(token: Flag) -> str | None:
    return token.reason if token.fired else "task cancelled"


def _has_outcome(record: Record | None) -> bool:
    return record is not None and record.status in OUTCOMES


def _as_cancelled(info: OperationInfo, reason: str | None) -> OperationInfo:
    # History may hold an outcome that came too late to count.
    return replace(info, cancelled=True, cancel_reason=reason, result=None, error=None, ended_at=None)


def _error_in(record: Record) -> Exception | None:
    stored = record.error
    if record.status == SUCCEEDED or not (stored or record.status in OUTCOMES):
        return None
    if record.type not in ("CALLBACK", "CHAINED_INVOKE"):
        return decode_error(stored)
    # Someone else wrote this error, so it must not choose a class.
    message = stored.get("ErrorMessage") or f"The operation ended as {record.status}."
    name, data = stored.get("ErrorType"), stored.get("ErrorData")
    if record.type == "CHAINED_INVOKE":
        return InvokeError(message, error_type=name, data=data, status=record.status)
    timeout = CallbackHeartbeatError if name == "Callback.Heartbeat" else CallbackTimeoutError
    kinds: dict[str, type[CallbackError]] = {FAILED: CallbackRejectedError, TIMED_OUT: timeout}
    return kinds.get(record.status, CallbackError)(message, error_type=name, data=data)
