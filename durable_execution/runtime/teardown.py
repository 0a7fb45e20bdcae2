"""Ends every task of an invocation, so that none of its code runs later."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from .loop import WorkflowLoop
from .tasks import WorkflowTask

_ROUNDS = 100
"""Each durable call in a `finally` block takes one more cancellation. A loop that swallows them never ends."""


def cancel_workflow_tasks(loop: WorkflowLoop) -> bool:
    tasks = [task for task in asyncio.all_tasks(loop) if isinstance(task, WorkflowTask)]
    for task in tasks:
        task.cancel()
    return bool(tasks)


async def unwind_workflow(loop: WorkflowLoop) -> None:
    for _ in range(_ROUNDS):
        await asyncio.sleep(0)
        if not cancel_workflow_tasks(loop):
            return


async def stop_other_tasks(loop: WorkflowLoop, grace: float) -> None:
    """Stops abandoned bodies, tasks that bodies left behind, and asynchronous generators."""
    if tasks := set(loop.other_tasks):
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=grace)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(grace):
            await loop.shutdown_asyncgens()


def close_stubborn_tasks(loop: WorkflowLoop) -> None:
    """Left to the garbage collector, their `finally` blocks would run during some later invocation."""
    for task in asyncio.all_tasks(loop):
        stubborn: Any = task
        stubborn._log_destroy_pending = False
        with contextlib.suppress(Exception, asyncio.CancelledError):
            stubborn.get_coro().close()
