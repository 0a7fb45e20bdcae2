"""Starts, inspects and controls executions from outside."""

from .client import DurableClient
from .errors import BulkStopError, ExecutionFailedError, NotCancellableError
from .info import CallbackInfo, ExecutionInfo
from .views import RecordedError, RecordedOperation

__all__ = [
    "BulkStopError",
    "CallbackInfo",
    "DurableClient",
    "ExecutionFailedError",
    "ExecutionInfo",
    "NotCancellableError",
    "RecordedError",
    "RecordedOperation",
]
