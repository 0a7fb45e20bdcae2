"""The inside of a context: the handler, a child context or a branch."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ..core import Core
from ..journal.entry import Entry, Folder
from ..loop.tasks import outcome_of, unseen_error
from ..order.deliverable import Deliverable
from ..stages import Stage
from ..termination import RUNNING
from .block import Block

BodyEnd = Callable[[Any, BaseException | None, bool], None]
"""Takes the body's value, its error, and whether its task had been cancelled by `Context.interrupt`."""


class ContextStage(Stage):
    """The life of a context."""

    OPEN = ("DOOMED", "INTERRUPTED", "UNWINDING")
    DOOMED = ("INTERRUPTED", "UNWINDING")
    """Its token has fired. The errors of its operations get the first chance to unwind the body."""
    INTERRUPTED = ("INTERRUPTED", "UNWINDING")
    """The body's task has been cancelled, because the token fired or because its caller's task was cancelled."""
    UNWINDING = ("ENDED",)
    """The body has returned or raised. The tasks that it left running are being stopped."""
    ENDED = ()
    """No operation can be awaited in it any more."""


_OPEN, _DOOMED, _INTERRUPTED, _UNWINDING, _ENDED = ContextStage  # these are quicker to read than the members


class _Withdrawable(Protocol):
    def withdraw(self) -> None: ...


class Context(Folder):
    """Owns the tasks and operations that its body starts. Only the body's result may outlive it."""

    __slots__ = ("_cancelled_tasks", "_engaged", "_now_ms", "block", "cancels", "core", "keys", "operations", "path",
                 "public", "stage", "task", "then")  # fmt: skip
    then: BodyEnd

    def __init__(self, core: Core, path: str, owner: Entry | None, parent: Context | None) -> None:
        Folder.__init__(self, core.checkpointer, owner, parent)
        self.core, self.path = core, path
        self.stage = _OPEN
        self.task: asyncio.Task[Any] | None = None
        self.public: Any = None
        """The `DurableContext` that its body was given."""
        self.block = Block(core)
        self.operations: dict[_Withdrawable, None] = {}
        """Those that are awaited and not settled yet."""
        self.cancels: tuple[Deliverable, ...] = ()
        """The records of what its code has cancelled in other contexts."""
        self.keys: set[str] | None = None
        """Those that its operations were given."""
        self._cancelled_tasks: Sequence[asyncio.Task[Any]] = ()
        self._engaged = 0
        self._now_ms: int = 0 if parent is None else parent.now_ms()

    def now_ms(self) -> int:
        """The time of the event that workflow code is reacting to. It never runs backwards."""
        self._now_ms = max(self._now_ms, self.core.scheduler.now_ms)
        return self._now_ms

    def engage(self) -> None:
        """Counts an awaited operation or an open shield. A fired token cancels the body's task only at zero."""
        self._engaged += 1

    def disengage(self) -> None:
        self._engaged -= 1
        if not self._engaged and self.stage is _DOOMED:
            self.core.scheduler.after_cancellations(self._interrupt_if_blocked)

    def cancel(self, _reason: str | None = None) -> None:
        """Call when the token fires. If the errors of its operations do not unwind the body, its task is cancelled."""
        self._cancelled_tasks = [*self._cancelled_tasks, *self.block.tasks]
        if self.stage is _OPEN:
            self.stage = self.stage.to(_DOOMED)
            self.core.scheduler.after_cancellations(self._interrupt_if_blocked)

    def interrupt(self) -> bool:
        """Cancels the body's task as soon as no shield is open. Returns False if the body has ended."""
        if self.stage in (_UNWINDING, _ENDED):
            return False
        self._cancelled_tasks = [*self._cancelled_tasks, *self.block.tasks]
        self.block.when_unshielded(self._cancel_task)
        return True

    def _interrupt_if_blocked(self) -> None:
        if not self._engaged and self.stage is _DOOMED:
            self._cancel_task()

    def _cancel_task(self) -> None:
        if self.task is not None and self.task.cancel():
            self.stage = self.stage.to(_INTERRUPTED)

    def on_body_end(self, task: asyncio.Task[Any]) -> None:
        was_interrupted = self.stage is _INTERRUPTED
        self.stage = self.stage.to(_UNWINDING)
        if self.parent is not None:  # the order of deliveries keeps every context in memory, so each keeps little
            self.task = None
        termination, then = self.core.termination, self.then
        del self.then
        value, error = outcome_of(task)
        if termination.phase is RUNNING and (error is None or not termination.is_fatal(error)):
            then(value, error, was_interrupted)

    def end(self, then: Callable[[], None], *, recorded: bool = False) -> None:
        """Stops what the body left running, and calls `then`.

        `recorded` says that workflow code will learn of the end from a record, so the moment of `then` does not matter.
        """

        def ended() -> None:
            self.stage, self.public = self.stage.to(_ENDED), None
            for operation in list(self.operations):
                operation.withdraw()
            then()

        if recorded and not self.block.tasks:
            ended()
        else:
            self.block.stop(ended)

    def unseen_errors(self) -> list[BaseException]:
        """What the tasks that a cancel reached ended with, where workflow code was never given it."""
        return [error for task in self._cancelled_tasks if (error := unseen_error(task)) is not None]
