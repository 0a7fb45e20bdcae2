"""What `durable()` was told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from agents import Agent, ToolApprovalItem
from agents.items import TResponseStreamEvent

from ...cancellation import CancellationToken
from ...durations import Duration
from ...operations.arguments import check_body, retry_policy
from ...operations.callback import callback_timeouts
from ...operations.step import StepContext
from ...retry import RetryPolicy
from ...serialization import Serializer


class StepOptions(TypedDict, total=False):
    """Options of `ctx.step`, for an agent's model calls or for one of its tools."""

    retry: RetryPolicy
    timeout: Duration
    at_most_once: bool
    serializer: Serializer


ToolOptions = Mapping[str, StepOptions | Literal["workflow"]]
EventHandler = Callable[[TResponseStreamEvent, StepContext, Agent[Any]], object]
Submitter = Callable[[str, StepContext, CancellationToken, ToolApprovalItem], object]


@dataclass(frozen=True)
class Options:
    model: StepOptions
    tools: ToolOptions
    on_event: EventHandler | None
    on_approval: Submitter | None
    approval_timeout: Duration | None

    def __post_init__(self) -> None:
        """Checked now, since a mistake that came out in a tool's call would be shown to the model."""
        _check_step(self.model, "model=")
        for name, options in self.tools.items():
            if options != "workflow":
                _check_step(options, f'tools[{name!r}], unless it is "workflow",')
        if self.on_event is not None:
            check_body(self.on_event, ("event", "step", "agent"), 0, "on_event=")
        if self.on_approval is not None:
            check_body(self.on_approval, ("callback_id", "step", "token", "request"), 0, "on_approval=")
        callback_timeouts(self.approval_timeout, None)


def _check_step(options: object, what: str) -> None:
    known = StepOptions.__annotations__.keys()
    if not isinstance(options, Mapping) or not options.keys() <= known:
        raise TypeError(f"{what} takes a dict of step options ({', '.join(known)}), not {options!r}.")
    retry_policy(options.get("retry"))
