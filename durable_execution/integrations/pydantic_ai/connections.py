"""Keeps a model object that outlives an invocation from using that invocation's connections.

Each invocation has a new event loop. A request on an old loop's connection is sent, and paid for, but its answer cannot
be read.
"""

import asyncio
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary, ref

from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

_LOOPS: WeakKeyDictionary[Any, ref[asyncio.AbstractEventLoop]] = WeakKeyDictionary()
"""The loop that each pool was last used on."""


def drop_stale(model: Model) -> None:
    for pool in _pools(model):
        if pool in _LOOPS and ((last := _LOOPS[pool]()) is None or last.is_closed()):
            pool._connections.clear()  # closing them would need their loop, so the collector does it
        _LOOPS[pool] = ref(asyncio.get_running_loop())


def _pools(model: Model) -> Iterator[Any]:
    """httpx's pools, in clients that are built as OpenAI's and Anthropic's are. They offer no public way there."""
    if isinstance(model, WrapperModel):
        yield from _pools(model.wrapped)
    elif isinstance(model, FallbackModel):
        for each in model.models:
            yield from _pools(each)
    elif model.provider is not None:
        http = getattr(model.provider.client, "_client", None)
        for transport in (getattr(http, "_transport", None), *getattr(http, "_mounts", {}).values()):
            if hasattr(pool := getattr(transport, "_pool", None), "_connections"):
                yield pool
