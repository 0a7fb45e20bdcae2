"""The port of an invocation on Lambda: boto3 calls, made on threads and within the service's rate limits."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

from botocore.exceptions import ClientError

from . import failures, settings
from .boto import service_error, wire_reply
from .http import configured_session
from .limits import seconds_between
from .port import Wire

T = TypeVar("T")

_LONGEST_PAUSE = 1.0
"""An invocation pays for its time."""
_lock = threading.Lock()
_trace_header: ContextVar[str | None] = ContextVar("trace_header", default=None)


class LambdaPort:
    def __init__(self, client: Any) -> None:
        """Without a client, it makes one from the settings."""
        self._client = client
        self._next_turns: dict[str, float] = {}

    async def call(self, method: str, parameters: Wire) -> Wire:
        now = time.monotonic()
        turn = max(now, self._next_turns.get(method, now))
        self._next_turns[method] = turn + seconds_between(method)
        await asyncio.sleep(turn - now)
        return await asyncio.to_thread(self._call, method, parameters)

    def _call(self, method: str, parameters: Wire) -> Wire:
        try:
            with _lock:
                client = self._client or _client_for(
                    (os.getpid(), settings.fingerprint(), settings.environment_credentials())
                )
                if "TraceHeader" in parameters:
                    parameters = dict(parameters)
                    _trace_header.set(parameters.pop("TraceHeader"))  # this call has its own copy of the variables
                    client.meta.events.register("before-sign.lambda.Invoke", _add_trace_header, unique_id=__name__)
            return wire_reply(getattr(client, method)(**parameters))
        except ClientError as error:
            raise service_error(error) from error
        except Exception as error:  # credential providers and botocore's parser share no base class
            raise failures.unanswered(error) from error

    async def run(self, blocking: Callable[[], T]) -> T:
        return await asyncio.to_thread(blocking)

    async def pause(self, seconds: float, longest: float) -> None:
        await asyncio.sleep(min(seconds, _LONGEST_PAUSE))

    def monotonic(self) -> float:
        return time.monotonic()


def _add_trace_header(request: Any, **_: object) -> None:
    if (header := _trace_header.get()) is not None:
        del request.headers["X-Amzn-Trace-Id"]  # botocore has put the invocation's own there
        request.headers["X-Amzn-Trace-Id"] = header


@lru_cache(maxsize=1)
def _client_for(_settings: Hashable) -> Any:
    return configured_session().create_client("lambda")
