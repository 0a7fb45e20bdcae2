"""The tasks that were started inside a context or a saga, which must not outlive it."""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any

from ..core import Core
from ..loop.tasks import stop


class Block:
    __slots__ = ("_core", "_shields", "_waiting", "tasks")

    def __init__(self, core: Core) -> None:
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self._core = core
        self._shields = 0
        self._waiting: list[Callable[[], object]] = []

    def shield(self) -> None:
        """Until `unshield`, the tasks are not cancelled for the block's sake."""
        self._shields += 1

    def unshield(self) -> None:
        self._shields -= 1
        if not self._shields:
            waiting, self._waiting = self._waiting, []
            for action in waiting:
                self._core.scheduler.after_cancellations(partial(self.when_unshielded, action))

    def when_unshielded(self, action: Callable[[], object]) -> None:
        if self._shields:
            self._waiting.append(action)
        else:
            action()

    def stop(self, then: Callable[[], object]) -> None:
        """Cancels the tasks and calls `then` when none is left.

        A fired token's errors reach them first and their shields are respected, so that they all get to clean up.
        """
        # It must take as many turns with no task as with one. Else a library's stray task would reorder events.
        if not self.tasks and self._core.state.id_format == 1:
            then()
            return
        context = copy_context()

        def cancel() -> None:
            # This runs as workflow code, so that `then` keeps its place among the tasks' own callbacks.
            self._core.loop.call_soon(self._cancel, then, context=context)

        self._core.scheduler.after_cancellations(partial(self.when_unshielded, cancel) if self.tasks else cancel)

    def _cancel(self, then: Callable[[], object]) -> None:
        remaining = len(self.tasks)

        def one_done(_: object) -> None:
            nonlocal remaining
            remaining -= 1
            if not remaining and self.tasks:
                self.stop(then)
            elif not remaining:
                then()

        if not remaining:
            then()
        for task in list(self.tasks):
            stop(task)
            task.add_done_callback(one_done)
