import json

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
    await ctx.wait_for_callback(lambda callback_id, *_: (HERE / "id").write_text(callback_id), name="approval")
"""


def test_a_trace_goes_on_in_another_process(tmp_path):
    (tmp_path / "traced.py").write_text(FUNCTION)
    (exported := tmp_path / "spans").touch()

    with Server("traced:handler", cwd=tmp_path, db=tmp_path / "state.db") as server:
        arn = start(server, "traced:$LATEST")
        eventually(lambda: '"name": "invocation"' in exported.read_text())
        server.restart()
        server.client().send_durable_execution_callback_success(CallbackId=(tmp_path / "id").read_text())
        assert ended(server, arn)["Status"] == "SUCCEEDED"

    spans = [json.loads(line) for line in exported.read_text().splitlines()]
    assert len({span["resource"]["attributes"]["pid"] for span in spans}) > 1
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    assert {(names.get(span["parent_id"]), span["name"]) for span in spans} == {
        (None, "execution"),
        ("execution", "invocation"),
        ("execution", "approval"),
        ("approval", "Callback"),
        ("approval", "Step"),
        ("Step", "Step attempt"),
    }
