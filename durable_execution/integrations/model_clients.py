"""Prepares a model's client for a step: no dead connection, no retries of its own, and no stream taken for whole.

It knows clients that are built on httpx as OpenAI's and Anthropic's are, and boto3's. Any other is left as it is.
"""

import asyncio
import copy
import re
from collections.abc import AsyncIterator
from contextlib import aclosing
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

M = TypeVar("M")

_PREPARED = ContextVar("durable_model_client", default=False)
"""A client keeps its hooks, and other code may use it too. They change outcomes only in a step that asked."""

_APIS = ("/chat/completions", "/responses", "/messages")
_ENDING = re.compile(
    rb'^data: ?\[DONE\]|"finish_reason": *"[^"]'
    rb'|"type": *"(message_stop|error|response\.(completed|incomplete|failed|error))"',
    re.MULTILINE,
)


def cut_short() -> ConnectionError:
    return ConnectionError("The model's stream ended before its response did.")


def prepare(client: Any) -> None:
    """Call in the step. The retries of a client on httpx are for the caller to turn off, as `prepared` does."""
    _PREPARED.set(True)
    http = getattr(client, "_client", None)
    for transport in (getattr(http, "_transport", None), *getattr(http, "_mounts", {}).values()):
        pool = getattr(transport, "_pool", None)
        if hasattr(pool, "_connections") and hasattr(pool, "aclose") and "aclose" not in vars(pool):
            _PoolsByLoop(pool)
    hooks = getattr(http, "event_hooks", None)
    if isinstance(hooks, dict) and hasattr(http, "aclose") and _require_ending not in hooks["response"]:
        hooks["response"].append(_require_ending)
    if type(client).__module__ == "botocore.client":
        service = client.meta.service_model.service_id.hyphenize()
        client.meta.events.register_first(f"needs-retry.{service}", _decline_retry, unique_id=__name__)


def prepared(client: M) -> M:
    """The client to use in its place. Its own retries would wait inside the step, and multiply the step's."""
    prepare(client)
    if not hasattr(client, "with_options") or not getattr(client, "max_retries", 0):
        return client
    twin = copy.copy(client)  # some clients' with_options() forgets their credentials
    for name in vars(client):
        if isinstance(getattr(type(client), name, None), cached_property):
            delattr(twin, name)  # such as `chat`, which refers to the original
    vars(twin)["max_retries"] = 0
    return twin


def with_prepared_clients(model: M, *names: str) -> M:
    """`names` are the attributes that may hold a client, or a part of one such as `client.chat.completions`."""
    changes = {}
    for name in names:
        held: Any = getattr(model, name, None)
        client = held._client if hasattr(getattr(held, "_client", None), "with_options") else held
        if (own := prepared(client)) is not client:
            changes[name] = own if client is held else type(held)(own)
    if changes:
        vars(model := copy.copy(model)).update(changes)
    return model


class _PoolsByLoop:
    """Each invocation has a new loop. A request on another loop's connection is paid for, but cannot be read."""

    def __init__(self, pool: Any) -> None:
        self._original = copy.copy(pool)
        self._pools: dict[asyncio.AbstractEventLoop, Any] = {}
        vars(pool).update(handle_async_request=self._handle, aclose=self._close)

    async def _handle(self, request: Any) -> Any:
        for loop in list(self._pools):
            if loop.is_closed():
                self._pools.pop(loop, None)  # closing its connections would need that loop, so the collector does it
        if (loop := asyncio.get_running_loop()) not in self._pools:
            self._pools[loop] = pool = copy.copy(self._original)
            pool._connections, pool._requests = [], []
        return await self._pools[loop].handle_async_request(request)

    async def _close(self) -> None:
        if (pool := self._pools.pop(asyncio.get_running_loop(), None)) is not None:
            await pool.aclose()


def _decline_retry(**details: object) -> bool | None:
    """botocore's own retries do not read `Retry-After`."""
    return False if _PREPARED.get() else None


async def _require_ending(response: Any) -> None:
    """When a proxy ends a stream early but cleanly, the frameworks make up the finish reason that it lacks."""
    is_stream = response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")
    if not (_PREPARED.get() and is_stream and response.request.url.path.endswith(_APIS)):
        return
    read = response.aiter_bytes

    async def checked(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        ended, unfinished = False, b""
        async with aclosing(read(*args, **kwargs)) as chunks:
            async for chunk in chunks:
                lines, _, unfinished = (unfinished + chunk).rpartition(b"\n")
                ended = ended or _ENDING.search(lines) is not None
                yield chunk
        if not ended and not _ENDING.match(unfinished):
            raise cut_short()

    response.aiter_bytes = checked
