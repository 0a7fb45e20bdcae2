"""Keeps a model's client that outlives an invocation from using that invocation's connections.

Each invocation has a new event loop. A request on an old loop's connection is sent, and paid for, but its answer cannot
be read.
"""

import asyncio
from typing import Any
from weakref import WeakKeyDictionary, ref

_LOOPS: WeakKeyDictionary[Any, ref[asyncio.AbstractEventLoop]] = WeakKeyDictionary()
"""The loop that each pool was last used on."""


def drop_stale(client: object) -> None:
    """For clients that are built on httpx as OpenAI's and Anthropic's are. They offer no public way to their pools."""
    http = getattr(client, "_client", None)
    for transport in (getattr(http, "_transport", None), *getattr(http, "_mounts", {}).values()):
        pool: Any = getattr(transport, "_pool", None)
        if hasattr(pool, "_connections"):
            if pool in _LOOPS and ((last := _LOOPS[pool]()) is None or last.is_closed()):
                pool._connections.clear()  # closing them would need their loop, so the collector does it
            _LOOPS[pool] = ref(asyncio.get_running_loop())
