"""Explains why a workflow cannot go on."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..cpython import ASYNCIO_FOLDER, OUR_FOLDER, calling_place
from ..errors import DurableError
from ..protocol.limits import EXECUTION_OPERATIONS

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation
    from .scope import Scope

LIBRARIES = (ASYNCIO_FOLDER, OUR_FOLDER)
_SHOWN = 5
_CALLS_AFTER_STOP = 100
_RUNTIME = tuple(OUR_FOLDER + part + os.sep for part in ("runtime", "operations"))


class DeadlockError(DurableError):
    """Nothing can wake the workflow. It fails the execution, which would otherwise idle until it timed out."""


def is_the_runtimes(error: BaseException) -> bool:
    """For an error that escaped a callback: whether that was one of the runtime's, whose work is now left undone."""
    callback = error.__traceback__ and error.__traceback__.tb_next  # the first frame is the loop's
    if callback is None or callback.tb_frame.f_code.co_qualname.startswith("WorkflowLoop."):
        return False
    return callback.tb_frame.f_code.co_filename.startswith(_RUNTIME)


def deadlock_error(invocation: Invocation) -> DeadlockError:
    return DeadlockError(
        f"The workflow is waiting, but no step, wait, callback, invoke or timer is pending. {_awaited(invocation)} "
        "Have workflow code set what is awaited: a body that did so is skipped on replay."
    )


def busy_loop_error(invocation: Invocation) -> DeadlockError:
    return DeadlockError(
        f"Workflow code is looping without ever waiting, so no operation can start or finish. {_awaited(invocation)} "
        "Await the task instead of polling with asyncio.sleep(0), and do not retry after OperationCanceledError."
    )


def note_call_after_stop(scope: Scope) -> None:
    """Catches a loop that swallowed the cancel at its context's end, and so would keep that open for ever."""
    if sys.exception() is None:  # else it is cleaning up
        scope.calls_since_stop = (scope.calls_since_stop or 0) + 1
        if scope.calls_since_stop > _CALLS_AFTER_STOP:
            file, line = calling_place()
            message = (
                "A task was cancelled because its context or saga ended, but it swallowed that and goes on. "
                f"It is at: {file}:{line}. Write `except Exception:` in place of `except:`."
            )
            scope.invocation.fault(DeadlockError(message))


class RefusalStreak:
    """Catches a loop that answers each `OperationCanceledError` with another call, long before `SPIN_LIMIT` would."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._length = self._sequence = self._delivered = 0

    def note(self, operation: Operation) -> None:
        """Call with each outcome that has no record."""
        invocation = self._invocation
        delivered = len(invocation.scheduler.order.delivered)
        # Calls that were made earlier are only being unwound, however many they are.
        in_answer = operation.cancelled and operation.sequence > self._sequence and delivered == self._delivered
        self._length = self._length + 1 if in_answer else 1
        self._sequence, self._delivered = next(invocation.sequence), delivered
        if self._length > EXECUTION_OPERATIONS:  # more than could have run under any token
            invocation.fault(busy_loop_error(invocation))


def _awaited(invocation: Invocation) -> str:
    return where(invocation.loop.workflow_tasks())


def where(tasks: Iterable[asyncio.Task[Any]]) -> str:
    places = sorted({place for task in tasks if (place := _place(task))})
    more = f"; and {len(places) - _SHOWN} more" if len(places) > _SHOWN else ""
    return f"It is at: {'; '.join(places[:_SHOWN])}{more}."


def _place(task: asyncio.Task[Any]) -> str | None:
    """The innermost line of the user's code in a task, and what that line awaits."""
    place, awaited = None, None
    coroutine: Any = task.get_coro()
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        code = frame.f_code
        if not code.co_filename.startswith(LIBRARIES):
            place, awaited = f"{code.co_name} ({os.path.basename(code.co_filename)}:{frame.f_lineno})", None
        elif awaited is None:
            awaited = code.co_qualname
        coroutine = coroutine.cr_await
    return place and f"{place} awaiting {awaited or 'a future'}"
