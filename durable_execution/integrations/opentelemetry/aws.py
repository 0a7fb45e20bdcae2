"""The two views that AWS's SDKs give, with their names for spans and attributes."""

from datetime import datetime

from opentelemetry import trace
from opentelemetry.sdk.trace import Tracer

from ...plugins import AttemptInfo, AttemptOutcome, InvocationEnd, InvocationInfo, InvocationStatus, OperationInfo
from ...protocol.kinds import WAIT_FOR_CALLBACK, WAIT_FOR_CONDITION
from ...protocol.records import CANCELLED, STARTED, SUCCEEDED
from ..telemetry import Attributes, fault_of, known
from .callers import Caller
from .spans import ROOT, Family, View, finish, namespaced, nanoseconds, surrounding_span, under


class _AwsView(View):
    """`Workflow` has no parent and a trace of its own. It is each `Invocation` that joins the caller's trace."""

    _top: trace.SpanContext
    """The parent of top-level operations."""
    _link: trace.Link
    """What each operation and attempt links to."""

    def __init__(self, tracer: Tracer, info: InvocationInfo, caller: Caller) -> None:
        super().__init__()
        self._tracer = tracer
        self._execution = {"execution.arn": info.execution_arn}
        self._workflow = Family.of_execution(tracer, info.execution_arn, "Workflow", Caller())
        around = surrounding_span()
        # A layer's span is nearer than the caller's, if it is in that trace.
        parent = around if around is not None and caller.trace_id in (None, around.trace_id) else caller.span
        self.invocation = tracer.start_span(
            "Invocation",
            under(parent or self._workflow.span(ROOT)),
            attributes=namespaced({**self._execution, "invocation.first": info.is_first}),
            start_time=nanoseconds(info.started_at),
        )

    def end_invocation(self, end: InvocationEnd) -> None:
        status = CANCELLED if end.cancelled else end.status.value
        why, fault, ok = known(cancel_reason=end.cancel_reason), fault_of(end), status in (SUCCEEDED, "PENDING")
        finish(self.invocation, {"invocation.status": status, **why}, fault, end.ended_at, ok=ok)
        if end.status in (InvocationStatus.SUCCEEDED, InvocationStatus.FAILED):
            began = min(end.invocation.execution_started_at, end.invocation.started_at)  # they are two clocks
            root = self._workflow.start(ROOT, "Workflow", None, began)
            finish(root, {**self._execution, "execution.status": status, **why}, fault, end.ended_at, ok=ok)

    def end_operation(self, start: OperationInfo, end: OperationInfo) -> None:
        began, ended = self._times(start, end)
        status = CANCELLED if end.cancelled else end.status
        attributes = {
            "operation.status": status,
            "attempt.number": end.attempts or None,
            "cancel_reason": end.cancel_reason,
            "cancellation_ignored": end.cancellation_ignored or None,
        }
        finish(self._start_operation(end, began), known(**attributes), end.error, ended, ok=status == SUCCEEDED)

    def _times(self, start: OperationInfo, end: OperationInfo) -> tuple[datetime, datetime]:
        """By the function's clock, so that a span lies within its parent."""
        return start.observed_at, end.observed_at

    def _start_operation(self, info: OperationInfo, at: datetime) -> trace.Span:
        parent = self._top if info.parent_id is None else self.operations.span(info.parent_id)
        span = self.operations.start(info.id, self._label(info), parent, at, [self._link])
        span.set_attributes(namespaced(self._identity(info)))
        return span

    def start_attempt(self, info: AttemptInfo) -> trace.Span:
        operation, counts = info.operation, {"attempt.number": info.attempt, "attempt.item": info.item}
        return self._tracer.start_span(
            f"{self._label(operation)} attempt {info.attempt}",
            under(self.operations.span(operation.id)),
            attributes=namespaced(self._identity(operation) | known(**counts)),
            links=[self._link],
            start_time=nanoseconds(info.started_at),
        )

    def end_attempt(self, span: trace.Span, info: AttemptInfo) -> None:
        attributes = {
            "attempt.outcome": info.outcome,
            "cancel_reason": info.cancel_reason,
            "cancellation_ignored": info.cancellation_ignored or None,
            "abandoned": info.abandoned or None,
        }
        ok = info.outcome is AttemptOutcome.SUCCEEDED
        finish(span, known(**attributes), info.error, info.ended_at or info.started_at, ok=ok)

    def _identity(self, info: OperationInfo) -> Attributes:
        identity = known(id=info.id, type=info.type, subtype=info.subtype, name=self._name_of(info))
        return {**self._execution, **{f"operation.{key}": value for key, value in identity.items()}}

    def _label(self, info: OperationInfo) -> str:
        """AWS's SDKs fall back on the type, which would say nothing of a step of this SDK's own."""
        is_ours = info.type == "STEP" and info.subtype not in ("Step", WAIT_FOR_CONDITION)
        return self._name_of(info) or (is_ours and info.subtype) or info.type

    def _name_of(self, info: OperationInfo) -> str | None:
        parent = self.open.get(info.parent_id or "")
        if parent is not None and parent.subtype == WAIT_FOR_CALLBACK and parent.name:
            return f"{parent.name}-callback" if info.type == "CALLBACK" else f"{parent.name}-submitter"
        return info.name


class ExecutionView(_AwsView):
    """Each operation is one span under `Workflow`, and links to the invocation in which it ended."""

    def __init__(self, tracer: Tracer, info: InvocationInfo, caller: Caller) -> None:
        super().__init__(tracer, info, caller)
        self.operations = self._workflow
        self._top, self._link = self._workflow.span(ROOT), trace.Link(self.invocation.get_span_context())

    def _times(self, start: OperationInfo, end: OperationInfo) -> tuple[datetime, datetime]:
        if start.started_at is None:
            return super()._times(start, end)
        # It began in an earlier invocation, and only the service knows when.
        ended = end.observed_at if end.type in ("STEP", "CONTEXT") else end.ended_at or end.observed_at
        return min(start.started_at, ended), ended


class InvocationView(_AwsView):
    """An operation has a span under each `Invocation` that it is open in, and links to `Workflow`."""

    def __init__(self, tracer: Tracer, info: InvocationInfo, caller: Caller) -> None:
        super().__init__(tracer, info, caller)
        self._top = top = self.invocation.get_span_context()
        self._link = trace.Link(self._workflow.span(ROOT))
        self.operations = Family(tracer, f"{top.span_id:x}", top.trace_id, top.trace_flags, top.trace_state)

    def end_invocation(self, end: InvocationEnd) -> None:
        for start in reversed(self.open.values()):
            finish(self._start_operation(start, start.observed_at), {"operation.status": STARTED}, None, end.ended_at)
        super().end_invocation(end)
