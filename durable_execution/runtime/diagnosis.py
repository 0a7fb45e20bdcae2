"""Explains why a workflow cannot go on."""

import asyncio
import os
from collections.abc import Iterable
from typing import Any

from ..cpython import LIBRARIES, OUR_FOLDER, awaiting_frames, callback_behind, calling_place
from ..errors import DurableError
from .loop.queues import QueueLoop

_SHOWN = 5
_RUNTIME = tuple(OUR_FOLDER + part + os.sep for part in ("runtime", "operations"))


class DeadlockError(DurableError):  # stored errors name it by its module, so it must stay here
    """Nothing can wake the workflow. It fails the execution, which would otherwise idle until it timed out."""


def is_the_runtimes(error: BaseException) -> bool:
    """Whether the callback that this error escaped from was the runtime's, whose work is now left undone."""
    code = callback_behind(error)
    if code is None or code.co_qualname.startswith(("WorkflowLoop.", "QueueLoop.")):  # the user may schedule those
        return False
    return code.co_filename.startswith(_RUNTIME)


def deadlock_error(loop: QueueLoop) -> DeadlockError:
    return DeadlockError(
        f"The workflow is waiting, but no step, wait, callback, invoke or timer is pending. {_awaited(loop)} "
        "Have workflow code set what is awaited: a body that did so is skipped on replay."
    )


def busy_loop_error(loop: QueueLoop) -> DeadlockError:
    return DeadlockError(
        f"Workflow code is looping without ever waiting, so no operation can start or finish. {_awaited(loop)} "
        "Await the task instead of polling with asyncio.sleep(0), and do not retry after OperationCanceledError."
    )


def swallowed_stop_error() -> DeadlockError:
    file, line = calling_place()
    return DeadlockError(
        "A task was cancelled because its context or saga ended, but it swallowed that and goes on. "
        f"It is at: {file}:{line}. Write `except Exception:` in place of `except:`."
    )


def _awaited(loop: QueueLoop) -> str:
    return where(loop.workflow_tasks())


def where(tasks: Iterable[asyncio.Task[Any]]) -> str:
    places = sorted({place for task in tasks if (place := _place(task))})
    more = f"; and {len(places) - _SHOWN} more" if len(places) > _SHOWN else ""
    return f"It is at: {'; '.join(places[:_SHOWN])}{more}."


def _place(task: asyncio.Task[Any]) -> str | None:
    """The innermost line of the user's code in a task, and what that line awaits."""
    place, awaited = None, None
    for code, line in awaiting_frames(task):
        if not code.co_filename.startswith(LIBRARIES):
            place, awaited = f"{code.co_name} ({os.path.basename(code.co_filename)}:{line})", None
        elif awaited is None:
            awaited = code.co_qualname
    return place and f"{place} awaiting {awaited or 'a future'}"
