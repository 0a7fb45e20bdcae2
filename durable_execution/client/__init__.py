"""Starts, inspects and controls executions from outside."""

from .views import RecordedError, RecordedOperation

__all__ = ["RecordedError", "RecordedOperation"]
