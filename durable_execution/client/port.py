"""Lets the blocking client run the code in `chains/`."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from botocore.exceptions import BotoCoreError, ClientError

from ..protocol.boto import service_error
from ..protocol.port import Wire, finish
from ..protocol.transport import ServiceError
from .calls import Calls, is_outage

T = TypeVar("T")

_REQUIRED = {"get_durable_execution": "Status", "get_durable_execution_history": "Events"}


class ClientPort:
    """None of its coroutines gives way to an event loop."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def call(self, method: str, parameters: Wire) -> Wire:
        try:
            reply = self._calls(method, **parameters)
        except ClientError as error:
            raise service_error(error) from error
        except BotoCoreError as error:
            if not is_outage(error):
                raise
            raise ServiceError(0, type(error).__name__, str(error)) from error
        if method in _REQUIRED:
            self._calls.require(reply, _REQUIRED[method])
        return reply

    async def run(self, blocking: Callable[[], T]) -> T:
        return blocking()

    async def pause(self, seconds: float, longest: float) -> None:
        self._calls.clock.pause(seconds, longest)

    def monotonic(self) -> float:
        return self._calls.clock.monotonic()

    def finish(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Runs it to its end. What the service refuses is raised as botocore's error."""
        try:
            return finish(coroutine)
        except ServiceError as error:
            refusal = error.__cause__ or self._calls.as_client_error(error, "Invoke")
        raise refusal
