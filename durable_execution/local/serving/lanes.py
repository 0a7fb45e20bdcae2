"""Hands out workers so that no call waits for the worker that is waiting for it.

Each depth has its own pool. A call made from outside runs at depth 0, and one that a worker waits for runs one deeper.
"""

import asyncio
import dataclasses
import hashlib
import re
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any

from durable_execution.local.serving.functions import Function
from durable_execution.local.serving.workers import OnLog, Worker, WorkerPool

MAX_DEPTH = 8

# AWS's SDKs put this setting in their User-Agent, which is how a worker's calls are told from others.
_APP_ID = "AWS_SDK_UA_APP_ID"
_APP = "durable-execution-depth-"

Work = Callable[[Worker], Awaitable[None]]


def depth_for(user_agent: str) -> int:
    """The depth at which to run a call that this client waits for."""
    worker = re.search(f"app/{_APP}([0-9])", user_agent)
    return int(worker[1]) + 1 if worker else 0


def mark_of(function: str) -> str:
    """Stands for the function in its workers' calls. botocore warns of an app id that is over 50 characters."""
    return hashlib.sha256(function.encode()).hexdigest()[:16]


def caller_mark(user_agent: str) -> str | None:
    worker = re.search(f"app/{_APP}[0-9]-([0-9a-f]+)", user_agent)
    return worker[1] if worker else None


@dataclasses.dataclass
class _Waiting:
    function: Function
    depth: int
    work: Work
    task: asyncio.Task[None]


class Lanes:
    def __init__(self, url: str, max_workers: int, on_log: OnLog, on_failure: Callable[[BaseException], None]) -> None:
        self._pools = [WorkerPool(url, max_workers, on_log) for _ in range(MAX_DEPTH + 1)]
        self._on_failure = on_failure
        self._waiting: dict[Hashable, _Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    def submit(self, key: Hashable, function: Function, depth: int, work: Work) -> None:
        """Runs `work` once a worker is free. Does nothing if work with this key is waiting for one."""
        if key not in self._waiting and not self._closed:
            self._waiting[key] = _Waiting(function, depth, work, self._spawn(self._run(key, function, depth, work)))

    def deepen(self, key: Hashable, depth: int) -> None:
        """Moves work that is still waiting, now that a worker turns out to wait for it."""
        if (waiting := self._waiting.get(key)) and waiting.depth < depth:
            waiting.task.cancel()
            del self._waiting[key]
            self.submit(key, waiting.function, depth, waiting.work)

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(pool.close() for pool in self._pools))

    async def _run(self, key: Hashable, function: Function, depth: int, work: Work) -> None:
        app_id = f"{_APP}{depth}-{mark_of(function.name)}"
        marked = dataclasses.replace(function, environment={**function.environment, _APP_ID: app_id})
        async with self._pools[depth].reserve(marked) as worker:
            del self._waiting[key]
            await work(worker)

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_failure(error)
