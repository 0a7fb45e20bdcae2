"""An asyncio SDK for AWS Lambda durable functions."""

from .cancellation import CancellationToken, CancellationTokenSource, TerminationReason
from .context import DurableContext
from .errors import (
    CallbackError,
    CallbackHeartbeatError,
    CallbackRejectedError,
    CallbackSubmitterError,
    CallbackTimeoutError,
    ConditionNotMetError,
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
from .operations.step import StepContext
from .retry import Retry
from .serialization import Serializer

__all__ = [
    "Callback",
    "CallbackError",
    "CallbackHeartbeatError",
    "CallbackRejectedError",
    "CallbackSubmitterError",
    "CallbackTimeoutError",
    "CancellationToken",
    "CancellationTokenSource",
    "ConditionNotMetError",
    "DurableContext",
    "DurableError",
    "InvokeError",
    "NonDeterminismError",
    "OperationCanceledError",
    "Retry",
    "SerializationError",
    "Serializer",
    "StepContext",
    "StepError",
    "StepInterruptedError",
    "StepTimeoutError",
    "TerminationReason",
    "durable_execution",
]
