"""Positions in a workflow, from which ids are made."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any, Final

from ...protocol.ids import digest
from ..loop import queues
from ..loop.tasks import WorkflowTask
from ..termination import RUNNING
from .block import Block
from .context import BodyEnd, Context
from .labels import package_label, task_label
from .tokens import WorkflowToken

# Each kind is counted apart, so that adding a timer or a task moves no operation.
# These numbers and the form of a path go into stored ids, so they can never change.
OPERATION: Final = 0
TASK: Final = 1
TIMER: Final = 2
SOURCE: Final = 3
RANDOM: Final = 4
ASIDE: Final = 5
KEY: Final = 6

_LONGEST_PATH = 100

SCOPE: contextvars.ContextVar[Scope | None] = queues.SCOPE
current_scope: Callable[[], Scope | None] = queues.current_scope
"""The scope of the running workflow task. It gives None in a body, a thread or a finalizer."""


class Scope:
    """One workflow task's place: its context, its path in that context, and the count of what it has made so far."""

    __slots__ = ("_counts", "_labelled", "_top", "blocks", "calls_since_stop", "context", "core", "fixed", "loop",
                 "origin", "path", "token")  # fmt: skip

    def __init__(self, context: Context, path: str, token: WorkflowToken, origin: Position | None) -> None:
        self.context, self.path = context, path
        self.core, self.loop = context.core, context.core.loop
        self.token = token
        """The token that its operations inherit."""
        self.origin = self._top = origin
        """The position of its task. `_top` is the position of its context."""
        self.fixed = True
        """False in a task whose position could differ on a replay."""
        self.blocks: tuple[Block, ...] = (context.block,)
        """The context and the sagas that own the tasks started from here."""
        self.calls_since_stop: int | None = None
        """Counts its durable calls once its task has been cancelled for good."""
        self._counts = [0, 0, 0, 0, 0, 0]
        self._labelled: dict[str, int] | None = None

    def take(self, kind: int, label: str | None = None) -> Position:
        """The next position of a kind. Each label is counted apart, so a library's tasks and timers move no others."""
        index = self._counts[kind]
        self._counts[kind] = index + 1
        if label is None or (self.core.state.id_format == 1 and kind != ASIDE):
            return self, kind, index, f"{self.path}/{kind}.{index}"
        if self._labelled is None:
            self._labelled = {}
        counter = f"{kind}.{label}"
        number = self._labelled.get(counter, 0)
        self._labelled[counter] = number + 1
        return self, kind, index, f"{self.path}/{counter}.{number}"

    def take_key(self, key: str) -> Position:
        """A position that depends on nothing but the context and the key."""
        context = self.context
        if context.keys is None:
            context.keys = set()
        if key in context.keys and self.core.termination.phase is RUNNING:
            raise ValueError(
                f"The key {key!r} is used twice in one context. Give each operation a key of its own, such as "
                'f"charge-{order.id}".'
            )
        context.keys.add(key)
        return Scope(context, context.path, self.token, self._top), KEY, key, f"{context.path}/{KEY}.{digest(key)}"

    def give_back_key(self, key: str) -> None:
        if self.context.keys is not None:
            self.context.keys.discard(key)

    def for_task(self, label: str, *, fixed: bool = True, kind: int = TASK) -> Scope:
        position = self.take(kind, label)
        path = position[3]
        child = Scope(self.context, path if len(path) < _LONGEST_PATH else digest(path), self.token, position)
        child.fixed, child.blocks, child._top = fixed and self.fixed, self.blocks, self._top
        return child

    def for_keyed_task(self, key: str) -> Scope:
        """For a task that a library leads to, whose ids must not depend on the library's own tasks on the way."""
        position = self.take_key(key)
        child = Scope(self.context, position[3], self.token, position)
        child.blocks, child._top = self.blocks, self._top
        return child

    def aside(self, label: str) -> Scope:
        """For workflow code that had no position in format 1: a thread-safe callback, or a generator's closing."""
        return self.for_task(label, kind=ASIDE)

    def new_block(self) -> Block:
        """While it is among `blocks`, it owns the tasks that are started from here."""
        return Block(self.core)

    def variables(self, given: contextvars.Context | None = None) -> contextvars.Context:
        """A copy of the context variables in which this is the current scope."""
        variables = contextvars.copy_context() if given is None else given.copy()
        variables.run(SCOPE.set, self)
        return variables

    def start_body(
        self, body: Coroutine[Any, Any, Any], then: BodyEnd, inherited: contextvars.Context | None = None
    ) -> None:
        """Starts the first task of the context. `then` is not called if the invocation ends first."""
        context, variables = self.context, self.variables(inherited)
        context.task = WorkflowTask(body, self, "", context=variables)
        context.then = then
        context.task.add_done_callback(context.on_body_end, context=variables)

    def start_task(self, coroutine: Coroutine[Any, Any, Any], package: str = "", **options: Any) -> WorkflowTask:
        options["context"] = variables = self.variables(options.get("context"))
        task = WorkflowTask(coroutine, self, package, **options)
        self._own(task, variables)
        return task

    def _own(self, task: asyncio.Task[Any], variables: contextvars.Context) -> None:
        blocks = self.blocks

        def forget(_: object) -> None:
            for block in blocks:
                del block.tasks[task]

        for block in blocks:
            block.tasks[task] = None
        task.add_done_callback(forget, context=variables)

    def acting(self) -> Scope:
        """The running task's own scope. One that `asyncio.Task(...)` made has only inherited this one."""
        if not self.loop.may_have_foreign_tasks or (task := asyncio.current_task(self.loop)) is None:
            return self
        return self if isinstance(task, WorkflowTask) else self.adopt(task)

    def adopt(self, task: asyncio.Task[Any]) -> Scope:
        """Gives a position to a task that workflow code made with `asyncio.Task(...)` or a task factory."""
        tasks: dict[asyncio.Task[Any], Scope] = self.loop.foreign_tasks
        if task not in tasks:
            shares = self.core.state.id_format == 1  # there, such a task takes its positions from its creator
            tasks[task] = self if shares else self.for_task(task_label(task.get_coro(), package_label(None, "")))
            self.loop.may_have_foreign_tasks = True
            variables = tasks[task].variables()
            tasks[task]._own(task, variables)
            task.add_done_callback(tasks.pop, context=variables)
        return tasks[task]


Position = tuple[Scope, int, Any, str]
"""The scope, the kind, the key or else the index among all of that kind, and the path."""


def sort_key(position: Position | None) -> list[tuple[int, Any]]:
    key = []
    while position is not None:
        scope, kind, index, _ = position
        key.append((kind, index))
        position = scope.origin
    key.reverse()
    return key
