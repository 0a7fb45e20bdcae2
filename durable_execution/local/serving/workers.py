"""Runs functions in reused worker processes, as Lambda runs them in sandboxes."""

from __future__ import annotations

import asyncio
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from durable_execution.local.records import error_object
from durable_execution.local.serving.functions import Function
from durable_execution.local.serving.worker_output import OnLog
from durable_execution.local.serving.worker_process import Outcome, Process

__all__ = ["OnLog", "Outcome", "Worker", "WorkerPool"]

_RESUME_SECONDS = 10
"""A suspended execution often resumes soon. By age alone, its worker would go before one whose execution has ended."""


class WorkerPool:
    def __init__(self, endpoint_url: str, max_workers: int, on_log: OnLog) -> None:
        if max_workers < 1:
            raise ValueError(f"max_workers must be at least 1, not {max_workers}.")
        self._endpoint_url = endpoint_url
        self._max_workers = max_workers
        self._on_log = on_log
        self._slots = asyncio.Semaphore(max_workers)
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []  # the longest idle first
        self._closed = False

    @asynccontextmanager
    async def reserve(self, function: Function) -> AsyncIterator[Worker]:
        """Waits for a free worker. Callers are served in order."""
        async with self._slots:
            if self._closed:
                raise RuntimeError("The worker pool is closed.")
            worker = self._take(function)
            try:
                yield worker
            finally:
                self._idle.append(worker)

    async def close(self) -> None:
        """Kills every process. A call in flight ends with Runtime.ExitError, so cancel those first."""
        self._closed = True
        await asyncio.gather(*(worker.close() for worker in self._workers))

    def _take(self, function: Function) -> Worker:
        """A warm worker, else one without a process, else a new one, else the one least likely to be missed."""
        free = [worker for worker in self._idle if worker.is_running and worker.function == function]
        free = free or [worker for worker in self._idle if not worker.is_running]
        if not free and len(self._workers) < self._max_workers:
            self._workers.append(Worker(function, self._endpoint_url, self._on_log))
            return self._workers[-1]
        worker = free[-1] if free else min(self._idle, key=lambda idle: idle.wanted_until)
        self._idle.remove(worker)
        worker.function = function
        return worker


class Worker:
    """One place in the pool. It holds at most one process, and replaces it when need be."""

    def __init__(self, function: Function, endpoint_url: str, on_log: OnLog) -> None:
        self.function = function
        self.wanted_until = 0.0
        self._endpoint_url = endpoint_url
        self._on_log = on_log
        self._process: Process | None = None
        self._replacing = asyncio.Lock()
        self._closed = False

    @property
    def is_running(self) -> bool:
        return self._process is not None and not self._process.killed

    async def invoke(
        self,
        event: bytes,
        *,
        request_id: str,
        qualifier: str | None = None,
        tenant_id: str | None = None,
        trace_header: str | None = None,
    ) -> Outcome:
        """Calls the handler once. Cancelling this kills the process."""
        try:
            process = await self._usable_process()
        except OSError as error:
            return _failure("Runtime.InvalidEntrypoint", request_id, f"The worker could not start: {error}")
        try:
            outcome = await process.call(event, request_id, qualifier, tenant_id, trace_header)
        except TimeoutError:
            await process.stop()
            return _failure("Sandbox.Timedout", request_id, f"Task timed out after {self.function.timeout:.2f} seconds")
        except (EOFError, ConnectionError):
            return _failure("Runtime.ExitError", request_id, _exit_reason(await process.stop()))
        except BaseException:
            await process.stop()
            raise
        # Only a hint, so the reply is not parsed.
        suspended = b'"PENDING"' in (outcome.result or b"")[:64]
        self.wanted_until = time.monotonic() + (_RESUME_SECONDS if suspended else 0)
        return outcome

    async def close(self) -> None:
        self._closed = True
        async with self._replacing:
            if self._process:
                await self._process.stop()

    async def _usable_process(self) -> Process:
        async with self._replacing:
            if self._closed:
                raise RuntimeError("The worker pool is closed.")
            if self._process:
                if self._process.can_run(self.function):
                    return self._process
                await self._process.stop()
            self._process = await Process.start(self.function, self._endpoint_url, self._on_log)
            return self._process


def _exit_reason(status: int) -> str:
    if status == 0:
        return "Runtime exited without providing a reason"
    if status > 0:
        return f"Runtime exited with error: exit status {status}"
    return f"Runtime exited with error: signal: {str(signal.strsignal(-status)).lower()}"


def _failure(error_type: str, request_id: str, message: str) -> Outcome:
    return Outcome(error=error_object(error_type, f"RequestId: {request_id} Error: {message}"))
