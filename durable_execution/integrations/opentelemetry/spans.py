"""What the views share: spans whose ids are known before they are made."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from opentelemetry import context, trace
from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from ...plugins import AttemptInfo, InvocationEnd, OperationInfo
from ...protocol.ids import digest
from ...protocol.records import EPOCH
from ..telemetry import Attributes
from .callers import Caller

ROOT = "execution"
"""The key of the execution's span. An operation's key is its id."""


class Family(NamedTuple):
    """Spans of one trace that are made only as they end. Each id is a hash, so a child can name its parent earlier."""

    tracer: Tracer
    seed: str
    trace_id: int
    flags: trace.TraceFlags
    state: trace.TraceState | None

    @classmethod
    def of_execution(cls, tracer: Tracer, arn: str, root_name: str, caller: Caller) -> Self:
        """Every invocation comes to the same ids and, with a sampler that goes by the id, to the same decision."""
        trace_id = caller.trace_id or int(digest(arn), 16)
        result = tracer.sampler.should_sample(under(caller.span), trace_id, root_name)
        sampled = result.decision is Decision.RECORD_AND_SAMPLE
        flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if sampled else trace.TraceFlags.DEFAULT)
        return cls(tracer, arn, trace_id, flags, result.trace_state)

    def span(self, key: str) -> trace.SpanContext:
        span_id = int(digest(f"{self.seed}/{key}")[:16], 16)
        return trace.SpanContext(self.trace_id, span_id, False, self.flags, self.state)

    def start(
        self,
        key: str,
        name: str,
        parent: trace.SpanContext | None,
        at: datetime,
        links: Sequence[trace.Link] = (),
    ) -> trace.Span:
        # Only a generator can choose an id. The copy leaves alone the tracer that other threads use.
        tracer = copy.copy(self.tracer)
        tracer.id_generator = _FixedIds(self.span(key))
        return tracer.start_span(name, under(parent), links=links, start_time=nanoseconds(at))


class View(ABC):
    """One invocation's spans, in one of the layouts that the plugin offers."""

    invocation: trace.Span
    operations: Family

    def __init__(self) -> None:
        self.open: dict[str, OperationInfo] = {}
        """The operations that have started and not ended, each as it was at its start."""

    @abstractmethod
    def end_invocation(self, end: InvocationEnd) -> None: ...
    @abstractmethod
    def end_operation(self, start: OperationInfo, end: OperationInfo) -> None: ...
    @abstractmethod
    def start_attempt(self, info: AttemptInfo) -> trace.Span: ...
    @abstractmethod
    def end_attempt(self, span: trace.Span, info: AttemptInfo) -> None: ...


class _FixedIds(IdGenerator):
    def __init__(self, span: trace.SpanContext) -> None:
        self._span = span

    def generate_trace_id(self) -> int:
        return self._span.trace_id

    def generate_span_id(self) -> int:
        return self._span.span_id


def under(parent: trace.SpanContext | None) -> context.Context:
    return context.Context() if parent is None else trace.set_span_in_context(trace.NonRecordingSpan(parent))


def surrounding_span() -> trace.SpanContext | None:
    """The one that is current around the handler, such as that of a Lambda layer."""
    span = trace.get_current_span().get_span_context()
    return span if span.is_valid else None


def make_current(span: trace.Span) -> None:
    # Never detached: the invocation and each attempt have context variables of their own, which end with them.
    context.attach(trace.set_span_in_context(span))


def finish(
    span: trace.Span, attributes: Attributes, error: BaseException | None, at: datetime, *, ok: bool = False
) -> None:
    span.set_attributes(namespaced(attributes))
    if error is not None:
        span.record_exception(error, timestamp=nanoseconds(at))
        span.set_status(trace.StatusCode.ERROR, f"{type(error).__name__}: {error}")
    elif ok and getattr(span, "status", trace.Status()).is_unset:  # a body may have set its own
        span.set_status(trace.StatusCode.OK)
    span.end(nanoseconds(at))


def namespaced(attributes: Attributes) -> Attributes:
    return {f"durable.{key}": value for key, value in attributes.items()}


def nanoseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000
