"""Hooks through which a plugin observes invocations, operations, attempts and the bodies of contexts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from .cancellation import TerminationReason

__all__ = [
    "AttemptInfo",
    "AttemptOutcome",
    "ContextInfo",
    "InvocationEnd",
    "InvocationInfo",
    "InvocationStatus",
    "OperationInfo",
    "Plugin",
    "StateChange",
]


@dataclass(frozen=True, kw_only=True)
class InvocationInfo:
    """One invocation, and the execution that it belongs to. All times are UTC."""

    execution_arn: str
    execution_id: str
    execution_started_at: datetime
    request_id: str | None
    started_at: datetime
    is_first: bool
    """Whether history holds no operation yet. It is true again after a crash that came before the first one."""
    input: str = field(repr=False)
    """The execution's input, as JSON text."""
    lambda_context: Any = field(repr=False)
    operations: Mapping[str, OperationInfo] = field(default_factory=dict, repr=False, compare=False)
    """History as the invocation began, by id. It has the SDK's own records, and no children of finished contexts."""
    updated_operations: Mapping[str, OperationInfo] = field(default_factory=dict, repr=False, compare=False)
    """Those of `operations` that the service changed while the execution was suspended."""
    trace_header: str | None = field(default=None, repr=False)
    """The X-Ray trace header that Lambda gave this invocation, if any."""


class InvocationStatus(StrEnum):
    """What an invocation tells Lambda as it ends."""

    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    PENDING = "PENDING"
    """The execution is suspended."""
    RETRY = "RETRY"
    """The handler raises, so that Lambda invokes it again."""


@dataclass(frozen=True, kw_only=True)
class InvocationEnd:
    """How an invocation ended."""

    invocation: InvocationInfo
    status: InvocationStatus
    reason: TerminationReason
    ended_at: datetime
    result: str | None = field(repr=False)
    """The handler's result, as JSON text."""
    error: BaseException | None
    """None if the execution was cancelled, although its status is then FAILED."""
    cancelled: bool
    """Whether the execution was cancelled from outside."""
    cancel_reason: str | None
    operations: Mapping[str, OperationInfo] = field(default_factory=dict, repr=False, compare=False)
    """Every record that the invocation knew of at its end, by id."""


@dataclass(frozen=True, kw_only=True)
class OperationInfo:
    """An operation, as it stood when the hook was called."""

    invocation: InvocationInfo = field(repr=False)
    id: str
    parent_id: str | None
    type: str
    subtype: str | None
    name: str | None
    status: str | None
    """As in history, or None if it is not there yet. A cancelled operation keeps the status that it had."""
    started_at: datetime | None
    ended_at: datetime | None
    attempts: int
    """How many attempts have finished."""
    result: str | None = field(repr=False)
    """The payload, as it is stored."""
    error: Exception | None
    """Why it failed or, while it waits for a retry, why its last attempt did."""
    is_replayed: bool
    """Whether history shows that an earlier invocation got this far."""
    observed_at: datetime
    """When the hook was called, by the function's clock. The other two times are the service's."""
    cancelled: bool = False
    cancel_reason: str | None = None
    cancellation_ignored: bool = False
    """Whether, in this invocation, its body returned although its token had fired."""


class AttemptOutcome(StrEnum):
    """How a body ended. A cancelled attempt records nothing and is not retried."""

    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


@dataclass(frozen=True, kw_only=True)
class AttemptInfo:
    """One run of the body of a step, an item, a submitter or a check. What follows `started_at` is set at its end."""

    operation: OperationInfo
    attempt: int
    started_at: datetime
    ended_at: datetime | None = None
    outcome: AttemptOutcome | None = None
    result: Any = field(default=None, repr=False)
    """What the body returned."""
    error: Exception | None = None
    cancel_reason: str | None = None
    """The token's reason if it fired: a `TerminationReason` if the invocation's end was the cause."""
    cancellation_ignored: bool = False
    abandoned: bool = False
    item: int | None = None
    """The item's index, if the operation is a `map_steps`. It is set from the start."""


@dataclass(frozen=True, kw_only=True)
class ContextInfo:
    """One run of a context's body: a child context, a batch, one of its branches, or a `wait_for_callback`.

    The body is workflow code, so it runs again in each invocation until the context has finished. `ended_at` and what
    follows it are set at its end.
    """

    operation: OperationInfo
    """The context, as it stood when this run began."""
    is_replaying_children: bool
    """Whether history has the context already, so that this run replays what is recorded under it."""
    started_at: datetime
    ended_at: datetime | None = None
    outcome: AttemptOutcome | None = None
    """CANCELLED also if the invocation ended first, as at a suspension."""
    error: BaseException | None = None
    """What the body raised, if it FAILED."""
    cancel_reason: str | None = None
    """Why it was CANCELLED: a `TerminationReason` if the invocation's end was the cause."""


@dataclass(frozen=True, kw_only=True)
class StateChange:
    """What the service reported as changed, the SDK's own records included."""

    invocation: InvocationInfo = field(repr=False)
    operations: tuple[OperationInfo, ...]
    """Those that changed."""
    all_operations: Mapping[str, OperationInfo] = field(default_factory=dict, repr=False, compare=False)
    """Every record that the invocation knows of after this change, by id. Later changes do not show in it."""


class Plugin:
    """Override the hooks that you need, and pass an instance in `@durable_execution(plugins=[...])`.

    Hooks run on the event loop's thread, so keep them quick. What they raise is logged and has no effect on the run.
    One instance serves all of a process's invocations, which can overlap in tests.

    Example:
        ```python
        class Audit(Plugin):
            skips_finished_operations = True

            def on_operation_end(self, info: OperationInfo) -> None:
                print(info.name, info.status)
        ```
    """

    skips_finished_operations: bool = False
    """Set it to hear of each operation's end once, and not again on each replay.

    `on_operation_start` is then not called for an operation whose outcome is in history, and `on_operation_end` is not
    called with `is_replayed`. So an operation that ended during a suspension has no start in the invocation of its end.
    """

    def on_invocation_start(self, info: InvocationInfo, /) -> None:
        """Before any workflow code, which inherits the context variables that are set here, as do all hooks."""

    def on_invocation_end(self, end: InvocationEnd, /) -> None:
        """After the last checkpoint, in the context of `on_invocation_start`."""

    def on_operation_start(self, info: OperationInfo, /) -> None:
        """Workflow code has asked for an operation. Every replay that reaches it asks again."""

    def on_operation_end(self, info: OperationInfo, /) -> None:
        """Workflow code has got the outcome, or the operation was cancelled.

        The execution's end cancels what is still open. A suspension does not.
        """

    def on_attempt_start(self, info: AttemptInfo, /) -> None:
        """Just before a body is called. The body inherits the context variables that are set here."""

    def on_attempt_end(self, info: AttemptInfo, /) -> None:
        """When the body has ended or is abandoned, in the context of `on_attempt_start`."""

    def on_context_start(self, info: ContextInfo, /) -> None:
        """Before each run of a context's body, on replay too. It inherits the context variables that are set here."""

    def on_context_end(self, info: ContextInfo, /) -> None:
        """When that body has returned or raised, or the invocation has ended, in the context of `on_context_start`."""

    def on_state_change(self, change: StateChange, /) -> None:
        """After each checkpoint that changed something, and at the start for what changed while suspended."""

    def trace_header_for(self, info: OperationInfo, /) -> str | None:
        """Gives the X-Ray trace header for the function that an invoke, a `ctx.start` or a hand-over is about to call.

        The first plugin that gives one decides. With None from all, Lambda passes on the header that it has. A replay
        does not ask again. The header travels beside the payload, which is not changed.
        """
        return None
