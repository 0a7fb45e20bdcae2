"""An asyncio SDK for AWS Lambda durable functions."""

from .batch import BatchItem, BatchItemStatus, BatchResult, Branch, Completion, CompletionReason
from .cancellation import CancellationToken, CancellationTokenSource, TerminationReason
from .context import DurableContext
from .errors import (
    CallbackError,
    CallbackHeartbeatError,
    CallbackRejectedError,
    CallbackSubmitterError,
    CallbackTimeoutError,
    ConditionNotMetError,
    DeterminismWarning,
    DurableError,
    InvokeError,
    NonDeterminismError,
    OperationCanceledError,
    SerializationError,
    StepError,
    StepInterruptedError,
    StepTimeoutError,
)
from .handler import durable_execution
from .operations.callback import Callback
from .operations.saga import Saga
from .operations.step import StepContext
from .retry import Retry
from .serialization import Serializer

__all__ = [
    "BatchItem",
    "BatchItemStatus",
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
    "DeterminismWarning",
    "DurableContext",
    "DurableError",
    "InvokeError",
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
    "durable_execution",
]
