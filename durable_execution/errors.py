"""The errors that workflows and bodies can catch."""

from __future__ import annotations


class DurableError(Exception):
    """The base of every error that this package raises in a workflow."""


class OperationCanceledError(DurableError):
    """A token stopped the operation. Nothing was recorded as failed, and nothing is retried.

    This is not a `CancelledError`: a `TaskGroup` would take that for a clean exit.
    """

    def __init__(self, reason: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return "The operation was cancelled" + ("" if self.reason is None else f": {self.reason}")


class _ReportedError(DurableError):
    """Stands for an error that happened elsewhere, whose type is known only by name."""

    def __init__(self, message: str = "", *, error_type: str | None = None, data: str | None = None) -> None:
        super().__init__(message)
        self.error_type = error_type
        self.data = data


class StepError(_ReportedError):
    """A body failed with an error that cannot be raised as itself. `error_type` names the original class."""


class StepTimeoutError(StepError):
    """An attempt outlasted the step's `timeout`."""


class StepInterruptedError(StepError):
    """The invocation ended inside an at-most-once attempt, so its effect may or may not have happened."""


class CallbackError(_ReportedError):
    """A callback ended without an answer."""


class CallbackTimeoutError(CallbackError):
    """No answer came within the callback's `timeout`."""


class CallbackHeartbeatError(CallbackError):
    """No heartbeat came within the callback's `heartbeat_timeout`."""


class CallbackRejectedError(CallbackError):
    """The other side reported a failure. The message, `error_type` and `data` are the sender's."""


class CallbackSubmitterError(CallbackError, StepError):
    """The submitter of `wait_for_callback` used up its attempts. Its last error is the `__cause__`."""


class ConditionNotMetError(DurableError):
    """`wait_for_condition` used up its polls."""

    def __init__(self, message: str = "", *, attempts: int = 0) -> None:
        super().__init__(message)
        self.attempts = attempts


class InvokeError(_ReportedError):
    """An invoked function did not succeed. `status` is FAILED, TIMED_OUT or STOPPED.

    It is CONTINUED if the function continued as new, and then `data` is the successor's ARN.
    """

    def __init__(
        self, message: str = "", *, error_type: str | None = None, data: str | None = None, status: str = "FAILED"
    ) -> None:
        super().__init__(message, error_type=error_type, data=data)
        self.status = status


class MessageError(DurableError):
    """A message was not delivered, or got no reply. `message_id` is its id."""

    def __init__(self, message: str = "", *, message_id: str | None = None) -> None:
        super().__init__(message)
        self.message_id = message_id


class InboxFullError(MessageError):
    """The inbox had no room in time, or was not open yet. The message was not delivered, and can be sent again."""


class InboxClosedError(MessageError):
    """The inbox is closed, or the workflow has ended. The message was not delivered."""


class MessageRefusedError(MessageError):
    """The body does not fit the inbox's type, so the workflow was not given it."""


class NoReplyError(MessageError):
    """The message was delivered, and no reply will come: it was left unread, or was read and not answered."""


class SerializationError(DurableError):
    """A value cannot be stored, or stored text cannot be read as the declared type."""


class NonDeterminismError(DurableError):
    """The workflow cannot be replayed safely. It fails the execution, whatever catches it."""


class DeterminismWarning(RuntimeWarning):
    """Workflow code did something that a replay may not repeat. `file` and `line` say where."""

    def __init__(self, message: str = "", *, file: str = "<workflow>", line: int = 0) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
