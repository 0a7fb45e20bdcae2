"""The jobs that workflow code gives to threads. They are not durable, but a replay must wait for them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from .invocation import Invocation
    from .loop import WorkflowLoop

_HOLD_SECONDS = 1.0


class ThreadJob(asyncio.Future[Any]):
    """Never ends within workflow code. asyncio would end it at once if the thread was quick, which is up to chance."""

    def set_result(self, result: Any) -> None:
        self._end(super().set_result, result)

    def set_exception(self, exception: Any) -> None:
        self._end(super().set_exception, exception)

    def _end(self, set_outcome: Callable[[Any], None], outcome: Any) -> None:
        loop = cast("WorkflowLoop", self.get_loop())
        if loop.workflow_thread is None:
            set_outcome(outcome)
        else:
            loop.defer(lambda: None if self.done() else set_outcome(outcome))


class WorkflowThreads:
    """For its first second, a job holds back all events, and the results of younger jobs.

    So a quick job ends at the same point of the workflow on every replay, however the threads are scheduled.
    """

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._loop = invocation.loop
        self.running = 0

    def add(self, job: asyncio.Future[Any]) -> None:
        loop = self._loop
        self._invocation.warn_not_durable("a thread")
        self.running += 1
        loop.thread_jobs += 1
        in_order = self._invocation.claims.id_format > 1  # format 1 has always had results as they came
        if in_order:
            loop.held_wake_ups[job] = []
        self._invocation.scheduler.hold(job)
        limit = loop.after(_HOLD_SECONDS, partial(self._release, job))

        def done(_: object) -> None:
            self.running -= 1
            loop.thread_jobs -= 1
            limit.cancel()
            if not in_order:
                self._release(job)
            loop.poke()

        job.add_done_callback(done, context=loop.outside_context())

    def release_next(self) -> bool:
        """Wakes what waits for the oldest job, if that has ended. Returns whether it has."""
        job = next(iter(self._loop.held_wake_ups))
        if job.done():
            self._release(job)
        return job.done()

    def _release(self, job: asyncio.Future[Any]) -> None:
        for handle in self._loop.held_wake_ups.pop(job, ()):
            self._loop.run_in_workflow(handle)
        self._invocation.scheduler.release(job)
