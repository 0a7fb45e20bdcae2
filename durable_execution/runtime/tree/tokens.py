"""Tokens as workflow code has them."""

from __future__ import annotations

import asyncio
import contextvars

from ...cancellation import CancellationToken, Flag
from ..loop.queues import QueueLoop, current_scope
from ..order.deliverable import Deliverable

REASON_CHARACTERS = 1024
"""A stored reason is cut to this length."""


class WorkflowToken(CancellationToken):
    """Has two states. Bodies read the *signal*, which is immediate.

    Workflow code reads what it has *seen*, which changes only at a fixed point in the order of events.
    """

    __slots__ = ("_parents", "loop", "note", "seen")

    def __init__(self, loop: QueueLoop, *parents: WorkflowToken) -> None:
        super().__init__()
        self.loop = loop
        self.seen = Flag()
        self.note: Deliverable | None = None
        """The record that fires it, once that is in history or on its way there."""
        self._parents = parents
        for parent in parents:
            parent._signal.listen(self._signal.fire)
            parent.seen.listen(self.seen.fire)

    def _view(self) -> Flag:
        return self._signal if current_scope() is None else self.seen

    def derive(self) -> WorkflowToken:
        """A token that fires with this one, and can also be fired alone. Call its `unlink` when it has served."""
        return WorkflowToken(self.loop, self)

    def is_kin_of(self, token: CancellationToken) -> bool:
        """Whether the other token belongs to the same invocation. Any other is outside history."""
        return isinstance(token, WorkflowToken) and token.loop is self.loop

    def expect_to_fire(self, note: Deliverable) -> None:
        self.note, self.loop.has_cancel_notes = note, True

    def is_about_to_fire(self) -> bool:
        """Whether a record that will fire it is in history or on its way, though workflow code is yet to see it."""
        if not self.loop.has_cancel_notes:
            return False
        visited, tokens = {self}, [self]
        for token in tokens:  # each is visited once, as a token that is handed down is linked twice at every level
            if token.note is not None and not token.note.settled:
                return True
            tokens += [parent for parent in dict.fromkeys(token._parents) if parent not in visited]
            visited.update(token._parents)
        return False

    def fire(self, reason: str | None) -> None:
        """Sets both states. It is only for a cancel that every replay repeats at this point."""
        self._signal.fire(reason)
        self.seen.fire(reason)

    def fire_as_workflow_code(self, reason: str | None, variables: contextvars.Context) -> None:
        """For the delivery of a record. The token's listeners may make durable calls."""
        self.loop.run_in_workflow(asyncio.Handle(self.fire, (reason,), self.loop, variables))

    def unlink(self) -> None:
        for parent in self._parents:
            parent._signal.forget(self._signal.fire)
            parent.seen.forget(self.seen.fire)
