"""Runs workflows in tests: on a local stand-in for the service, with a virtual clock, or behind Lambda's API."""

from .cloud import CloudRunner
from .cloud_execution import CloudCallback, CloudExecution
from .cost import Cost
from .execution import Execution, OpenCallback
from .exploring import ExplorationReport, Finding, explore
from .faults import Fault
from .mocks import Mock
from .replaying import Divergence, ReplayReport, replay
from .runner import LocalRunner
from .world import WorkflowStuckError

__all__ = [
    "CloudCallback",
    "CloudExecution",
    "CloudRunner",
    "Cost",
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
