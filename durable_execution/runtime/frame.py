"""The inside of a context: the handler, a child context or a branch."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any

from .block import Block
from .scope import Position, Scope
from .tasks import WorkflowTask, context_for

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation
    from .tokens import CancelNote, WorkflowToken


class Frame:
    """Owns the tasks and operations that a context's body starts."""

    __slots__ = (
        "_doomed",
        "_engaged",
        "_now_ms",
        "block",
        "cancels",
        "ended",
        "interrupted",
        "invocation",
        "keys",
        "operations",
        "origin",
        "owner",
        "parent",
        "path",
        "sealed",
        "task",
    )

    def __init__(self, invocation: Invocation, owner: Operation | None, parent: Frame | None) -> None:
        self.invocation = invocation
        self.owner = owner
        """The CONTEXT that history files this frame's operations under. None at the top level."""
        self.parent = parent
        self.task: asyncio.Task[Any] | None = None
        self.block = Block(invocation)
        self.operations: dict[Operation, None] = {}
        """Those not settled yet."""
        self.cancels: tuple[CancelNote, ...] = ()
        """The records of what its code cancelled in other contexts."""
        self.keys: set[str] | None = None
        """Those that its operations were given."""
        self.interrupted = False
        self.ended = False
        """No more operations can be requested."""
        self.sealed = False
        """The context is closed in history, so nothing more can be written under it."""
        self._doomed = False
        self._engaged = 0
        self._now_ms: int = 0 if parent is None else parent.now_ms()

    def start(
        self,
        body: Coroutine[Any, Any, Any],
        path: str,
        token: WorkflowToken,
        origin: Position | None,
        done: Callable[[asyncio.Task[Any]], None],
    ) -> None:
        self.path, self.origin = path, origin
        scope = Scope(self, path, token, origin)
        context = context_for(scope)
        self.task = WorkflowTask(body, scope, loop=self.invocation.loop, context=context)
        self.task.add_done_callback(done, context=context)

    def now_ms(self) -> int:
        """The time of the event that workflow code is reacting to, kept from running backwards."""
        self._now_ms = max(self._now_ms, self.invocation.scheduler.now_ms)
        return self._now_ms

    def lineage(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def is_within(self, other: Frame | None) -> bool:
        frame: Frame | None = self
        while frame is not None and frame is not other:
            frame = frame.parent
        return frame is not None

    def writable(self) -> Frame:
        """This frame, or else the nearest ancestor with no closed context above it."""
        nearest = frame = self
        while frame.parent is not None:
            if frame.sealed:
                nearest = frame.parent
            frame = frame.parent
        return nearest

    def engage(self) -> None:
        """Marks an awaited operation or a shield: the frame is not just blocked while it has one."""
        self._engaged += 1

    def disengage(self) -> None:
        self._engaged -= 1
        if self._doomed and not self._engaged:
            self.doom()

    def doom(self, _reason: str | None = None) -> None:
        """The token fired. If the operations' errors do not unwind the body, its task is cancelled."""
        self._doomed = True
        self.invocation.scheduler.after_cancellations(self._interrupt_if_blocked)

    def _interrupt_if_blocked(self) -> None:
        if not self._engaged and not self.interrupted:
            self.interrupt()

    def interrupt(self) -> None:
        if self.task is not None and self.task.cancel():
            self.interrupted = True

    def end(self, then: Callable[[], None], *, recorded: bool = False) -> None:
        """Stops what the body left running: only its result may leave a context.

        `recorded` says that workflow code will learn of the end from a record, so the moment of `then` does not matter.
        """

        def ended() -> None:
            self.ended = True
            for operation in list(self.operations):
                operation.withdraw()
            then()

        if recorded and not self.block.tasks:
            ended()
        else:
            self.block.stop(ended)
