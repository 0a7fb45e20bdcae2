"""A step: a body whose outcome is checkpointed, with retries."""

import logging
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from functools import cached_property
from typing import Any, assert_never

from ..cancellation import CancellationToken, TerminationReason
from ..durations import Duration, to_seconds, whole_seconds
from ..errors import SerializationError, StepInterruptedError
from ..protocol.fingerprints import fingerprint
from ..protocol.limits import DELAY_SECONDS
from ..protocol.records import PENDING, READY, STARTED, SUCCEEDED, ErrorObject
from ..retry import RetryPolicy
from ..runtime import Body, Call, Ending, Kernel, Operation, Raised, Returned, Scope, Stopped, log_failed_attempt
from ..serialization import UNDECLARED, Codec, Serializer
from ..serialization.offloading import OffloadingCodec
from .arguments import check_body, check_common, is_async, name_for, result_codec, retry_policy
from .outcomes import error_object, is_oversized, oversized_error, rebuilt_error, round_trip
from .stored import StoredOperation


class StepContext:
    """What a step, a submitter or a check is told about its attempt.

    ```python
    async def pay(step: StepContext, token: CancellationToken) -> None:
        step.logger.info("Attempt %d, with the key %s", step.attempt, step.idempotency_key)

    await ctx.step(pay)
    ```
    """

    _key_was_read = False

    def __init__(self, operation: Operation, attempt: int) -> None:
        self._operation = operation
        self.attempt = attempt
        """Counts from 1. An attempt that was cancelled or cut short by a crash keeps its number when it runs again."""

    @property
    def idempotency_key(self) -> str:
        """Unique to this operation in this execution, and the same for all its attempts."""
        self._key_was_read = True
        return self._operation.kernel.unique(self._operation.stem)

    @cached_property
    def logger(self) -> logging.LoggerAdapter[logging.Logger]:
        """Adds the execution's and the operation's fields to each line."""
        return self._operation.kernel.log.logger(self._operation, self.attempt)


class Step(StoredOperation):
    """The status of its record says what happens next.

    No record, or READY: a new attempt. STARTED: an attempt was cut short. PENDING: a delay runs. Else: the outcome.
    """

    type = "STEP"
    kind = "Step"
    has_body = True
    waits_at = PENDING
    suspends_for = TerminationReason.RETRY_SCHEDULED
    _start_stored = False

    def __init__(
        self,
        call: Call,
        body: Body,
        codec: Codec,
        retry: RetryPolicy,
        at_most_once: bool = False,
        leading: tuple[Any, ...] = (),
        undoes: bool = False,
    ) -> None:
        """The body is given `leading` before its `StepContext`. `undoes` says that it is a saga's undo step."""
        super().__init__(call, self.kind)
        self.body, self.codec, self.leading = body, codec, leading
        self.needs_only_its_record = type(codec) is not OffloadingCodec
        self._retry, self._at_most_once, self._undoes = retry, at_most_once, undoes

    async def result(self) -> Any:
        self.require_storable()
        self._variables = copy_context()
        record = await self.outcome()
        if record.status != SUCCEEDED:
            raise rebuilt_error(self, record.error)
        return self.stored_value()

    def launch(self) -> None:
        if self._at_most_once:
            self._launch_at_most_once()
        else:
            self.announce(again=self.status == READY)
            self.attempt(self.leading)

    def _launch_at_most_once(self) -> None:
        if self.status != STARTED:
            self._start_stored = True  # the service's reply launches the step again
            self.write(self.update("START"))
        elif self._start_stored:
            self._start_stored = False
            self.attempt(self.leading)
        else:
            self.on_error(
                StepInterruptedError(
                    f"The invocation ended during attempt {self.attempt_number} of the at-most-once {self}, "
                    "so its effect may or may not have happened."
                )
            )

    def attempt(self, leading: tuple[Any, ...]) -> None:
        self.run_attempt(self.body, (*leading, StepContext(self, self.attempt_number)), self._variables, self._conclude)

    def _conclude(self, ending: Ending) -> None:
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
                pass  # a cancelled step writes nothing, and stays STARTED
            case _:
                assert_never(ending)

    def on_value(self, payload: str, value: Any) -> None:
        self.payload, self._value = payload, value
        self.offload(payload, lambda stored: self.end_attempt("SUCCEED", Payload=stored), self.fail)

    def on_error(self, error: Exception) -> None:
        try:
            if (delay := self._retry(error, self.attempt_number)) is not None:
                seconds = policy_delay(delay)
                self.retry_after(seconds, Error=self._report(error, seconds))
                return
        except Exception as policy_error:
            if policy_error is not error:
                policy_error.__cause__ = error
            error = policy_error
        self.fail(error)

    def fail(self, error: Exception) -> None:
        self.end_attempt("FAIL", Error=self._report(error, None))

    def retry_after(self, seconds: int, **outcome: Any) -> None:
        self.end_attempt("RETRY", StepOptions={"NextAttemptDelaySeconds": seconds}, **outcome)

    def end_attempt(self, action: str, **fields: Any) -> None:
        self.write(self.update(action, **fields))

    def _report(self, error: Exception, retry_seconds: int | None) -> ErrorObject:
        """Logs the failure of the current attempt, and gives the error as it is to be stored."""
        stored = error_object(error)
        log_failed_attempt(self.kernel.log, self, self.attempt_number, stored, retry_seconds, undoes=self._undoes)
        return stored


def policy_delay(delay: Duration) -> int:
    return whole_seconds(to_seconds(delay, "The delay that the policy returned", limit=DELAY_SECONDS))


def plan_step(
    kernel: Kernel,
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
    seconds = None if timeout is None else to_seconds(timeout, "timeout=")
    body = Body(function, args, blocking, seconds, interrupt, at_most_once)
    codec = result_codec(function, result_type, serializer, kernel.options.serializer)
    label, policy = name_for(name, function), retry_policy(retry)
    given = fingerprint(function, args, callers_depth=2)
    return lambda scope: Step(
        Call(kernel, scope, label, token, key, given, args), body, codec, policy, at_most_once, undoes=undoes
    ).result()
