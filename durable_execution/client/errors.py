"""What the client raises, besides botocore's errors."""

from .info import ExecutionInfo

_ENDINGS = {"FAILED": "failed", "STOPPED": "was stopped", "TIMED_OUT": "timed out", "DELETING": "is being deleted"}


class ExecutionFailedError(Exception):
    """The execution ended with no result: it failed, was cancelled, was stopped or timed out. See `execution`."""

    def __init__(self, execution: ExecutionInfo) -> None:
        super().__init__(execution)
        self.execution = execution

    def __str__(self) -> str:
        execution, error = self.execution, self.execution.error
        ending = _ENDINGS.get(execution.status, f"ended as {execution.status}")
        causes = [error.type, error.message] if error else []
        if execution.cancelled:
            ending, causes = "was cancelled", causes[1:]
        return ": ".join(filter(None, [f"The execution {execution.name} {ending}", *causes]))


class NotCancellableError(TypeError):
    """The execution's handler does not have `@durable_execution(cancellable=True)`."""


class BulkStopError(Exception):
    """The job of `stop_all` failed, timed out or was cancelled. What it had stopped stays stopped."""


class ArgumentError(ValueError):
    """The service would refuse this value. The command line tells it from a bug by its class."""


class UnexpectedReplyError(OSError):
    """Something answered, but not as Lambda does."""


class OutdatedBotoError(RuntimeError):
    """The installed botocore is older than the call."""
