"""Moves payloads to and from a payload store, off the loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from typing import TYPE_CHECKING

from ..errors import SerializationError
from .termination import InvocationRetry

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .invocation import Invocation

_THREADS = 8


class Transfers:
    """Each keeps the invocation open. The last flush waits for uploads, which are part of finished work."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._executor: Executor | None = None
        self.running: dict[asyncio.Task[None], bool] = {}
        """Whether each is an upload."""

    def start(
        self,
        transfer: Callable[[], str],
        done: Callable[[str], None],
        failed: Callable[[SerializationError], object],
        *,
        upload: bool,
    ) -> None:
        invocation = self._invocation
        if self._executor is None:
            from concurrent.futures import ThreadPoolExecutor

            # Not the loop's own pool: bodies may fill that, while they wait for what a transfer holds back.
            self._executor = ThreadPoolExecutor(_THREADS, "durable-transfer")

        async def run() -> None:
            try:
                text = await invocation.loop.run_in_executor(self._executor, copy_context().run, transfer)
            except SerializationError as lasting:
                failed(lasting)
            except Exception as error:
                retry = InvocationRetry(f"A payload could not be transferred, so Lambda must invoke again. {error}")
                retry.__cause__ = error
                invocation.termination.abort(retry)
            else:
                done(text)

        def ended(task: asyncio.Task[None]) -> None:
            del self.running[task]
            if not task.cancelled() and (error := task.exception()) is not None:
                invocation.termination.abort(error)
            invocation.loop.poke()

        task = invocation.loop.start(run())
        task.add_done_callback(ended, context=invocation.loop.outside_context())
        self.running[task] = upload

    async def finished(self) -> None:
        if self._executor is None:
            return
        uploads = [task for task, upload in self.running.items() if upload]
        if uploads and not self._invocation.checkpointer.closed:
            await asyncio.wait(uploads, timeout=self._seconds_left())
        if unwanted := list(self.running):
            for task in unwanted:
                task.cancel()
            await asyncio.wait(unwanted)
        self._executor.shutdown(wait=False)

    def _seconds_left(self) -> float | None:
        """The second half of `deadline_margin` is for the last flush."""
        if (margin := self._invocation.options.deadline_margin) is None:
            return None
        remaining: float = self._invocation.lambda_context.get_remaining_time_in_millis() / 1000
        return max(0, remaining - margin / 2)
