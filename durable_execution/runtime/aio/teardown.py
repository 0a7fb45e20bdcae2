"""Ends every task of an invocation, so that none of its code runs later."""

import asyncio
import contextlib
from contextvars import Context
from threading import get_ident
from typing import Any

from ... import cpython
from ..loop.queues import SCOPE
from .loop import WorkflowLoop

_ROUNDS = 100
"""Each durable call in a `finally` block takes one more cancellation. A loop that swallows them never ends."""


class InvocationEnded(BaseException):
    """Thrown into a task that outlasts every cancellation."""


def cancel_workflow_tasks(loop: WorkflowLoop) -> bool:
    tasks = loop.workflow_tasks()
    for task in tasks:
        task.cancel()
    return bool(tasks)


async def unwind_workflow(loop: WorkflowLoop) -> None:
    await _unwind_tasks(loop)
    for _ in range(_ROUNDS):  # closing one generator can let go of another
        if not loop.generators.close_all():
            return
        await _unwind_tasks(loop)


async def _unwind_tasks(loop: WorkflowLoop) -> None:
    for _ in range(_ROUNDS):
        await asyncio.sleep(0)
        if not cancel_workflow_tasks(loop):
            return


async def stop_other_tasks(loop: WorkflowLoop, grace: float) -> None:
    """Stops abandoned bodies, tasks that bodies left behind, and their asynchronous generators."""
    if tasks := set(loop.other_tasks):
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=grace)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(grace):
            await loop.shutdown_asyncgens()


def close_stubborn_tasks(loop: WorkflowLoop) -> list[asyncio.Task[Any]]:
    """Closes the tasks that are left, or the collector would run their `finally` blocks in some later invocation.

    Returns those that catch even this.
    """
    tasks = [task for task in asyncio.all_tasks(loop) | loop.other_tasks if not task.done()]
    survivors = [task for task in tasks if not Context().run(_close, loop, task)]
    for task in survivors:
        # Freeing it would close it with no loop running. Each await would then raise at once, and its loop never end.
        cpython.never_free(task)
    return survivors


def _close(loop: WorkflowLoop, task: Any) -> bool:
    """Runs the task's code as the loop would, so that each await in it gives control back."""
    SCOPE.set(loop.scope_of(task))
    loop.workflow_thread = get_ident()
    try:
        with cpython.running_by_hand(loop, task):
            for _ in range(_ROUNDS):
                task.get_coro().throw(InvocationEnded())
    except (Exception, BaseExceptionGroup, asyncio.CancelledError, InvocationEnded):
        return True
    finally:
        loop.workflow_thread = None
    return False
