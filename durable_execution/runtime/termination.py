"""How an invocation ends."""

import asyncio
from typing import Any

from ..cancellation import Flag, TerminationReason, unfold
from ..cpython import running_loop
from ..errors import NonDeterminismError
from ..protocol.limits import ERROR_BYTES
from ..protocol.transport import Reaction, ServiceError
from ..serialization import encode_error
from .loop.queues import QueueLoop
from .stages import Stage

Reply = dict[str, Any]


class Phase(Stage):
    """The life of an invocation."""

    RUNNING = ("ENDING", "CUT_OFF")
    """Workflow code runs, and its operations take effect."""
    ENDING = ("STORING_RESULT", "CUT_OFF")
    """The reply is fixed. Workflow code is unwound and can write nothing, but work that finished is still stored."""
    STORING_RESULT = ("CUT_OFF",)
    """A result that is too large for the reply goes out as a checkpoint. The service gives no token after that."""
    CUT_OFF = ("CUT_OFF",)
    """Nothing more can be stored."""


RUNNING, CUT_OFF = Phase.RUNNING, Phase.CUT_OFF


class InvocationRetry(Exception):  # stored errors name it by its module, so it must stay here
    """Raised out of the handler so that Lambda invokes it again. The execution goes on."""


class TerminationManager:
    """Ends the invocation. It fixes the reply first, and only then tells those who stop what is running.

    The first reason stands. Only a failed write or transfer can still replace the reply.
    """

    def __init__(self, loop: QueueLoop) -> None:
        self.phase = RUNNING
        self.reason: TerminationReason | None = None
        self.reply: Reply | BaseException = {"Status": "PENDING"}
        """What the handler returns or raises."""
        self.cancelled_reply: Reply | None = None
        """The reply that says the execution was cancelled, once there is one."""
        self.cancel_reason: str | None = None
        self.ended = Flag()
        """Fires with the reason. Its listeners are called in the order in which they were added."""
        self.resolved = loop.create_future()
        self._loop = loop

    def resolve(self, reason: TerminationReason, reply: Reply | BaseException, phase: Phase = Phase.ENDING) -> None:
        if self.phase is RUNNING:
            self.phase, self.reason, self.reply = self.phase.to(phase), reason, reply
            self.resolved.set_result(None)
            self.ended.fire(reason)

    def suspend(self, reason: TerminationReason) -> None:
        self.resolve(reason, {"Status": "PENDING"})

    def fault(self, error: Exception) -> Exception:
        """Fails the execution, whatever workflow code does with the returned error. Any thread may call it."""
        if running_loop() is self._loop:
            self.resolve(TerminationReason.WORKFLOW_FAULT, failure(error))
        else:
            self._loop.defer(lambda: self.fault(error))
        return error

    def crash(self, error: BaseException) -> None:
        """Ends the invocation, but not the execution."""
        self.resolve(TerminationReason.WORKFLOW_FAULT, error)

    def is_fatal(self, error: BaseException) -> bool:
        """Ends the invocation if the error is about all of it, and so must not be stored for one operation."""
        for part in unfold(error):
            if isinstance(part, NonDeterminismError):
                self.fault(part)
                return True
        if isinstance(error, Exception | asyncio.CancelledError):
            return False
        if isinstance(error, BaseExceptionGroup) and not error.split((Exception, asyncio.CancelledError))[1]:
            return False
        self.crash(error)  # SystemExit and its like
        return True

    def store_result(self) -> None:
        self.phase, self.reply = self.phase.to(Phase.STORING_RESULT), {"Status": "SUCCEEDED", "Result": ""}

    def abort(self, error: BaseException) -> None:
        """Like `crash`, but it replaces a reply that was fixed already. Work that finished is still stored."""
        self.resolve(TerminationReason.CHECKPOINT_FAILED, error)
        self.reply = error

    def cut_off(
        self, reply: Reply | BaseException, reason: TerminationReason = TerminationReason.CHECKPOINT_FAILED
    ) -> None:
        """Replaces the reply too, and nothing more is stored."""
        self.resolve(reason, reply, Phase.CUT_OFF)
        self.phase, self.reply = self.phase.to(Phase.CUT_OFF), reply

    def token_withheld(self) -> None:
        expected = self.phase is Phase.STORING_RESULT
        self.cut_off(self.reply if expected else {"Status": "PENDING"}, TerminationReason.CHECKPOINT_TOKEN_WITHHELD)

    def checkpoint_failed(self, error: ServiceError) -> None:
        if error.reaction is Reaction.FAIL_EXECUTION:  # another invocation would meet the same refusal
            self.cut_off(failure(error))
        else:
            self.cut_off(retry_because("A call to the durable service failed", error))


def failure(error: BaseException) -> Reply:
    return {"Status": "FAILED", "Error": encode_error(error, limit=ERROR_BYTES)}


def retry_because(what: str, error: Exception) -> InvocationRetry:
    retry = InvocationRetry(f"{what}, so Lambda must invoke again. {error}")
    retry.__cause__ = error
    return retry
