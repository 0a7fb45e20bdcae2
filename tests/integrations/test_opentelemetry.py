import asyncio
import subprocess
import sys
from collections import Counter

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from durable_execution import durable_execution
from durable_execution.integrations.opentelemetry import OpenTelemetryPlugin
from durable_execution.testing import LocalRunner

from ..plugins.stories import endless, eventful, failing, patient


class Tracing:
    """Gives each invocation a new plugin and provider, as a new process would. Only a flush exports a span."""

    def __init__(self):
        self.exporter = InMemorySpanExporter()
        self.providers = []

    def runner(self, workflow, sampler=None, function_timeout=900, **options):
        def handler(event, context):
            provider = TracerProvider(sampler, shutdown_on_exit=False)
            provider.add_span_processor(BatchSpanProcessor(self.exporter, schedule_delay_millis=3_600_000))
            self.providers.append(provider)
            self.tracer = provider.get_tracer("shop")
            return durable_execution(workflow, plugins=[OpenTelemetryPlugin(provider)], **options)(event, context)

        vars(handler).update(vars(durable_execution(workflow, **options)))
        return LocalRunner(handler, function_timeout=function_timeout)

    def spans(self, name=None):
        return [span for span in self.exporter.get_finished_spans() if name in (None, span.name)]

    def edges(self):
        names = {span.context.span_id: span.name for span in self.spans()}
        return Counter((span.parent and names[span.parent.span_id], span.name) for span in self.spans())

    def errors(self):
        return [span.name for span in self.spans() if not span.status.is_ok]


@pytest.fixture
def tracing():
    tracing = Tracing()
    yield tracing
    for provider in tracing.providers:
        provider.shutdown()


async def test_an_execution_is_one_tree_with_no_span_repeated(tracing):
    await tracing.runner(eventful).run()

    assert len({span.context.trace_id for span in tracing.spans()}) == 1
    assert tracing.edges() == {
        (None, "execution"): 1,
        ("execution", "invocation"): 3,
        ("execution", "pay"): 1,
        ("pay", "flaky"): 1,
        ("flaky", "flaky attempt"): 2,
        ("execution", "fuse"): 2,
        ("execution", "endless"): 1,
        ("endless", "endless attempt"): 1,
        ("execution", "stubborn"): 1,
        ("stubborn", "stubborn attempt"): 1,
        ("execution", "rest"): 1,
    }
    (rest,) = tracing.spans("rest")
    assert round((rest.end_time - rest.start_time) / 1e9) == 60
    assert tracing.errors() == ["flaky attempt"]
    cancelled = tracing.spans("endless attempt")[0].attributes
    assert (cancelled["durable.status"], cancelled["durable.cancel_reason"]) == ("CANCELLED", "changed my mind")


async def test_concurrent_bodies_each_have_their_attempt_as_the_current_span(tracing):
    async def fetch(step, token):
        await asyncio.sleep(1)
        with tracing.tracer.start_as_current_span("http"):
            await asyncio.sleep(1)

    def query(step, token):
        tracing.tracer.start_span("sql").end()

    async def workflow(event, ctx):
        await asyncio.gather(ctx.step(fetch, name="a"), ctx.step(fetch, name="b"), ctx.step(query))
        return trace.get_current_span().name

    assert (await tracing.runner(workflow).run()).result == "invocation"
    assert {("a attempt", "http"), ("b attempt", "http"), ("query attempt", "sql")} <= set(tracing.edges())


async def test_a_failure_marks_each_level(tracing):
    await tracing.runner(failing).run()

    assert tracing.errors() == ["declined attempt", "declined", "invocation", "execution"]
    assert {span.events[0].attributes["exception.message"] for span in tracing.spans()} == {"no funds"}


async def test_spans_are_flushed_at_a_suspension_and_a_cancel_is_no_error(tracing):
    execution = await tracing.runner(patient, cancellable=True).start()
    assert [span.attributes["durable.status"] for span in tracing.spans()] == ["PENDING"]

    await execution.cancel("recalled")
    await execution.wait()

    assert tracing.spans("execution")[0].attributes["durable.cancel_reason"] == "recalled"
    assert tracing.errors() == []


async def test_giving_way_to_the_deadline_is_no_error(tracing):
    bodies = [lambda *_: asyncio.sleep(0), endless]

    async def workflow(event, ctx):
        await ctx.step(lambda *args: bodies.pop()(*args), name="long")

    await tracing.runner(workflow, function_timeout=10, deadline_margin=2).run()

    assert [span.attributes["durable.status"] for span in tracing.spans("invocation")] == ["PENDING", "SUCCEEDED"]
    assert tracing.errors() == []


async def test_sampling_keeps_or_drops_whole_executions(tracing):
    runner = tracing.runner(patient, ParentBasedTraceIdRatio(0.5))
    for _ in range(30):
        await runner.run()

    sizes = Counter(span.context.trace_id for span in tracing.spans())
    assert 0 < len(sizes) < 30
    assert set(sizes.values()) == {4}


async def test_with_no_provider_set_up_the_plugin_is_silent(capsys):
    execution = await LocalRunner(durable_execution(failing, plugins=[OpenTelemetryPlugin()])).run()

    assert execution.error.message == "no funds"
    assert "OpenTelemetryPlugin" not in capsys.readouterr().out


def test_a_tracer_is_refused_in_place_of_a_provider():
    with pytest.raises(TypeError, match="takes a TracerProvider"):
        OpenTelemetryPlugin(trace.get_tracer("shop"))


@pytest.mark.parametrize(
    ("package", "module", "extra"),
    [("opentelemetry", "opentelemetry", "otel"), ("aws_lambda_powertools", "powertools", "powertools")],
)
def test_a_missing_extra_is_named(package, module, extra):
    script = f"import sys; sys.modules[{package!r}] = None; import durable_execution.integrations.{module}"
    last = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[-1]

    assert last.startswith("ImportError: ")
    assert last.endswith(f"pip install 'lambda-durable-asyncio[{extra}]'")
