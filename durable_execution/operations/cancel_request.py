"""The callback through which a cancellable execution is cancelled from outside."""

from __future__ import annotations

import asyncio
from contextvars import copy_context

from ..cancellation import TerminationReason
from ..protocol.records import CANCEL_REQUEST, SUCCEEDED
from ..runtime.operation import Call, Operation
from ..runtime.ordering import SERVICE
from ..runtime.scope import Scope
from ..runtime.tokens import WorkflowToken


class CancelRequest(Operation):
    """Nothing awaits it. Its answer fires the handler's token, at the answer's place in history."""

    type = "CALLBACK"
    observed = False
    rank = SERVICE
    suspends_for = TerminationReason.CALLBACK_PENDING
    delivered = False

    def __init__(self, scope: Scope, token: WorkflowToken) -> None:
        # It takes no position, so making a handler cancellable moves no other operation.
        super().__init__(Call(scope, "cancel-request"), CANCEL_REQUEST, (scope, -1, 0, "cancel-request"))
        self._fires = token
        self._context = copy_context()

    def launch(self) -> None:
        self.announce()

    def on_token(self, _reason: str | None) -> None:
        """The only token that could reach it is the one that it fires."""

    def on_with_service(self) -> None:
        self.invocation.suspender.add(self, starts_grace=False)

    def deliver(self) -> None:
        super().deliver()
        assert self.record is not None
        self.delivered = True
        said = self.record.result if self.record.status == SUCCEEDED else self.record.error.get("ErrorMessage")
        loop = self.invocation.loop
        loop.run_in_workflow(asyncio.Handle(self._fires.fire, (said or None,), loop, self._context))
