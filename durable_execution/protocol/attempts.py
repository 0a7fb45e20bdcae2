"""How long one attempt at a call may take."""

import contextvars
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from durable_execution.protocol.transport import Reaction, ServiceError, Transport

ATTEMPT_SECONDS = 30.0
"""A read timeout starts again with every byte, so it does not bound a reply that trickles in."""
LAST_RETRY_SECONDS = 1.0
"""With less of the invocation left, the pause before a retry could use it all up."""


class _Attempt:
    def __init__(self, remaining: Callable[[], float]) -> None:
        self._remaining = remaining
        self._deadline: float | None = None

    def seconds_left(self) -> float:
        now = time.monotonic()
        if self._deadline is None:  # not sooner, so that a cold start's imports do not count
            # The other half is for a retry on a new connection.
            self._deadline = now + min(ATTEMPT_SECONDS, self._remaining() / 2)
        return self._deadline - now


_attempt: contextvars.ContextVar[_Attempt] = contextvars.ContextVar("attempt")


class _OutOfTime(ServiceError):
    @property
    def reaction(self) -> Reaction:
        return Reaction.RETRY_INVOCATION


class TimedTransport:
    """Keeps one invocation's calls within the function's timeout."""

    def __init__(self, transport: Transport, lambda_context: Any) -> None:
        self._transport = transport
        self._remaining_ms = getattr(lambda_context, "get_remaining_time_in_millis", None)

    def checkpoint(self, execution_arn: str, request: bytes) -> dict[str, Any]:
        return self._call(self._transport.checkpoint, execution_arn, request)

    def get_state(self, execution_arn: str, checkpoint_token: str, marker: str) -> dict[str, Any]:
        return self._call(self._transport.get_state, execution_arn, checkpoint_token, marker)

    def _remaining(self) -> float:
        # A context that is not Lambda's may have no clock, or a stopped one.
        left = self._remaining_ms and self._remaining_ms()
        return left / 1000 if isinstance(left, int | float) and left > 0 else math.inf

    def _call(self, method: Callable[..., dict[str, Any]], *arguments: object) -> dict[str, Any]:
        token = _attempt.set(_Attempt(self._remaining))
        try:
            return method(*arguments)
        except ServiceError as error:
            if error.reaction is Reaction.RETRY_CALL and self._remaining() < LAST_RETRY_SECONDS:
                message = f"{error.message} (The function's timeout is too near for a retry.)"
                raise _OutOfTime(error.status, error.code, message) from error
            raise
        finally:
            _attempt.reset(token)


def seconds_left() -> float:
    """What remains of the current attempt, as a timeout for a socket. Raises TimeoutError if nothing does."""
    attempt = _attempt.get(None)
    if (left := ATTEMPT_SECONDS if attempt is None else attempt.seconds_left()) <= 0:
        raise TimeoutError("No whole reply came in time.")
    return left


def within_limit(call: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """For a call whose sockets are out of reach. Once it is overdue, it is left to end on its own thread."""
    from concurrent.futures import Future

    outcome: Future[dict[str, Any]] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        limit = seconds_left()
    except TimeoutError as error:
        raise ServiceError(0, "TimeoutError", str(error)) from None
    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), name="durable-call", daemon=True)
    thread.start()
    thread.join(limit)
    if not outcome.done():
        raise ServiceError(0, "TimeoutError", f"No whole reply came within {limit:.3g} s.")
    return outcome.result()
