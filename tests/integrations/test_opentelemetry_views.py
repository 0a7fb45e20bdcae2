"""AWS's two views, and the trace's way from a caller to what the execution calls."""

import json
from collections import Counter

import pytest
from opentelemetry import propagate
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from durable_execution import durable_execution
from durable_execution.integrations.opentelemetry import OpenTelemetryPlugin
from durable_execution.testing import LocalRunner

from ..plugins.stories import eventful, failing, patient
from ..plugins.test_trace_headers import HEADER, Giving

TRACE_ID, SPAN_ID = 0x5759E988BD862E3FE1BE46A994272793, 0x53995C3F42CD8AD8
VIEWS = ["standard", "aws-execution", "aws-invocation"]


class Traced:
    def __init__(self, **options):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.handler = durable_execution(plugins=[OpenTelemetryPlugin(self.provider, **options)])

    async def run(self, workflow, event=None, **functions):
        await LocalRunner(self.handler(workflow), functions).run(event)
        return self

    async def run_with_header(self, workflow, header):
        async def outer(event, ctx):
            await ctx.invoke("inner:live")

        await LocalRunner(durable_execution(outer, plugins=[Giving(header)]), {"inner": self.handler(workflow)}).run()
        return self

    def spans(self, name=None):
        return [span for span in self.exporter.get_finished_spans() if name in (None, span.name)]

    def name_of(self, context):
        return {span.context.span_id: span.name for span in self.spans()}[context.span_id]

    def edges(self):
        return Counter((span.parent and self.name_of(span.parent), span.name) for span in self.spans())

    def trace_ids(self):
        return {span.context.trace_id for span in self.spans()}


async def test_the_execution_view_has_each_operation_once():
    traced = await Traced(view="aws-execution").run(eventful)

    assert {edge: count for edge, count in traced.edges().items() if count > 1} == {
        ("Workflow", "Invocation"): 3,
        ("Workflow", "fuse"): 2,
    }
    assert {(None, "Workflow"), ("pay", "flaky"), ("flaky", "flaky attempt 2")} <= set(traced.edges())
    (rest,), (flaky,), (endless,) = map(traced.spans, ("rest", "flaky", "endless"))
    assert round((rest.end_time - rest.start_time) / 1e9) == 60
    assert [link.context for link in rest.links] == [traced.spans("Invocation")[-1].context]
    assert dict(flaky.attributes) == {
        "durable.execution.arn": traced.spans("Workflow")[0].attributes["durable.execution.arn"],
        "durable.operation.id": traced.spans("flaky attempt 1")[0].attributes["durable.operation.id"],
        "durable.operation.name": "flaky",
        "durable.operation.type": "STEP",
        "durable.operation.subtype": "Step",
        "durable.operation.status": "SUCCEEDED",
        "durable.attempt.number": 2,
    }
    assert (endless.attributes["durable.operation.status"], endless.status.is_unset) == ("CANCELLED", True)


async def test_the_invocation_view_has_an_operation_in_each_invocation_that_it_is_open_in():
    traced = await Traced(view="aws-invocation").run(eventful)
    by_id = {span.context.span_id: span for span in traced.spans()}

    assert len(by_id) == len(traced.spans())
    for name in ("pay", "flaky", "rest"):
        ends = [(s.attributes["durable.operation.status"], s.status.status_code.name) for s in traced.spans(name)]
        assert ends == [("STARTED", "UNSET"), ("SUCCEEDED", "OK")]
    for span in traced.spans():
        if span.name not in ("Workflow", "Invocation"):
            parent = by_id[span.parent.span_id]
            assert parent.start_time <= span.start_time <= span.end_time <= parent.end_time
            assert [traced.name_of(link.context) for link in span.links] == ["Workflow"]


@pytest.mark.parametrize("view", VIEWS[1:])
async def test_a_failure_marks_each_level(view):
    traced = await Traced(view=view).run(failing)

    failed = [span.name for span in traced.spans() if not span.status.is_ok]
    assert failed == ["declined attempt 1", "declined", "Invocation", "Workflow"]


async def test_the_parts_of_a_wait_for_callback_have_their_names_though_history_lacks_them():
    async def workflow(event, ctx):
        await ctx.wait_for_callback(lambda *_: None, name="ok", timeout=5)

    traced = await Traced(view="aws-execution").run(workflow)

    assert {("ok", "ok-callback"), ("ok", "ok-submitter")} <= set(traced.edges())


@pytest.mark.parametrize(("view", "joins"), list(zip(VIEWS, ["execution", "Invocation", "Invocation"], strict=True)))
async def test_an_execution_joins_the_trace_in_lambdas_header(view, joins):
    traced = await Traced(view=view).run_with_header(patient, HEADER)

    assert {(span.context.trace_id, span.parent.span_id) for span in traced.spans(joins)} == {(TRACE_ID, SPAN_ID)}
    assert len(traced.trace_ids()) == (1 if view == "standard" else 2)


async def test_an_unsampled_header_drops_no_span_and_names_no_parent():
    traced = await Traced().run_with_header(patient, HEADER.replace("Sampled=1", "Sampled=0"))

    assert traced.edges() == {(None, "execution"): 1, ("execution", "invocation"): 2, ("execution", "day"): 1}
    assert traced.trace_ids() == {TRACE_ID}


async def test_joining_can_be_turned_off():
    traced = await Traced(caller=None).run_with_header(patient, HEADER)

    assert traced.spans("execution")[0].parent is None
    assert TRACE_ID not in traced.trace_ids()


def from_the_input(info):
    return propagate.extract(json.loads(info.input)["headers"])


@pytest.mark.parametrize(("flags", "count"), [("01", 4), ("00", 0)])
async def test_a_caller_in_the_input_is_joined_and_decides_the_sampling(flags, count):
    headers = {"traceparent": f"00-{TRACE_ID:032x}-{SPAN_ID:016x}-{flags}"}
    traced = await Traced(caller=from_the_input).run(patient, {"headers": headers})

    assert [span.context.trace_id for span in traced.spans()] == [TRACE_ID] * count


async def test_a_caller_function_that_fails_is_logged_and_gives_way_to_the_header(caplog, capsys):
    traced = await Traced(caller=from_the_input).run_with_header(patient, HEADER)

    assert traced.trace_ids() == {TRACE_ID}
    assert "caller= failed" in caplog.text + capsys.readouterr().out


async def calls_others(event, ctx):
    if event is None:
        await ctx.start("other:live", "started", name="start")
        await ctx.invoke("other:live", "invoked", name="invoke")
        return ctx.continue_as_new("successor")
    return event


@pytest.mark.parametrize("view", VIEWS)
async def test_the_trace_goes_on_in_invokes_starts_and_successors(view):
    traced = Traced(view=view)
    await traced.run(calls_others, other=traced.handler(calls_others))

    parents = {parent for parent, child in traced.edges() if child in ("execution", "Invocation")}
    assert parents - {None, "Workflow"} == {"start", "invoke", "HandOver"}


async def test_passing_the_trace_on_can_be_turned_off():
    traced = Traced(propagate=False)
    await traced.run(calls_others, other=traced.handler(calls_others))

    assert len(traced.trace_ids()) == 4


@pytest.mark.parametrize(("option", "error"), [("view", ValueError), ("caller", TypeError)])
def test_a_wrong_option_is_refused(option, error):
    with pytest.raises(error, match=f"{option}= takes"):
        OpenTelemetryPlugin(**{option: "aws"})
