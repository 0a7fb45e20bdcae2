"""Runs workflows on a local stand-in for the service, on a virtual clock."""

from .execution import Execution, OpenCallback
from .exploring import ExplorationReport, Finding, explore
from .faults import Fault
from .mocks import Mock
from .replaying import Divergence, ReplayReport, replay
from .runner import LocalRunner
from .world import WorkflowStuckError

__all__ = [
    "Divergence",
    "Execution",
    "ExplorationReport",
    "Fault",
    "Finding",
    "LocalRunner",
    "Mock",
    "OpenCallback",
    "ReplayReport",
    "WorkflowStuckError",
    "explore",
    "replay",
]
