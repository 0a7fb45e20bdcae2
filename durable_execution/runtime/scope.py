"""Positions in a workflow, from which ids are made."""

from __future__ import annotations

from contextvars import ContextVar
from hashlib import blake2b
from threading import get_ident
from typing import TYPE_CHECKING, Final

from ..errors import NonDeterminismError

if TYPE_CHECKING:
    from .block import Block
    from .bodies import Attempt
    from .frame import Frame
    from .invocation import Invocation
    from .tokens import WorkflowToken

# Each kind is counted apart, so that adding a timer or a task moves no operation.
# These numbers and the path format make the stored ids: they can never change.
OPERATION: Final = 0
TASK: Final = 1
TIMER: Final = 2
SOURCE: Final = 3
RANDOM: Final = 4

_LONGEST_PATH = 100

SCOPE: ContextVar[Scope | None] = ContextVar("durable_scope", default=None)
BODY: ContextVar[Attempt | None] = ContextVar("durable_body", default=None)


def digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()


class Scope:
    """One workflow task's place: its context, its path in it, and what it has created so far."""

    __slots__ = ("_counts", "blocks", "fixed", "frame", "invocation", "origin", "path", "token")

    def __init__(self, frame: Frame, path: str, token: WorkflowToken, origin: Position | None) -> None:
        self.invocation: Invocation = frame.invocation
        self.frame = frame
        self.path = path
        self.token = token
        """The token that operations inherit."""
        self.origin = origin
        self.fixed = True
        self.blocks: tuple[Block, ...] = (frame.block,)
        """The context and the sagas that own the tasks started from here."""
        self._counts = [0, 0, 0, 0, 0]

    def take(self, kind: int) -> Position:
        index = self._counts[kind]
        self._counts[kind] = index + 1
        return self, kind, index

    def for_task(self, *, fixed: bool) -> Scope:
        position = self.take(TASK)
        path = path_of(position)
        child = Scope(self.frame, path if len(path) < _LONGEST_PATH else digest(path), self.token, position)
        child.fixed = fixed and self.fixed
        child.blocks = self.blocks
        return child


Position = tuple[Scope, int, int]


def path_of(position: Position) -> str:
    scope, kind, index = position
    return f"{scope.path}/{kind}.{index}"


def sort_key(position: Position | None) -> list[tuple[int, int]]:
    key = []
    while position is not None:
        scope, kind, index = position
        key.append((kind, index))
        position = scope.origin
    key.reverse()
    return key


def current_scope() -> Scope | None:
    """The running workflow task's scope. Threads and I/O callbacks can inherit the variable, but are not that task."""
    scope = SCOPE.get()
    return scope if scope is not None and scope.invocation.loop.workflow_thread == get_ident() else None


def require_scope(invocation: Invocation, call: str) -> Scope:
    """The scope in which `call` takes its position. Without one, the execution fails."""
    scope = current_scope()
    if scope is not None and scope.invocation is invocation:
        if scope.fixed:
            return scope
        # as_completed() starts bare coroutines in memory-address order, so they could swap ids on replay.
        message = (
            f"{call} is in a task that has no fixed position in the workflow. "
            "Wrap each coroutine in asyncio.create_task() before passing it to as_completed()."
        )
    elif (attempt := BODY.get()) is not None and attempt.operation.invocation is invocation:
        message = (
            f"{call} is inside the {attempt.operation}, whose body is skipped on replay. Call it from "
            "workflow code, and use ctx.run_in_child_context() to group operations."
        )
    else:
        message = (
            f"{call} is outside its workflow's tasks: in a thread, in a finalizer, or on the context of an "
            "earlier invocation. Call it from the handler or from a task that the handler started."
        )
    raise invocation.fault(NonDeterminismError(message))
