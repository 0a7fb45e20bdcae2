"""Positions in a workflow, from which ids are made."""

from __future__ import annotations

from asyncio import current_task
from contextvars import ContextVar
from threading import get_ident
from typing import TYPE_CHECKING, Any, Final

from ..errors import NonDeterminismError
from ..protocol.ids import digest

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
ASIDE: Final = 5
KEY: Final = 6

_LONGEST_PATH = 100

SCOPE: ContextVar[Scope | None] = ContextVar("durable_scope", default=None)
BODY: ContextVar[Attempt | None] = ContextVar("durable_body", default=None)


class Scope:
    """One workflow task's place: its context, its path in it, and what it has created so far."""

    __slots__ = (
        "_counts",
        "_labelled",
        "blocks",
        "calls_since_stop",
        "fixed",
        "frame",
        "invocation",
        "origin",
        "path",
        "token",
    )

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
        self.calls_since_stop: int | None = None
        """Set once its task has been cancelled for good."""
        self._counts = [0, 0, 0, 0, 0, 0]
        self._labelled: dict[str, int] | None = None

    def take(self, kind: int, label: str | None = None) -> Position:
        """Under a label, the path counts only what has that label. So a library's tasks and timers move no others."""
        index = self._counts[kind]
        self._counts[kind] = index + 1
        if label is None or (self.invocation.claims.id_format == 1 and kind != ASIDE):
            return self, kind, index, f"{self.path}/{kind}.{index}"
        if self._labelled is None:
            self._labelled = {}
        counter = f"{kind}.{label}"
        number = self._labelled.get(counter, 0)
        self._labelled[counter] = number + 1
        return self, kind, index, f"{self.path}/{counter}.{number}"

    def take_key(self, key: str) -> Position:
        """A position that depends on nothing but the context and the key."""
        frame = self.frame
        if frame.keys is None:
            frame.keys = set()
        if key in frame.keys and self.invocation.termination.reason is None:
            raise ValueError(
                f"The key {key!r} is used twice in one context. Give each operation a key of its own, such as "
                'f"charge-{order.id}".'
            )
        frame.keys.add(key)
        return Scope(frame, frame.path, self.token, frame.origin), KEY, key, f"{frame.path}/{KEY}.{digest(key)}"

    def for_task(self, label: str, *, fixed: bool) -> Scope:
        return self._branch(self.take(TASK, label), fixed)

    def aside(self, label: str) -> Scope:
        """For workflow code that had no position in format 1: a thread-safe callback, or a generator's closing."""
        return self._branch(self.take(ASIDE, label), True)

    def _branch(self, position: Position, fixed: bool) -> Scope:
        path = position[3]
        child = Scope(self.frame, path if len(path) < _LONGEST_PATH else digest(path), self.token, position)
        child.fixed = fixed and self.fixed
        child.blocks = self.blocks
        return child

    def acting(self) -> Scope:
        """This scope, unless the running task only inherited it, as one that `asyncio.Task(...)` made does."""
        loop = self.invocation.loop
        if not loop.foreign_tasks.possible or (task := current_task(loop)) is None or hasattr(task, "workflow_scope"):
            return self
        return loop.foreign_tasks.adopt(task, self)


Position = tuple[Scope, int, Any, str]
"""The scope, the kind, the index among all of that kind or else the key, and the path."""


def sort_key(position: Position | None) -> list[tuple[int, Any]]:
    key = []
    while position is not None:
        scope, kind, index, _ = position
        key.append((kind, index))
        position = scope.origin
    key.reverse()
    return key


def current_scope() -> Scope | None:
    """The running workflow task's scope. Threads and I/O callbacks can inherit the variable, but are not that task."""
    scope = SCOPE.get()
    return scope if scope is not None and scope.invocation.loop.workflow_thread == get_ident() else None


def require_scope(invocation: Invocation, call: str, *, keyed: bool = False) -> Scope:
    """The scope in which `call` takes its position. Without one, the execution fails."""
    scope = current_scope()
    if scope is not None and scope.invocation is invocation:
        # Once the invocation is ending, an error here would spin a loop that catches everything and calls again.
        if scope.fixed or keyed or invocation.termination.reason is not None:
            return scope.acting() if invocation.loop.foreign_tasks.possible else scope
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
