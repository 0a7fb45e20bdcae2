"""Tokens as workflow code has them: bodies hear a cancel at once, workflow code only at its place in history."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import TYPE_CHECKING, cast

from ..cancellation import CancellationToken, Flag, Trigger, running_loop
from ..protocol.records import Record
from .notes import write_note
from .operation import Call, Operation
from .ordering import CANCELLATION
from .scope import BODY, SOURCE, Position, Scope, current_scope, require_scope

if TYPE_CHECKING:
    from .bodies import Attempt
    from .invocation import Invocation

REASON_CHARACTERS = 1024


class WorkflowToken(CancellationToken):
    __slots__ = ("_parents", "invocation", "note", "seen")

    def __init__(self, invocation: Invocation, *parents: WorkflowToken) -> None:
        super().__init__()
        self.invocation = invocation
        self.seen = Flag()
        """What workflow code observes."""
        self.note: CancelNote | None = None
        self._parents = parents
        for parent in parents:
            parent._signal.listen(self._signal.fire)
            parent.seen.listen(self.seen.fire)

    def _view(self) -> Flag:
        return self._signal if current_scope() is None else self.seen

    @property
    def signalled(self) -> bool:
        return bool(self._signal.fired)

    def is_about_to_fire(self) -> bool:
        """Whether a record that will fire it is in history or on its way, though workflow code is yet to see it."""
        seen, tokens = {self}, [self]
        for token in tokens:  # each once: a token that is handed down is linked twice at every level
            if token.note is not None and token.note.asked and not token.note.settled:
                return True
            tokens += [parent for parent in dict.fromkeys(token._parents) if parent not in seen]
            seen.update(token._parents)
        return False

    def fire(self, reason: str | None) -> None:
        """For a cancel that every replay repeats at this point."""
        self._signal.fire(reason)
        self.seen.fire(reason)

    def unlink(self) -> None:
        for parent in self._parents:
            parent._signal.forget(self._signal.fire)
            parent.seen.forget(self.seen.fire)


def is_outside(token: CancellationToken, invocation: Invocation) -> bool:
    return not isinstance(token, WorkflowToken) or token.invocation is not invocation


class Link(Trigger):
    """Joins tokens into one for workflow code. It backs both a source and an operation's `token=`."""

    token: WorkflowToken

    def __init__(self, position: Position, linked: Sequence[CancellationToken]) -> None:
        scope = position[0]
        invocation = scope.invocation
        ours = [cast(WorkflowToken, token) for token in linked if not is_outside(token, invocation)]
        self.token = WorkflowToken(invocation, *ours)
        # Any other token is outside history, so its firing has to be recorded.
        self._linked = [token for token in linked if token not in ours]
        self._frame = scope.frame
        self._note: CancelNote | None = None
        if self._linked or position[1] == SOURCE:
            self._note = self.token.note = CancelNote(position, self)
            self._note.request()
            for token in self._linked:
                invocation.outside_links.add(self)
                token._signal.listen(self._note.ask)

    def cancel(self, reason: str | None) -> None:
        assert self._note is not None
        scope = current_scope()
        if scope is not None and scope.frame is self._frame:
            self._note.withdraw()
            self.token.fire(reason)
        else:  # a replay may skip the canceller: a finished step, or a finished context
            self._note.ask(reason)
            if scope is not None and self._note not in scope.frame.cancels:
                scope.frame.cancels += (self._note,)

    def close(self) -> None:
        self.forget_outside_tokens()
        # A source keeps its other links: an operation that has had the signal must get to see the cancel.
        if self._note is None or self._note.position[1] != SOURCE:
            self.token.unlink()
            if self._note is not None:
                self._note.withdraw()

    def forget_outside_tokens(self) -> None:
        if self._note is not None:
            self.token.invocation.outside_links.discard(self)
            for token in self._linked:
                token._signal.forget(self._note.ask)


class CancelNote(Operation):
    """The record that a token fired. It is expected from the start, but written only if that happens."""

    type = "STEP"
    observed = False
    rank = CANCELLATION

    def __init__(self, position: Position, link: Link) -> None:
        scope, kind, index, path = position
        super().__init__(Call(scope), "Cancel", (scope, kind, index, f"{path}/cancel"))
        self._link = link
        self._context = copy_context()
        self.asked = self._written = self.record is not None
        self.followers: list[Callable[[], None]] = []
        """Called once it is settled."""

    def wake(self) -> None:
        followers, self.followers = self.followers, []
        for follower in followers:
            follower()

    def ask(self, reason: str | None) -> None:
        """Records the cancel and signals bodies, from any thread."""
        invocation, canceller = self.invocation, BODY.get()
        self.asked = True
        if current_scope() is not None and running_loop() is invocation.loop:
            invocation.scheduler.when_live(lambda: self._write(reason, None))
        elif running_loop() is invocation.loop:
            self._write(reason, canceller)
        else:
            invocation.loop.defer(lambda: self._write(reason, canceller))
        self._link.token._signal.fire(reason)

    def _write(self, reason: str | None, canceller: Attempt | None) -> None:
        if self.invocation.termination.reason is not None and canceller is not None:
            # A body that is being torn down will run again, so its cancel counts only if it finishes after all.
            canceller.if_finished.append(lambda: self._store(reason))
        elif self.invocation.termination.reason is None:
            self._store(reason)

    def _store(self, reason: str | None) -> None:
        if not self._written and not self.settled:
            self._written = True
            self.begin_work()
            payload = json.dumps({"reason": reason and reason[:REASON_CHARACTERS]})
            write_note(self.frame, self.id, self.subtype, payload, self.end_work, self)

    def launch(self) -> None:
        pass

    def on_token(self, _reason: str | None) -> None:
        """The enclosing context's token has no bearing on this one."""

    def on_left_open(self) -> None:
        self._link.forget_outside_tokens()
        self.invocation.open_operations.pop(self.id, None)

    def deliver(self) -> None:
        super().deliver()
        assert isinstance(self.record, Record)
        self._link.forget_outside_tokens()
        reason = json.loads(self.record.result)["reason"]
        loop = self.invocation.loop
        loop.run_in_workflow(asyncio.Handle(self._link.token.fire, (reason,), loop, self._context))


def make_source_trigger(linked: Sequence[CancellationToken]) -> Trigger:
    scope: Scope | None = current_scope()
    if scope is None:
        return Trigger(linked)
    return Link(require_scope(scope.invocation, "CancellationTokenSource()").take(SOURCE), linked)
