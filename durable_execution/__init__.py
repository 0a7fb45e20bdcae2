"""An asyncio SDK for AWS Lambda durable functions."""

from .batch import BatchItem, BatchItemStatus, BatchProgress, BatchResult, Branch, Completion, CompletionReason
from .cancellation import CancellationToken, CancellationTokenSource, TerminationReason
from .context import DurableContext, current_context
from .errors import (
    CallbackError,
    CallbackHeartbeatError,
    CallbackRejectedError,
    CallbackSubmitterError,
    CallbackTimeoutError,
    ConditionNotMetError,
    DeterminismWarning,
    DurableError,
    InboxClosedError,
    InboxFullError,
    InvokeError,
    MessageError,
    MessageRefusedError,
    NonDeterminismError,
    NoReplyError,
    OperationCanceledError,
    SerializationError,
    StepError,
    StepInterruptedError,
    StepTimeoutError,
)
from .handler import durable_execution
from .operations.callback import Callback
from .operations.continuation import Continuation
from .operations.inbox import Inbox, Message
from .operations.saga import Saga
from .operations.step import StepContext
from .retry import HttpRetry, Retry
from .serialization import Serializer

__all__ = [
    "BatchItem",
    "BatchItemStatus",
    "BatchProgress",
    "BatchResult",
    "Branch",
    "Callback",
    "CallbackError",
    "CallbackHeartbeatError",
    "CallbackRejectedError",
    "CallbackSubmitterError",
    "CallbackTimeoutError",
    "CancellationToken",
    "CancellationTokenSource",
    "Completion",
    "CompletionReason",
    "ConditionNotMetError",
    "Continuation",
    "DeterminismWarning",
    "DurableContext",
    "DurableError",
    "HttpRetry",
    "Inbox",
    "InboxClosedError",
    "InboxFullError",
    "InvokeError",
    "Message",
    "MessageError",
    "MessageRefusedError",
    "NoReplyError",
    "NonDeterminismError",
    "OperationCanceledError",
    "Retry",
    "Saga",
    "SerializationError",
    "Serializer",
    "StepContext",
    "StepError",
    "StepInterruptedError",
    "StepTimeoutError",
    "TerminationReason",
    "current_context",
    "durable_execution",
]
