"""Runs workflows on a local stand-in for the service, on a virtual clock."""

from .execution import Execution, OpenCallback
from .runner import LocalRunner
from .world import WorkflowStuckError

__all__ = ["Execution", "LocalRunner", "OpenCallback", "WorkflowStuckError"]
