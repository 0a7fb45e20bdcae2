"""A step: a body whose outcome is checkpointed, with retries."""

from __future__ import annotations

import logging
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from functools import cached_property
from typing import Any, assert_never

from ..cancellation import CancellationToken, TerminationReason
from ..durations import Duration, to_seconds, whole_seconds
from ..errors import SerializationError, StepInterruptedError
from ..protocol.fingerprints import fingerprint
from ..protocol.ids import Fingerprint
from ..protocol.limits import DELAY_SECONDS
from ..protocol.records import PENDING, READY, STARTED, SUCCEEDED, ErrorObject
from ..retry import RetryPolicy
from ..runtime.bodies import Attempt, Body, Ending, Raised, Returned, Stopped
from ..runtime.failure_log import log_failed_attempt
from ..runtime.invocation import Invocation
from ..runtime.log import ExecutionLogger
from ..runtime.operation import Call, Operation
from ..runtime.scope import Scope
from ..serialization import UNDECLARED, Codec, Serializer
from .arguments import check_body, check_common, is_async, name_for, result_codec, retry_policy
from .outcomes import error_object, is_oversized, oversized_error, rebuilt_error, round_trip
from .stored import StoredOperation


class StepContext:
    """What a step, a submitter or a check is told about its attempt."""

    _key_was_read = False

    def __init__(self, operation: Operation, attempt: int) -> None:
        self._operation = operation
        self.attempt = attempt
        """Counts from 1. An attempt that was cancelled or cut short by a crash keeps its number when it runs again."""

    @property
    def idempotency_key(self) -> str:
        """Unique to this operation in this execution, and the same for all its attempts."""
        self._key_was_read = True
        return self._operation.invocation.unique(self._operation.stem)

    @cached_property
    def logger(self) -> logging.LoggerAdapter[logging.Logger]:
        """Adds the execution's and the operation's fields to each line."""
        return ExecutionLogger(self._operation.invocation, self._operation, self.attempt)


class AttemptedOperation(StoredOperation):
    """A STEP in history, whose status says what happens next.

    none, READY: a new attempt. STARTED: an attempt was cut short. PENDING: a delay runs. Else: the outcome.
    """

    type = "STEP"
    has_body = True
    suspends_for = TerminationReason.RETRY_SCHEDULED

    body: Body
    undoes = False
    """Whether it is a saga's undo step."""
    _attempt: Attempt | None = None

    async def result(self) -> Any:
        self._callers_context = copy_context()
        record = await self.outcome()
        if record.status != SUCCEEDED:
            raise rebuilt_error(self, record.error)
        return self.stored_value()

    def is_with_service(self) -> bool:
        return self.status == PENDING

    @property
    def status(self) -> str | None:
        return None if self.record is None else self.record.status

    @property
    def attempt_number(self) -> int:
        return 1 if self.record is None else self.record.attempts + 1

    def withdraw(self) -> None:
        if self._attempt is not None and self.invocation.termination.reason is None:
            self._attempt.cancel("task cancelled")
        super().withdraw()

    def run_attempt(self, before: tuple[Any, ...], after: tuple[Any, ...]) -> None:
        self._attempt = attempt = Attempt(self, self.invocation.host.body_for(self, self.body), self._conclude)
        if self.invocation.claims.suspects_a_swap:
            given = fingerprint(None, after)
            attempt.if_finished.append(lambda: self._check_arguments(after, given))
        attempt.start((*before, StepContext(self, self.attempt_number), attempt.token, *after), self._callers_context)

    def _check_arguments(self, args: tuple[Any, ...], given: Fingerprint) -> None:
        if fingerprint(None, args) != given:
            self.invocation.claims.excuse_changes()

    def _conclude(self, ending: Ending) -> None:
        self._attempt = None
        match ending:
            case Returned(value=value):
                try:
                    payload, value = round_trip(self, self.codec, value)
                    if is_oversized(payload) and not self.will_offload(payload):
                        raise oversized_error(self, payload)
                except SerializationError as error:  # another attempt would repeat the effect and fail alike
                    self.fail(error)
                else:
                    self.on_value(payload, value)
            case Raised(error):
                self.on_error(error)
            case Stopped():
                pass
            case _:
                assert_never(ending)

    def on_value(self, payload: str, value: Any) -> None:
        self.payload, self._value = payload, value
        self.offload(payload, lambda stored: self.end_attempt("SUCCEED", Payload=stored), self.fail)

    def on_error(self, error: Exception) -> None:
        self.fail(error)

    def fail(self, error: Exception) -> None:
        self.end_attempt("FAIL", Error=self.report(error, None))

    def report(self, error: Exception, retry_seconds: int | None) -> ErrorObject:
        """Logs the failure of the current attempt, and gives the error as it is to be stored."""
        stored = error_object(error)
        log_failed_attempt(self, self.attempt_number, stored, retry_seconds, undoes=self.undoes)
        return stored

    def retry_after(self, seconds: int, **outcome: Any) -> None:
        self.end_attempt("RETRY", StepOptions={"NextAttemptDelaySeconds": seconds}, **outcome)

    def end_attempt(self, action: str, **fields: Any) -> None:
        self.write(self.update(action, **fields))


def policy_delay(delay: Duration) -> int:
    return whole_seconds(to_seconds(delay, "The delay that the policy returned", limit=DELAY_SECONDS))


class Step(AttemptedOperation):
    _start_stored = False

    def __init__(
        self,
        call: Call,
        body: Body,
        args: tuple[Any, ...],
        codec: Codec,
        retry: RetryPolicy,
        at_most_once: bool = False,
        leading: tuple[Any, ...] = (),
        undoes: bool = False,
    ) -> None:
        super().__init__(call, "Step")
        self.body = body
        self.codec = codec
        self.undoes = undoes
        self._leading = leading
        self._args = args
        self._retry = retry
        self._at_most_once = at_most_once

    def launch(self) -> None:
        if self._at_most_once:
            self._launch_at_most_once()
            return
        if self.status == READY:
            self.invocation.checkpointer.write_soon(self.update("START"))
        else:
            self.announce()
        self.run_attempt(self._leading, self._args)

    def _launch_at_most_once(self) -> None:
        if self.status != STARTED:
            self._start_stored = True  # the acknowledgement launches the step again
            self.write(self.update("START"))
        elif self._start_stored:
            self._start_stored = False
            self.run_attempt(self._leading, self._args)
        else:
            self.on_error(
                StepInterruptedError(
                    f"The invocation ended during attempt {self.attempt_number} of the at-most-once {self}, "
                    "so its effect may or may not have happened."
                )
            )

    def on_error(self, error: Exception) -> None:
        try:
            if (delay := self._retry(error, self.attempt_number)) is not None:
                seconds = policy_delay(delay)
                self.retry_after(seconds, Error=self.report(error, seconds))
                return
        except Exception as policy_error:
            if policy_error is not error:
                policy_error.__cause__ = error
            error = policy_error
        self.fail(error)


def plan_step(
    invocation: Invocation,
    call: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    *,
    name: str | None,
    key: str | None,
    retry: RetryPolicy | None,
    timeout: Duration | None,
    at_most_once: bool,
    token: CancellationToken | None = None,
    result_type: Any = UNDECLARED,
    serializer: Serializer | None = None,
    interrupt: bool | None = None,
    undoes: bool = False,
) -> Callable[[Scope], Coroutine[Any, Any, Any]]:
    """Checks a step's arguments now. The step takes its position when the returned function is called."""
    check_body(function, ("step", "token"), len(args), call)
    blocking = not is_async(function)
    check_common(name, token, key)
    body = Body(
        function, blocking, None if timeout is None else to_seconds(timeout, "timeout="), interrupt, at_most_once
    )
    codec = result_codec(function, result_type, serializer, invocation.options.serializer)
    label, policy = name_for(name, function), retry_policy(retry)
    given = fingerprint(function, args, callers_depth=2)
    return lambda scope: Step(
        Call(scope, label, token, key, given, args), body, args, codec, policy, at_most_once, undoes=undoes
    ).result()
