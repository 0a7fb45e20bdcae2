"""One OpenTelemetry trace for each execution, however many invocations and processes it takes."""

import copy
from contextvars import ContextVar
from datetime import datetime, timedelta

try:
    from opentelemetry import context, trace
    from opentelemetry.sdk.trace import Tracer, TracerProvider
    from opentelemetry.sdk.trace.id_generator import IdGenerator
    from opentelemetry.sdk.trace.sampling import Decision
except ModuleNotFoundError as error:
    raise ImportError(
        "The OpenTelemetry integration needs an extra: pip install 'lambda-durable-asyncio[otel]'"
    ) from error

from ..durations import Duration, to_seconds
from ..plugins import AttemptInfo, InvocationEnd, InvocationInfo, InvocationStatus, OperationInfo, Plugin
from ..protocol.ids import digest
from ..protocol.records import EPOCH
from . import telemetry

__all__ = ["OpenTelemetryPlugin"]

_ROOT = "execution"


class OpenTelemetryPlugin(Plugin):
    """Makes a span for the execution, and for each invocation, operation and attempt.

    `tracer_provider` defaults to the global one. It is flushed as each invocation ends, with `flush_timeout`.
    """

    def __init__(self, tracer_provider: trace.TracerProvider | None = None, *, flush_timeout: Duration = 5) -> None:
        if tracer_provider is not None and not isinstance(tracer_provider, trace.TracerProvider):
            raise TypeError(f"OpenTelemetryPlugin takes a TracerProvider, not {type(tracer_provider).__name__}.")
        self._provider = tracer_provider
        self._flush_ms = round(to_seconds(flush_timeout, "flush_timeout=") * 1000)
        self._trace: ContextVar[_Trace | None] = ContextVar("durable_trace", default=None)
        self._attempt: ContextVar[trace.Span] = ContextVar("durable_attempt_span")

    def on_invocation_start(self, info: InvocationInfo, /) -> None:
        provider = self._provider or trace.get_tracer_provider()
        tracer = provider.get_tracer("durable_execution")
        if isinstance(provider, TracerProvider) and isinstance(tracer, Tracer):  # else tracing is off
            self._trace.set(current := _Trace(provider, tracer, info))
            _make_current(current.invocation)

    def on_invocation_end(self, end: InvocationEnd, /) -> None:
        if (current := self._trace.get()) is None:
            return
        info, outcome, fault = end.invocation, telemetry.ending_attributes(end), telemetry.fault_of(end)
        _finish(current.invocation, outcome, fault, end.ended_at)
        if end.status in (InvocationStatus.SUCCEEDED, InvocationStatus.FAILED):
            root = current.start_lasting(_ROOT, _ROOT, None, info.execution_started_at)
            _finish(root, {"execution_arn": info.execution_arn, **outcome}, fault, end.ended_at)
        # Lambda freezes the process once the handler returns, and an exporter's thread with it.
        current.provider.force_flush(self._flush_ms)

    def on_operation_start(self, info: OperationInfo, /) -> None:
        if (current := self._trace.get()) is not None:
            current.began[info.id] = info.started_at or info.observed_at

    def on_operation_end(self, info: OperationInfo, /) -> None:
        if (current := self._trace.get()) is None:
            return
        began = current.began.pop(info.id)
        if not info.is_replayed:
            span = current.start_lasting(telemetry.operation_label(info), info.id, info.parent_id or _ROOT, began)
            _finish(span, telemetry.operation_attributes(info), info.error, info.ended_at or info.observed_at)

    def on_attempt_start(self, info: AttemptInfo, /) -> None:
        if (current := self._trace.get()) is not None:
            span = current.tracer.start_span(
                f"{telemetry.operation_label(info.operation)} attempt",
                current.under(info.operation.id),
                attributes=_namespaced(telemetry.attempt_attributes(info)),
                links=[trace.Link(current.invocation.get_span_context())],
                start_time=_nanoseconds(info.started_at),
            )
            self._attempt.set(span)
            _make_current(span)

    def on_attempt_end(self, info: AttemptInfo, /) -> None:
        if (span := self._attempt.get(None)) is not None and info.ended_at is not None:
            _finish(span, telemetry.attempt_attributes(info), info.error, info.ended_at)


class _Trace:
    """An invocation's view of its execution's trace.

    A span that can outlast an invocation is made when it ends. Its id is a hash, so its children can name it earlier.
    """

    def __init__(self, provider: TracerProvider, tracer: Tracer, info: InvocationInfo) -> None:
        self.provider = provider
        self.tracer = tracer
        self.began: dict[str, datetime] = {}
        self._arn = info.execution_arn
        self._id = int(digest(self._arn), 16)
        decision = tracer.sampler.should_sample(context.Context(), self._id, _ROOT).decision
        sampled = decision is Decision.RECORD_AND_SAMPLE
        self._flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if sampled else trace.TraceFlags.DEFAULT)
        around = trace.get_current_span().get_span_context()
        self.invocation = tracer.start_span(
            "invocation",
            self.under(_ROOT),
            attributes=_namespaced(telemetry.invocation_attributes(info)),
            links=[trace.Link(around)] if around.is_valid else [],
            start_time=_nanoseconds(info.started_at),
        )

    def under(self, key: str) -> context.Context:
        parent = trace.SpanContext(self._id, self._span_id(key), is_remote=False, trace_flags=self._flags)
        return trace.set_span_in_context(trace.NonRecordingSpan(parent))

    def start_lasting(self, name: str, key: str, parent: str | None, began: datetime) -> trace.Span:
        # Only a generator can choose an id. The copy leaves alone the tracer that other threads use.
        tracer = copy.copy(self.tracer)
        tracer.id_generator = _FixedIds(self._id, self._span_id(key))
        under = context.Context() if parent is None else self.under(parent)
        return tracer.start_span(name, under, start_time=_nanoseconds(began))

    def _span_id(self, key: str) -> int:
        return int(digest(f"{self._arn}/{key}")[:16], 16)


class _FixedIds(IdGenerator):
    def __init__(self, trace_id: int, span_id: int) -> None:
        self._trace_id = trace_id
        self._span_id = span_id

    def generate_trace_id(self) -> int:
        return self._trace_id

    def generate_span_id(self) -> int:
        return self._span_id


def _make_current(span: trace.Span) -> None:
    # Never detached: the invocation and each attempt have context variables of their own, which end with them.
    context.attach(trace.set_span_in_context(span))


def _finish(span: trace.Span, attributes: telemetry.Attributes, error: BaseException | None, at: datetime) -> None:
    span.set_attributes(_namespaced(attributes))
    if error is not None:
        span.record_exception(error, timestamp=_nanoseconds(at))
        span.set_status(trace.StatusCode.ERROR, f"{type(error).__name__}: {error}")
    span.end(_nanoseconds(at))


def _namespaced(attributes: telemetry.Attributes) -> telemetry.Attributes:
    return {f"durable.{key}": value for key, value in attributes.items()}


def _nanoseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000
