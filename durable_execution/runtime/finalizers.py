"""Keeps what the garbage collector runs apart from the workflow code that it happens to interrupt."""

from __future__ import annotations

import asyncio
import gc
from typing import Any


class Collectable:
    """A loop on which no code counts as workflow code during a collection."""

    workflow_thread: int | None = None
    """The loop's thread while it runs workflow code, else None."""
    collecting = False
    _interrupted: int | None = None

    def __init__(self) -> None:
        if _on_collection not in gc.callbacks:
            gc.callbacks.append(_on_collection)


def _on_collection(phase: str, _info: dict[str, Any]) -> None:
    if isinstance(loop := asyncio._get_running_loop(), Collectable):
        loop.collecting = phase == "start"
        if loop.collecting:
            loop._interrupted, loop.workflow_thread = loop.workflow_thread, None
        else:
            loop.workflow_thread = loop._interrupted
