"""Moves payloads to and from a payload store, off the loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import SerializationError
from .termination import InvocationRetry

if TYPE_CHECKING:
    from .invocation import Invocation


class Transfers:
    """Each keeps the invocation open, and the last flush waits for them: an upload is part of finished work."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.running: set[asyncio.Task[None]] = set()

    def start(
        self, transfer: Callable[[], str], done: Callable[[str], None], failed: Callable[[SerializationError], object]
    ) -> None:
        invocation = self._invocation

        async def run() -> None:
            try:
                try:
                    text = await asyncio.to_thread(transfer)
                except SerializationError as lasting:
                    failed(lasting)
                else:
                    done(text)
            except Exception as error:
                retry = InvocationRetry(f"A payload could not be transferred, so Lambda must invoke again. {error}")
                retry.__cause__ = error
                invocation.termination.abort(retry)
            finally:
                self.running.discard(task)
                invocation.loop.poke()

        task = asyncio.Task(run(), loop=invocation.loop, context=invocation.loop.outside_context())
        self.running.add(task)

    async def finished(self) -> None:
        while self.running:
            await asyncio.wait(self.running)
