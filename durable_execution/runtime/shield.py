"""A shield: a block whose operations run although their context was cancelled."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from .kernel import Kernel

T = TypeVar("T")


class Shield:
    """Inside it, operations inherit only the invocation's end, and the context's own caller has to wait."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._entered = False

    async def __aenter__(self) -> None:
        if self._entered:
            raise RuntimeError("A shield can be entered once. Call ctx.shield() again.")
        self._entered = True
        self._scope = scope = self._kernel.scope("ctx.shield()")
        self._inherited, scope.token = scope.token, self._kernel.token
        self._blocks = scope.blocks
        for block in self._blocks:
            block.shield()
        scope.context.engage()
        self._kernel.open_cleanups += 1

    async def __aexit__(self, *_: object) -> None:
        self._scope.token = self._inherited
        for block in self._blocks:
            block.unshield()
        self._scope.context.disengage()
        self._kernel.open_cleanups -= 1

    async def see_through(self, cleanup: Coroutine[Any, Any, T], label: str) -> tuple[T, asyncio.CancelledError | None]:
        """Runs `cleanup` under the shield, in a task of its own, so that a `task.cancel()` cannot leave it half done.

        Returns its result, and such a cancel for the caller to raise. `label` goes into ids.
        """
        async with self:
            task = self._scope.for_task(label).start_task(cleanup)
            cancellation = None
            while not task.done():
                try:
                    await asyncio.wait([task])
                except asyncio.CancelledError as again:
                    if not self._kernel.is_running:
                        raise
                    cancellation = again
            return task.result(), cancellation
