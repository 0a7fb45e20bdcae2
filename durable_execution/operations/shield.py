"""A shield: a block whose operations run although their context was cancelled."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..runtime.scope import require_scope

if TYPE_CHECKING:
    from ..runtime.invocation import Invocation


class Shield:
    """Inside it, operations inherit only the invocation's end, and the context's own caller has to wait."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._entered = False

    async def __aenter__(self) -> None:
        if self._entered:
            raise RuntimeError("A shield can be entered once. Call ctx.shield() again.")
        self._entered = True
        self._scope = scope = require_scope(self._invocation, "ctx.shield()")
        self._inherited, scope.token = scope.token, self._invocation.termination.token
        self._blocks = scope.blocks
        for block in self._blocks:
            block.shield()
        scope.frame.engage()
        self._invocation.open_cleanups += 1

    async def __aexit__(self, *_: object) -> None:
        self._scope.token = self._inherited
        for block in self._blocks:
            block.unshield()
        self._scope.frame.disengage()
        self._invocation.open_cleanups -= 1
