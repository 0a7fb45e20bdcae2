"""How an invocation ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..cancellation import TerminationReason
from ..protocol.limits import ERROR_BYTES
from ..protocol.transport import Reaction, ServiceError
from ..serialization import encode_error
from .tokens import WorkflowToken

if TYPE_CHECKING:
    from .invocation import Invocation

Reply = dict[str, Any]


class InvocationRetry(Exception):
    """Raised out of the handler so that Lambda invokes it again. The execution goes on."""


class TerminationManager:
    """Resolves once per invocation: it fixes the reply, and only then stops what is running."""

    def __init__(self, invocation: Invocation, stop_tasks: Callable[[], object]) -> None:
        self.token = WorkflowToken(invocation)
        self.reason: TerminationReason | None = None
        self.ending: Reply | BaseException = {"Status": "PENDING"}
        """What the handler returns or raises."""
        self.cancelled_reply: Reply | None = None
        """The reply that says the execution was cancelled, once there is one."""
        self.cancel_reason: str | None = None
        self.closing = False
        """Whether the result is being stored as a checkpoint, after which the service gives no token."""
        self.resolved = invocation.loop.create_future()
        self._stop_tasks = stop_tasks

    def resolve(self, reason: TerminationReason, ending: Reply | BaseException) -> None:
        if self.reason is None:
            self.reason, self.ending = reason, ending
            self.resolved.set_result(None)
            # Tasks first: one that waits for a token must be unwound, not woken as if it had been cancelled.
            self._stop_tasks()
            self.token.fire(reason)

    def suspend(self, reason: TerminationReason) -> None:
        self.resolve(reason, {"Status": "PENDING"})

    # What follows can happen during the last flush too, and then it outranks the reply.

    def token_withheld(self) -> None:
        if not self.closing:
            self._overrule(TerminationReason.CHECKPOINT_TOKEN_WITHHELD, {"Status": "PENDING"})

    def checkpoint_failed(self, error: ServiceError) -> None:
        if error.reaction is Reaction.FAIL_EXECUTION:  # raising would only repeat it
            self._overrule(TerminationReason.CHECKPOINT_FAILED, failure(error))
        else:
            retry = InvocationRetry(f"A call to the durable service failed, so Lambda must invoke again. {error}")
            retry.__cause__ = error
            self.abort(retry)

    def abort(self, error: BaseException) -> None:
        self._overrule(TerminationReason.CHECKPOINT_FAILED, error)

    def _overrule(self, reason: TerminationReason, ending: Reply | BaseException) -> None:
        self.resolve(reason, ending)
        self.ending = ending


def failure(error: BaseException) -> Reply:
    return {"Status": "FAILED", "Error": encode_error(error, limit=ERROR_BYTES)}
