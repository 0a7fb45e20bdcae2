"""Starts, inspects and controls executions from outside."""

from ..errors import InboxClosedError, InboxFullError, MessageError, MessageRefusedError, NoReplyError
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
    "InboxClosedError",
    "InboxFullError",
    "MessageError",
    "MessageRefusedError",
    "NoReplyError",
    "NotCancellableError",
    "RecordedError",
    "RecordedOperation",
]
