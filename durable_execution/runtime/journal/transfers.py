"""Moves payloads to and from a payload store, off the loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import copy_context

from ...errors import SerializationError
from ..loop.queues import QueueLoop
from ..termination import Phase, TerminationManager, retry_because

_THREADS = 8


class Transfers:
    """Each keeps the invocation open. The last flush waits for uploads, which are part of finished work."""

    def __init__(self, loop: QueueLoop, termination: TerminationManager) -> None:
        self._loop, self._termination = loop, termination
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
        """Calls `transfer` on a thread, and then `done` or `failed` on the loop."""
        if self._executor is None:
            from concurrent.futures import ThreadPoolExecutor

            # Bodies could fill the loop's own pool while they wait for something that a transfer holds back.
            self._executor = ThreadPoolExecutor(_THREADS, "durable-transfer")

        async def run() -> None:
            try:
                text = await self._loop.run_in_executor(self._executor, copy_context().run, transfer)
            except SerializationError as lasting:
                failed(lasting)
            except Exception as error:
                self._termination.abort(retry_because("A payload could not be transferred", error))
            else:
                done(text)

        def ended(task: asyncio.Task[None]) -> None:
            del self.running[task]
            if not task.cancelled() and (error := task.exception()) is not None:
                self._termination.abort(error)
            self._loop.poke()

        task = self._loop.start(run())
        task.add_done_callback(ended, context=self._loop.outside_context())
        self.running[task] = upload

    async def finished(self, seconds_left: Callable[[], float | None]) -> None:
        if self._executor is None:
            return
        uploads = [task for task, upload in self.running.items() if upload]
        if uploads and self._termination.phase is not Phase.CUT_OFF:
            await asyncio.wait(uploads, timeout=seconds_left())
        if unwanted := list(self.running):
            for task in unwanted:
                task.cancel()
            await asyncio.wait(unwanted)
        self._executor.shutdown(wait=False)
