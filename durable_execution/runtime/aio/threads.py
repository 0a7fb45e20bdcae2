"""The jobs that workflow code gives to threads. They are not durable, but a replay must wait for them."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from ...cpython import anyio_job_of
from ..core import Core
from ..loop.queues import QueueLoop

_HOLD_SECONDS = 1.0


class ThreadJob(asyncio.Future[Any]):
    """Never ends while workflow code runs. asyncio would end it at once if the thread was quick, which is chance."""

    def set_result(self, result: Any) -> None:
        self._end(super().set_result, result)

    def set_exception(self, exception: Any) -> None:
        self._end(super().set_exception, exception)

    def _end(self, set_outcome: Callable[[Any], None], outcome: Any) -> None:
        loop = cast(QueueLoop, self.get_loop())
        if loop.workflow_thread is None:
            set_outcome(outcome)
        else:
            loop.defer(lambda: None if self.done() else set_outcome(outcome))


class WorkflowThreads:
    """For its first second, a job holds back all events, and the results of younger jobs.

    So a quick job ends at the same point of the workflow on every replay, however the threads are scheduled.
    """

    def __init__(self, core: Core) -> None:
        self._core, self._loop = core, core.loop
        self.running = 0
        self.held: dict[asyncio.Future[Any], list[asyncio.Handle]] = {}
        """For each young job, the callbacks that its end has not been allowed to run yet."""

    def add(self, job: asyncio.Future[Any]) -> None:
        loop = self._loop
        self._core.log.warn_not_durable("a thread")
        self.running += 1
        loop.thread_jobs += 1
        in_order = self._core.state.id_format > 1  # format 1 gives results out as they come
        if in_order:
            self.held[job] = []
        self._core.holds.take(job)
        limit = loop.after(_HOLD_SECONDS, partial(self._release, job))

        def done(_: object) -> None:
            self.running -= 1
            loop.thread_jobs -= 1
            limit.cancel()
            if not in_order:
                self._release(job)
            loop.poke()

        job.add_done_callback(done, context=loop.outside_context())

    def holds_back(self, subject: object, wake_up: asyncio.Handle) -> bool:
        """Keeps the callback for later if `subject` is a young job that has ended."""
        if isinstance(subject, asyncio.Future) and subject in self.held and subject.done() and not subject.cancelled():
            self.held[subject].append(wake_up)
            return True
        return False

    def on_idle(self) -> bool:
        """Takes up anyio's new jobs, and wakes what waits for the oldest job. Returns whether that job had ended."""
        frames, self._loop.anyio_threads = self._loop.anyio_threads, []
        for frame in frames:
            if (job := anyio_job_of(frame)) is not None and not job.done():
                self.add(job)
        if (oldest := next(iter(self.held), None)) is None or not oldest.done():
            return False
        self._release(oldest)
        return True

    def _release(self, job: asyncio.Future[Any]) -> None:
        for handle in self.held.pop(job, ()):
            self._loop.run_in_workflow(handle)
        self._core.holds.release(job)
