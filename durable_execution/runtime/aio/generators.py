"""Closes the asynchronous generators that workflow code leaves unfinished."""

import weakref
from types import AsyncGeneratorType
from typing import Any, TypeAlias

from ...cpython import find_caller
from ..kernel import Kernel
from ..tree.context import ContextStage
from ..tree.scope import Scope

Generator: TypeAlias = "AsyncGeneratorType[Any, Any]"


class Generators:
    """One that workflow code lets go of is closed at once, by a workflow task, as on every replay.

    One that the garbage collector finds is kept until the invocation ends, since a replay would find it elsewhere.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        # They are kept by address, because the collector clears weak references before it calls the finalizer.
        self._begun: dict[int, tuple[weakref.ref[Generator], Scope]] = {}
        self._dropped: dict[Generator, Scope] = {}

    def begin(self, generator: Generator, scope: Scope | None) -> None:
        self._begun.pop(id(generator), None)
        if scope is not None:
            self._begun[id(generator)] = weakref.ref(generator), scope

    def drop(self, generator: Generator, dropper: Scope | None, *, in_workflow: bool) -> bool:
        """Takes over a generator that nothing refers to. Returns False if it is not workflow code's."""
        if (begun := self._begun.pop(id(generator), None)) is None:
            return False
        self._dropped[generator] = scope = dropper or begun[1]
        if in_workflow and scope.context.stage is not ContextStage.ENDED and not find_caller()[1]:
            self._close(generator, scope)
        return True

    def close_all(self) -> bool:
        """Call when the workflow's tasks have been unwound. Returns whether any was left."""
        left = {generator: scope for ref, scope in list(self._begun.values()) if (generator := ref()) is not None}
        left.update(self._dropped)
        self._begun, self._dropped = {}, {}
        unfinished = [generator for generator in left if generator.ag_frame is not None and not generator.ag_running]
        for generator in unfinished:
            self._close(generator, left[generator])
        return bool(unfinished)

    def _close(self, generator: Generator, scope: Scope) -> None:
        async def close() -> None:
            self._dropped.pop(generator, None)  # not sooner, as the task may be cancelled before it starts
            await generator.aclose()

        def closed(_: object) -> None:
            self._kernel.open_cleanups -= 1
            for block in blocks:
                block.unshield()

        # The code that dropped it cannot await this, so its context does, as it would for a shield.
        blocks = scope.blocks
        for block in blocks:
            block.shield()
        self._kernel.open_cleanups += 1
        scope.aside(generator.__qualname__).start_task(close()).add_done_callback(closed, context=scope.variables())
