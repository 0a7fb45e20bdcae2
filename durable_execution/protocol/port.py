"""The way to the rest of Lambda's API: starting executions, reading them and answering their callbacks."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from .transport import Reaction, ServiceError

T = TypeVar("T")
Wire = dict[str, Any]

NOT_FOUND = "ResourceNotFoundException"


class Port(Protocol):
    """The client, an invocation and the local runner each have one, so that they share the code in `chains/`."""

    async def call(self, method: str, parameters: Wire) -> Wire:
        """Makes the call that boto3 names so. Timestamps are epoch seconds, and a failure is a `ServiceError`.

        An invocation's port also takes a `TraceHeader` for `invoke`, for which boto3 has no parameter.
        """

    async def run(self, blocking: Callable[[], T]) -> T:
        """Calls a function that blocks."""

    async def pause(self, seconds: float, longest: float) -> None:
        """Waits `seconds` before a poll. One that knows when there is news waits for that instead, up to `longest`."""

    def monotonic(self) -> float: ...


def may_pass(error: ServiceError) -> bool:
    """Whether the same call may well work later. If it was a write, it may also have taken effect."""
    return error.reaction is Reaction.RETRY_CALL


def is_closed(error: ServiceError) -> bool:
    """Whether a callback was answered before, or its execution has ended."""
    return error.code in ("CallbackTimeoutException", NOT_FOUND)


def is_denied(error: ServiceError) -> bool:
    return error.status == 403


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine whose port blocks, and so never gives way to an event loop."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    coroutine.close()
    raise RuntimeError("A blocking port awaited something.")
