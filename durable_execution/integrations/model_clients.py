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
from weakref import WeakKeyDictionary, ref

M = TypeVar("M")

_LOOPS: WeakKeyDictionary[Any, ref[asyncio.AbstractEventLoop]] = WeakKeyDictionary()
"""The loop that each pool was last used on."""
_PREPARED = ContextVar("durable_model_client", default=False)
"""The hooks stay on a client, which other code may use too, so they act only in a step that asked for them."""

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
    _drop_stale_connections(http)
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


def _drop_stale_connections(http: object) -> None:
    """Each invocation has a new loop. A request on an old loop's connection is paid for, but cannot be read."""
    for transport in (getattr(http, "_transport", None), *getattr(http, "_mounts", {}).values()):
        pool: Any = getattr(transport, "_pool", None)
        if hasattr(pool, "_connections"):
            if pool in _LOOPS and ((last := _LOOPS[pool]()) is None or last.is_closed()):
                pool._connections.clear()  # closing them would need their loop, so the collector does it
            _LOOPS[pool] = ref(asyncio.get_running_loop())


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
