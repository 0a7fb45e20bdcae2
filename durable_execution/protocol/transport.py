"""What the runtime needs from the service: two calls, and what to do when one fails."""

from enum import Enum, auto
from typing import Any, Protocol

_PERMANENT_KMS_ERRORS = frozenset(
    {"KMSAccessDeniedException", "KMSDisabledException", "KMSInvalidStateException", "KMSNotFoundException"}
)


class Reaction(Enum):
    RETRY_CALL = auto()
    RETRY_INVOCATION = auto()
    FAIL_EXECUTION = auto()


class ServiceError(Exception):
    """A call that the service refused or never answered. `status` is 0 when there was no HTTP response."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status = status
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @property
    def reaction(self) -> Reaction:
        if self.code in _PERMANENT_KMS_ERRORS:  # these come as 502
            return Reaction.FAIL_EXECUTION
        if self.status in (408, 429) or self.code == "ThrottlingException" or not 400 <= self.status < 500:
            return Reaction.RETRY_CALL
        if self.message.lower().startswith("invalid checkpoint token"):
            return Reaction.RETRY_INVOCATION
        return Reaction.FAIL_EXECUTION


class Transport(Protocol):
    """Makes one blocking attempt at a call. Replies are wire JSON, with timestamps in epoch seconds."""

    def checkpoint(self, execution_arn: str, request: bytes) -> dict[str, Any]:
        """CheckpointDurableExecution. `request` is its JSON body."""

    def get_state(self, execution_arn: str, checkpoint_token: str, marker: str) -> dict[str, Any]:
        """GetDurableExecutionState, asking for the largest page."""
