"""Tells plugins what happens, and keeps them from affecting it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from contextvars import copy_context
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..errors import CallbackError, CallbackHeartbeatError, CallbackRejectedError, CallbackTimeoutError, InvokeError
from ..plugins import (
    AttemptInfo,
    AttemptOutcome,
    InvocationEnd,
    InvocationInfo,
    InvocationStatus,
    OperationInfo,
    Plugin,
    StateChange,
)
from ..protocol.records import FAILED, OUTCOMES, SUCCEEDED, TIMED_OUT, Record, moment
from ..serialization import decode_error
from .bodies import Attempt, Ending, Raised, Returned

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation

_HOOKS = [name for name in vars(Plugin) if name.startswith("on_")]


def check_plugins(plugins: Iterable[Plugin]) -> tuple[Plugin, ...]:
    if not isinstance(plugins, Iterable):
        raise TypeError(f"plugins= takes a list. Write plugins=[{type(plugins).__name__}(...)].")
    checked = tuple(plugins)
    for plugin in checked:
        if not isinstance(plugin, Plugin):
            raise TypeError(f"plugins= takes instances of durable_execution.plugins.Plugin, not {plugin!r}.")
        for hook in _HOOKS:
            if inspect.iscoroutinefunction(getattr(plugin, hook)):
                raise TypeError(f"{type(plugin).__name__}.{hook} must be a plain function: hooks are not awaited.")
    return checked


class Observers:
    def __init__(self, invocation: Invocation, plugins: Sequence[Plugin]) -> None:
        self._invocation = invocation
        self._plugins = plugins
        self._attempts: dict[Attempt, AttemptInfo] = {}
        self._open: dict[Operation, Record | None] = {}
        """With the record that each had when it was requested."""
        self._result: str | None = None
        self._broken: set[tuple[int, str]] = set()
        execution = invocation.execution
        self._info = InvocationInfo(
            execution_arn=invocation.history.arn,
            execution_id=execution.id,
            execution_started_at=moment(execution.start_ms),
            request_id=getattr(invocation.lambda_context, "aws_request_id", None),
            started_at=self._now(),
            is_first=len(invocation.history.records) == 1,
            input=execution.input,
            lambda_context=invocation.lambda_context,
        )

    def invocation_started(self) -> None:
        self._tell("on_invocation_start", self._info)
        self._context = copy_context()
        self._invocation.termination.resolved.add_done_callback(self._keep_result)
        history = self._invocation.history
        self.state_changed(record for record in history.records.values() if history.was_updated(record))

    def _keep_result(self, _: object) -> None:
        """A large result is taken out of the reply, and stored by a checkpoint."""
        if not isinstance(reply := self._invocation.termination.ending, BaseException):
            self._result = reply.get("Result")

    def invocation_ended(self) -> None:
        termination = self._invocation.termination
        assert termination.reason is not None
        ending = termination.ending
        reply: dict[str, Any] = {"Status": "RETRY"} if isinstance(ending, BaseException) else ending
        cancelled = reply["Status"] == "FAILED" and termination.cancelled_reply is reply
        error = decode_error(reply["Error"]) if "Error" in reply and not cancelled else None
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
        )
        self._tell("on_invocation_end", end, unwinding=True)

    def _end_leftovers(self, final_reason: str | None) -> None:
        """Reports the ends that no later invocation would report as new, innermost first."""
        for operation, before in reversed(list(self._open.items())):
            if operation.has_body and _has_outcome(operation.record) and not _has_outcome(before):
                self._end(operation, self._describe(operation, False))
            elif final_reason is not None:
                self._end(operation, _as_cancelled(self._describe(operation, False), final_reason))

    def operation_started(self, operation: Operation) -> None:
        self._open[operation] = operation.record
        self._tell_apart("on_operation_start", self._describe(operation, operation.record is not None))

    def operation_ended(self, operation: Operation) -> None:
        info = self._describe(operation, self._invocation.scheduler.replaying)
        if operation.cancelled:
            seen = operation.token.seen
            info = _as_cancelled(info, seen.reason if seen.fired else "task cancelled")
        self._end(operation, info)

    def _end(self, operation: Operation, info: OperationInfo) -> None:
        self._open.pop(operation, None)
        self._tell_apart("on_operation_end", replace(info, cancellation_ignored=operation.ignored_cancellation))

    def attempt_started(self, attempt: Attempt) -> None:
        operation = self._describe(attempt.operation, False)
        info = AttemptInfo(operation=operation, attempt=operation.attempts + 1, started_at=self._now())
        self._attempts[attempt] = info
        self._tell("on_attempt_start", info)

    def attempt_ended(self, attempt: Attempt, ending: Ending) -> None:
        if (info := self._attempts.pop(attempt, None)) is None:
            return  # it was cancelled before its body was called
        info = replace(info, ended_at=self._now(), cancel_reason=attempt.token.reason, abandoned=attempt.abandoned)
        if isinstance(ending, Returned):
            ignored = attempt.token.is_cancelled
            info = replace(info, outcome=AttemptOutcome.SUCCEEDED, result=ending.value, cancellation_ignored=ignored)
        elif isinstance(ending, Raised):
            info = replace(info, outcome=AttemptOutcome.FAILED, error=ending.error)
        else:
            info = replace(info, outcome=AttemptOutcome.CANCELLED)
        self._tell("on_attempt_end", info, unwinding=True)

    def state_changed(self, records: Iterable[Record]) -> None:
        changed = tuple(
            self._info_for(record, record.parent_id, record, False) for record in records if record.type != "EXECUTION"
        )
        if changed:
            self._tell_apart("on_state_change", StateChange(invocation=self._info, operations=changed))

    def _describe(self, operation: Operation, replayed: bool) -> OperationInfo:
        owner = operation.frame.owner
        return self._info_for(operation, None if owner is None else owner.id, operation.record, replayed)

    def _info_for(
        self, identity: Operation | Record, parent_id: str | None, record: Record | None, replayed: bool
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
        return moment(self._invocation.host.epoch_ms())

    def _tell_apart(self, hook: str, info: Any) -> None:
        """Not as workflow code, where a task or a timer that a plugin made would take a position."""
        self._context.copy().run(self._tell, hook, info)

    def _tell(self, hook: str, info: Any, *, unwinding: bool = False) -> None:
        # Ends go in reverse, so that plugins which set context variables nest properly.
        for plugin in reversed(self._plugins) if unwinding else self._plugins:
            try:
                getattr(plugin, hook)(info)
            except KeyboardInterrupt:
                raise
            except BaseException:
                if (id(plugin), hook) not in self._broken:  # once, as it may fail for each of 30,000 operations
                    self._broken.add((id(plugin), hook))
                    self._invocation.log.warning("%s.%s raised.", type(plugin).__name__, hook, exc_info=True)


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
