"""Stands in for an OpenTelemetry collector: writes each batch of spans to a file, as OTLP JSON."""

import json
import uuid
from pathlib import Path

from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

_VALUE_KINDS = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}


class FileExporter(SpanExporter):
    def __init__(self, folder):
        self._folder = Path(folder)

    def export(self, spans):
        batches = [
            {"resource": {"attributes": _attributes(span.resource)}, "scopeSpans": [{"spans": [_span(span)]}]}
            for span in spans
        ]
        draft = self._folder / f"traces_{uuid.uuid4().hex}.draft"  # so that nobody reads half a file
        draft.write_text(json.dumps({"resourceSpans": batches}))
        draft.rename(draft.with_suffix(".json"))
        return SpanExportResult.SUCCESS


def _span(span):
    return {
        **_ids(span.context),
        "parentSpanId": f"{span.parent.span_id:016x}" if span.parent else "",
        "name": span.name,
        "kind": f"SPAN_KIND_{span.kind.name}",
        "startTimeUnixNano": str(span.start_time),
        "endTimeUnixNano": str(span.end_time),
        "status": {"code": f"STATUS_CODE_{span.status.status_code.name}"},
        "attributes": _attributes(span),
        "links": [_ids(link.context) for link in span.links],
    }


def _ids(context):
    return {"traceId": f"{context.trace_id:032x}", "spanId": f"{context.span_id:016x}"}


def _attributes(owner):
    return [{"key": key, "value": {_VALUE_KINDS[type(value)]: value}} for key, value in owner.attributes.items()]
