"""The connections behind models that are given by name.

The library keeps one pool for the process. But each invocation has a new event loop, and a connection that was kept
alive from an earlier one fails when it is next used.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from agents.models import openai_provider

_swapping = threading.RLock()
_latest = threading.local()


@contextmanager
def pool_of_this_invocation() -> Iterator[None]:
    """A client that the library makes in this block gets the running loop's pool."""
    loop = asyncio.get_running_loop()
    with _swapping:
        shared = openai_provider._http_client
        openai_provider._http_client = _latest.pool if getattr(_latest, "loop", None) is loop else None
        try:
            yield
        finally:
            _latest.loop, _latest.pool = loop, openai_provider._http_client
            openai_provider._http_client = shared
