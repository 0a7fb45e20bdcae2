import json

from ..plugins.test_trace_headers import HEADER
from ..serving.calls import ended, start
from ..serving.harness import Server, eventually

FUNCTION = """
import os
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from durable_execution import durable_execution
from durable_execution.integrations.opentelemetry import OpenTelemetryPlugin

HERE = Path(__file__).parent
plugin = OpenTelemetryPlugin()
provider = TracerProvider(resource=Resource({"pid": os.getpid()}))
exporter = ConsoleSpanExporter(out=open(HERE / "spans", "a"), formatter=lambda span: span.to_json(None) + "\\n")
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=3_600_000))
trace.set_tracer_provider(provider)


@durable_execution(plugins=[plugin])
async def handler(event, ctx):
    if event == "child":
        return
    await ctx.wait_for_callback(lambda callback_id, *_: (HERE / "id").write_text(callback_id), name="approval")
    await ctx.start("traced:$LATEST", "child", name="start")
"""


def start_with_header(server, function):
    def add_header(request, **_):
        request.headers["X-Amzn-Trace-Id"] = HEADER

    server.client().meta.events.register("before-sign.lambda.Invoke", add_header)
    return start(server, function)


def test_a_callers_trace_goes_on_in_another_process_and_in_a_started_execution(tmp_path):
    (tmp_path / "traced.py").write_text(FUNCTION)
    (exported := tmp_path / "spans").touch()

    with Server("traced:handler", cwd=tmp_path, db=tmp_path / "state.db") as server:
        arn = start_with_header(server, "traced:$LATEST")
        eventually(lambda: '"name": "invocation"' in exported.read_text())
        server.restart()
        server.client().send_durable_execution_callback_success(CallbackId=(tmp_path / "id").read_text())
        assert ended(server, arn)["Status"] == "SUCCEEDED"
        assert ended(server, arn)["TraceHeader"] == {"XAmznTraceId": HEADER}
        eventually(lambda: exported.read_text().count('"name": "execution"') == 2)

    spans = [json.loads(line) for line in exported.read_text().splitlines()]
    assert len({span["resource"]["attributes"]["pid"] for span in spans}) > 1
    assert {span["context"]["trace_id"] for span in spans} == {"0x5759e988bd862e3fe1be46a994272793"}
    names = {"0x53995c3f42cd8ad8": "the caller"} | {span["context"]["span_id"]: span["name"] for span in spans}
    assert {(names.get(span["parent_id"]), span["name"]) for span in spans} == {
        ("the caller", "execution"),
        ("execution", "start"),
        ("start", "start attempt"),
        ("start", "execution"),
        ("execution", "invocation"),
        ("execution", "approval"),
        ("approval", "Callback"),
        ("approval", "Step"),
        ("Step", "Step attempt"),
    }
