"""Joins tokens into one, and records the cancels that a replay would not repeat."""

import json
from collections.abc import Sequence
from contextvars import copy_context
from typing import cast

from ..cancellation import CancellationToken, Trigger
from ..cpython import running_loop
from ..protocol.kinds import CANCEL
from .kernel import Kernel
from .operation import Call, Operation
from .order.deliverable import CANCELLATION
from .tree.scope import SOURCE, Position, current_scope
from .tree.tokens import REASON_CHARACTERS, WorkflowToken
from .work.attempts import BODY, Attempt


class Link(Trigger):
    """Stands behind a `CancellationTokenSource` that workflow code made, and behind an operation's `token=`."""

    token: WorkflowToken

    def __init__(self, kernel: Kernel, position: Position, linked: Sequence[CancellationToken]) -> None:
        scope = position[0]
        ours = [cast(WorkflowToken, token) for token in linked if kernel.token.is_kin_of(token)]
        self.token = WorkflowToken(scope.loop, *ours)
        # Any other token is outside history, so its firing has to be recorded.
        self._linked = [token for token in linked if token not in ours]
        self._is_source = position[1] == SOURCE
        self._note: CancelNote | None = None
        if self._linked or self._is_source:
            self._note = CancelNote(kernel, position, self)
            self._note.request()
            for token in self._linked:  # it may live on, and must not keep the invocation in memory
                scope.loop.on_close.add(self.forget_outside_tokens)
                token._signal.listen(self._note.ask)

    def cancel(self, reason: str | None) -> None:
        assert self._note is not None
        scope = current_scope()
        if scope is not None and scope.context is self._note.context:  # every replay repeats this cancel
            self._note.withdraw()
            self.token.fire(reason)
        else:  # a replay may skip the canceller, if that is a finished step or a finished context
            self._note.ask(reason)
            if scope is not None and self._note not in scope.context.cancels:
                scope.context.cancels += (self._note,)

    def close(self) -> None:
        self.forget_outside_tokens()
        # A source keeps its other links, because an operation that has had the signal must get to see the cancel.
        if not self._is_source:
            self.token.unlink()
            if self._note is not None:
                self._note.withdraw()

    def forget_outside_tokens(self) -> None:
        if self._note is not None:
            self.token.loop.on_close.discard(self.forget_outside_tokens)
            for token in self._linked:
                token._signal.forget(self._note.ask)


class CancelNote(Operation):
    """The record that a token fired. It is expected from the start, but written only if that happens."""

    type = "STEP"
    rank = CANCELLATION
    observed = heeds_token = False

    def __init__(self, kernel: Kernel, position: Position, link: Link) -> None:
        scope, kind, index, path = position
        super().__init__(Call(kernel, scope, position=(scope, kind, index, f"{path}/cancel")), CANCEL)
        self._fires = link
        self._variables = copy_context()
        if self.record is not None:
            link.token.expect_to_fire(self)

    def ask(self, reason: str | None) -> None:
        """Signals bodies at once, and has the cancel recorded. Any thread may call it."""
        canceller, loop = BODY.get(), self.core.loop
        self._fires.token.expect_to_fire(self)
        if running_loop() is not loop:
            loop.defer(lambda: self._store_unless_ending(reason, canceller))
        elif current_scope() is not None:
            self.kernel.when_live(lambda: self._store_unless_ending(reason, None))
        else:
            self._store_unless_ending(reason, canceller)
        self._fires.token._signal.fire(reason)

    def _store_unless_ending(self, reason: str | None, canceller: Attempt | None) -> None:
        if self.kernel.is_running:
            self._store(reason)
        elif canceller is not None:
            # A body that is being stopped will run again, so its cancel counts only if it finishes after all.
            canceller.if_finished.append(lambda: self._store(reason))

    def _store(self, reason: str | None) -> None:
        if self.record is None and self.needs_start and not self.settled:
            self.needs_start = False
            payload = json.dumps({"reason": reason and reason[:REASON_CHARACTERS]})
            self.write(*self.context.note(self.id, self.subtype, payload))

    def on_left_open(self) -> None:
        self._fires.forget_outside_tokens()
        self.core.checkpointer.followed.pop(self.id, None)

    def deliver(self) -> None:
        super().deliver()
        self._fires.forget_outside_tokens()
        self._fires.token.fire_as_workflow_code(json.loads(self.final_record().result)["reason"], self._variables)


def make_source_trigger(kernel: Kernel | None, linked: Sequence[CancellationToken]) -> Trigger:
    if kernel is None:  # the caller is not workflow code
        return Trigger(linked)
    return Link(kernel, kernel.scope("CancellationTokenSource()").take(SOURCE), linked)
