"""What `durable()` was told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agents import Agent, ToolApprovalItem
from agents.items import TResponseStreamEvent

from ...cancellation import CancellationToken
from ...durations import Duration
from ...operations.arguments import check_body
from ...operations.callback import callback_timeouts
from ...operations.step import StepContext
from ..agent_options import StepOptions

EventHandler = Callable[[TResponseStreamEvent, StepContext, Agent[Any]], object]
Submitter = Callable[[str, StepContext, CancellationToken, ToolApprovalItem], object]


@dataclass(frozen=True)
class Options:
    model: StepOptions
    tool: StepOptions
    by_tool: Mapping[str, StepOptions]
    workflow_tools: frozenset[str]
    on_event: EventHandler | None
    on_approval: Submitter | None
    approval_timeout: Duration | None

    def __post_init__(self) -> None:
        if both := self.workflow_tools.intersection(self.by_tool):
            raise ValueError(f"{sorted(both)} cannot be both steps, in options_by_tool=, and in workflow_tools=.")
        if self.on_event is not None:
            check_body(self.on_event, ("event", "step", "agent"), 0, "on_event=")
        if self.on_approval is not None:
            check_body(self.on_approval, ("callback_id", "step", "token", "request"), 0, "on_approval=")
        callback_timeouts(self.approval_timeout, None)
