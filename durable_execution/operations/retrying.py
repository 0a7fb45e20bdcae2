"""`retry=` for invokes and child contexts. Each attempt is an operation of its own, with a wait before it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from ..cancellation import involves_cancellation, unfold
from ..errors import InvokeError, NonDeterminismError, SerializationError
from ..protocol.records import STOPPED
from ..retry import RetryPolicy
from ..runtime import Call
from .arguments import retry_policy
from .invoke import CONTINUED
from .step import policy_delay
from .wait import Wait

Attempt = Callable[[Call], Callable[[], Coroutine[Any, Any, Any]]]
"""Makes the operation, and gives the way to await it."""


def check_retry(retry: RetryPolicy | None) -> None:
    if retry is not None:
        retry_policy(retry)


def with_retries(
    call: Call, attempt: Attempt, retry: RetryPolicy | None, *, only: type[Exception] = Exception
) -> Coroutine[Any, Any, Any]:
    """The first attempt has the call's own position, so `retry=` can be added under running executions."""
    if retry is None:
        return attempt(call)()
    call.position = call.take_position()
    return _retry(call, attempt(call), attempt, retry, only)


async def _retry(
    call: Call,
    attempting: Callable[[], Coroutine[Any, Any, Any]],
    attempt: Attempt,
    retry: RetryPolicy,
    only: type[Exception],
) -> Any:
    assert call.position is not None
    kernel, (scope, kind, index, path) = call.kernel, call.position
    inherited, task = kernel.scope("A retry", keyed=True).token, asyncio.current_task()
    cancels = task.cancelling() if task else 0
    number = 1
    while True:
        try:
            return await attempting()
        except only as error:
            # A failure that comes with a cancel is a cleanup that failed, and another attempt would only hide it.
            tokens_fired = inherited.is_cancelled or (call.token is not None and call.token.is_cancelled)
            if tokens_fired or (task and task.cancelling() > cancels) or not _may_repeat(error):
                raise
            if (delay := retry(error, number)) is None:
                raise
            seconds = policy_delay(delay)
            logger = kernel.log.logger(is_muted=kernel.is_muted)
            logger.warning(
                "Attempt %d of %s failed. It is retried in %d s.", number, _label(call), seconds, exc_info=error
            )
        number += 1
        here = kernel.scope("A retry", keyed=True)
        pause = Call(kernel, here, None, call.token, position=(scope, kind, index, f"{path}/retry.{number}/wait"))
        await Wait(pause, seconds=seconds).elapse()
        again = (scope, kind, index, f"{path}/retry.{number}")
        attempting = attempt(Call(kernel, here, call.name, call.token, None, call.fingerprint, call.args, again))


def _label(call: Call) -> str:
    return "an invoke or a child context" if call.name is None else repr(call.name)


def _may_repeat(error: Exception) -> bool:
    """Not after somebody ended the child on purpose, while it goes on, or if the same work would fail alike."""
    if involves_cancellation(error) or isinstance(error, SerializationError):
        return False
    for part in unfold(error):
        if isinstance(part, NonDeterminismError):
            return False
        if isinstance(part, InvokeError) and (
            part.status in (CONTINUED, STOPPED) or part.error_type == "ExecutionCanceled"
        ):
            return False
    return True
