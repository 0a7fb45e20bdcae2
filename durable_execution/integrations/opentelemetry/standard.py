"""The default view: one tree for the execution, under its caller's span."""

from opentelemetry import trace
from opentelemetry.sdk.trace import Tracer

from ...plugins import AttemptInfo, InvocationEnd, InvocationInfo, InvocationStatus, OperationInfo
from .. import telemetry
from .callers import Caller
from .spans import ROOT, Family, View, finish, namespaced, nanoseconds, surrounding_span, under


class StandardView(View):
    def __init__(self, tracer: Tracer, info: InvocationInfo, caller: Caller) -> None:
        super().__init__()
        self._tracer, self._caller = tracer, caller
        self.operations = Family.of_execution(tracer, info.execution_arn, ROOT, caller)
        around = surrounding_span()
        self.invocation = tracer.start_span(
            "invocation",
            under(self.operations.span(ROOT)),
            attributes=namespaced(telemetry.invocation_attributes(info)),
            links=[] if around is None else [trace.Link(around)],
            start_time=nanoseconds(info.started_at),
        )

    def end_invocation(self, end: InvocationEnd) -> None:
        info, outcome, fault = end.invocation, telemetry.ending_attributes(end), telemetry.fault_of(end)
        finish(self.invocation, outcome, fault, end.ended_at)
        if end.status in (InvocationStatus.SUCCEEDED, InvocationStatus.FAILED):
            root = self.operations.start(ROOT, ROOT, self._caller.span, info.execution_started_at)
            finish(root, {"execution_arn": info.execution_arn, **outcome}, fault, end.ended_at)

    def end_operation(self, start: OperationInfo, end: OperationInfo) -> None:
        parent, began = self.operations.span(end.parent_id or ROOT), start.started_at or start.observed_at
        span = self.operations.start(end.id, telemetry.operation_label(end), parent, began)
        finish(span, telemetry.operation_attributes(end), end.error, end.ended_at or end.observed_at)

    def start_attempt(self, info: AttemptInfo) -> trace.Span:
        return self._tracer.start_span(
            f"{telemetry.operation_label(info.operation)} attempt",
            under(self.operations.span(info.operation.id)),
            attributes=namespaced(telemetry.attempt_attributes(info)),
            links=[trace.Link(self.invocation.get_span_context())],
            start_time=nanoseconds(info.started_at),
        )

    def end_attempt(self, span: trace.Span, info: AttemptInfo) -> None:
        finish(span, telemetry.attempt_attributes(info), info.error, info.ended_at or info.started_at)
