"""Finds the trace that an execution was started in, and names a span for what it calls."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from opentelemetry import context, trace

from ...plugins import InvocationInfo
from ...protocol import trace_header

_logger = logging.getLogger("durable_execution")


class Caller(NamedTuple):
    trace_id: int | None = None
    span: trace.SpanContext | None = None


def find_caller(
    source: str | Callable[[InvocationInfo], context.Context | None] | None, info: InvocationInfo
) -> Caller:
    if source is None:
        return Caller()
    if callable(source):
        try:
            if (span := trace.get_current_span(source(info) or context.Context()).get_span_context()).is_valid:
                return Caller(span.trace_id, span)
        except Exception:
            _logger.warning("OpenTelemetryPlugin's caller= failed, so Lambda's trace header is used.", exc_info=True)
    if (header := trace_header.read(info.trace_header)) is None:
        return Caller()
    if not (header.sampled and header.span_id):
        # Lambda says Sampled=0 wherever X-Ray is off. To obey would drop every span, and nobody exports that parent.
        return Caller(header.trace_id)
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return Caller(header.trace_id, trace.SpanContext(header.trace_id, header.span_id, True, flags))


def header_naming(span: trace.SpanContext) -> str:
    return str(trace_header.TraceHeader(span.trace_id, span.span_id, span.trace_flags.sampled))
