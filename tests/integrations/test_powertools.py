"""Logger, Metrics, Tracer and Parser."""

import asyncio
import io
import json
import uuid
from collections import Counter

import pytest
from aws_lambda_powertools import Logger, Metrics, Tracer
from aws_lambda_powertools.logging.buffer import LoggerBufferConfig
from aws_lambda_powertools.utilities.idempotency import idempotent
from aws_lambda_powertools.utilities.parser import envelopes, event_parser
from aws_xray_sdk import global_sdk_config
from aws_xray_sdk.core import xray_recorder
from aws_xray_sdk.core.lambda_launcher import LambdaContext
from pydantic import BaseModel

from durable_execution import durable_execution
from durable_execution.integrations.powertools import LoggerPlugin, MetricsPlugin, TracerPlugin
from durable_execution.testing import LocalRunner

from ..plugins.stories import ONCE_MORE, cancelled_soon, endless, eventful, failing, flaky, patient, stubborn

# The X-Ray SDK opens it on import and never closes it, so a fixture would miss runs that only collect this file.
xray_recorder.emitter._socket.close()


async def run(workflow, plugin, **options):
    return await LocalRunner(durable_execution(workflow, plugins=[plugin], **options)).run()


@pytest.fixture
def logger():
    return Logger(service=uuid.uuid4().hex, stream=io.StringIO())


def lines(logger):
    return [json.loads(line) for line in logger.registered_handler.stream.getvalue().splitlines()]


@pytest.mark.parametrize(("log_replays", "expected"), [(False, "before after"), (True, "before after before after")])
async def test_the_logger_and_its_children_are_muted_on_replay(logger, log_replays, expected):
    child = Logger(service=logger.service, child=True)

    @logger.inject_lambda_context
    @durable_execution(plugins=[LoggerPlugin(logger)], log_replays=log_replays)
    async def handler(event, ctx):
        logger.info("before")
        try:
            await ctx.wait(60)
        finally:
            child.info("after")

    execution = await LocalRunner(handler).run()

    assert [line["message"] for line in lines(logger)] == expected.split()
    assert {(line["executionArn"], line["function_name"]) for line in lines(logger)} == {(execution.arn, "workflow")}


async def test_concurrent_steps_log_their_own_fields(logger):
    async def retried(step, token):
        await asyncio.sleep(1)
        logger.info("retried")
        await flaky(step, token)

    async def group(ctx, token):
        logger.info("group")
        await asyncio.gather(
            ctx.step(retried, retry=ONCE_MORE), ctx.step(lambda *_: logger.info("thread"), name="thread")
        )

    async def workflow(event, ctx):
        await ctx.run_in_child_context(group)

    execution = await run(workflow, LoggerPlugin(logger))
    logger.info("outside")

    *inside, outside = lines(logger)
    parent = execution.operation("group").id
    assert Counter((line["message"], line.get("attempt"), line.get("parentId")) for line in inside) == Counter(
        [("group", None, None), ("thread", 1, parent), ("retried", 1, parent), ("retried", 2, parent)]
    )
    assert [line["operationId"] for line in inside] == [execution.operation(line["message"]).id for line in inside]
    assert "executionArn" not in outside


async def test_a_buffered_line_is_judged_where_it_was_logged(monkeypatch):
    monkeypatch.setenv("_X_AMZN_TRACE_ID", TRACE_HEADER + "1")  # the buffer's key
    logger = Logger(service=uuid.uuid4().hex, stream=io.StringIO(), level="DEBUG", buffer_config=LoggerBufferConfig())

    async def workflow(event, ctx):
        logger.debug("begun")
        await ctx.wait(60)
        await ctx.step(lambda *_: logger.debug("detail"), name="look")
        logger.error("trouble")

    await run(workflow, LoggerPlugin(logger))

    found = [(line["message"], line.get("operationName"), line["location"].split(":")[0]) for line in lines(logger)]
    assert found == [("begun", None, "workflow"), ("detail", "look", "<lambda>"), ("trouble", None, "workflow")]
    assert [key for line in lines(logger) for key in line if key.startswith("_")] == []


@pytest.fixture
def metrics():
    return Metrics(namespace="Shop", service="orders")


def published(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines() if '"_aws"' in line]


def totals(documents):
    counts = Counter()
    for document in documents:
        for metric in document["_aws"]["CloudWatchMetrics"][0]["Metrics"]:
            counts[metric["Name"]] += sum(document[metric["Name"]])
    return counts


async def test_nothing_is_counted_twice(metrics, capsys):
    async def shrug(ctx, token):
        await token.wait()

    async def workflow(event, ctx):
        metrics.add_dimension("shop", "north")
        metrics.add_metric("Orders", "Count", 1)
        await ctx.step(lambda *_: metrics.add_metric("Charges", "Count", 1))
        await cancelled_soon(ctx, lambda token: ctx.run_in_child_context(shrug, token=token))
        try:
            await eventful(event, ctx)
        finally:
            metrics.add_metric("Closed", "Count", 1)

    await run(workflow, MetricsPlugin(metrics), log_replays=True)

    documents = published(capsys)
    assert totals(documents) == {
        "Orders": 1,
        "Charges": 1,
        "Closed": 1,
        "DurableAttemptsSucceeded": 3,
        "DurableAttemptsFailed": 1,
        "DurableAttemptsCancelled": 1,
        "DurableOperationsCancelled": 1,
        "DurableCancellationsIgnored": 2,
        "DurableInvocationsSuspended": 3,
        "DurableExecutionsSucceeded": 1,
    }
    assert {("executionArn" in document, "shop" in document) for document in documents} == {
        (True, False),
        (False, True),
    }


async def test_a_cancelled_execution_is_not_counted_as_failed(metrics, capsys):
    plugin = MetricsPlugin(metrics)
    await run(failing, plugin)
    execution = await LocalRunner(durable_execution(patient, plugins=[plugin], cancellable=True)).start()
    await execution.cancel()
    await execution.wait()

    counts = totals(published(capsys))
    assert (counts["DurableExecutionsFailed"], counts["DurableExecutionsCancelled"]) == (1, 1)


class Emitter:
    """Stands in for the daemon's socket."""

    def __init__(self):
        self.sent = []

    def send_entity(self, entity):
        self.sent.append(json.loads(entity.serialize()))

    def subsegments(self):
        found = list(self.sent)
        for subsegment in found:
            found += subsegment.get("subsegments", [])
        return found

    def edges(self):
        names = {subsegment["id"]: subsegment["name"] for subsegment in self.subsegments()} | {LAMBDA_SEGMENT: "lambda"}
        return Counter((names[each["parent_id"]], each["name"]) for each in self.subsegments())

    def faults(self):
        return sorted(each["name"] for each in self.subsegments() if each.get("fault") or each.get("cause"))


LAMBDA_SEGMENT = "53995c3f42cd8ad8"
TRACE_HEADER = f"Root=1-5759e988-bd862e3fe1be46a994272793;Parent={LAMBDA_SEGMENT};Sampled="


@pytest.fixture
def xray(monkeypatch):
    monkeypatch.setenv("_X_AMZN_TRACE_ID", TRACE_HEADER + "1")
    monkeypatch.setattr(xray_recorder, "emitter", emitter := Emitter())
    monkeypatch.setattr(xray_recorder, "context", LambdaContext())
    monkeypatch.setattr(Tracer, "_config", dict(Tracer._default_config))
    global_sdk_config.set_sdk_enabled(True)
    return emitter


@pytest.fixture
def tracer(xray):
    return Tracer(service="orders", disabled=False, auto_patch=False)


async def test_concurrent_steps_keep_their_own_subsegments(tracer, xray):
    async def call(name, seconds):
        async with tracer.provider.in_subsegment_async(name):
            await asyncio.sleep(seconds)
            tracer.put_annotation("owner", name)

    async def fetch(step, token, name, seconds):
        await asyncio.gather(call(f"{name}1", seconds), call(f"{name}2", seconds + 2))

    def query(step, token):
        with tracer.provider.in_subsegment("sql"):
            tracer.put_annotation("owner", "sql")

    async def workflow(event, ctx):
        await asyncio.gather(ctx.step(fetch, "a", 1, name="a"), ctx.step(fetch, "b", 2, name="b<"), ctx.step(query))

    await LocalRunner(tracer.capture_lambda_handler(durable_execution(workflow, plugins=[TracerPlugin(tracer)]))).run()

    assert xray.edges() == Counter(
        [("lambda", "## workflow"), ("## workflow", "## invocation")]
        + [("## invocation", step) for step in ("## a", "## b_", "## query")]
        + [("## a", "a1"), ("## a", "a2"), ("## b_", "b1"), ("## b_", "b2"), ("## query", "sql")]
    )
    leaves = [each for each in xray.subsegments() if not each["name"].startswith("##")]
    assert [each["annotations"]["owner"] for each in leaves] == [each["name"] for each in leaves]


async def test_only_a_failure_is_a_fault(tracer, xray):
    @tracer.capture_method
    async def workflow(event, ctx):
        await cancelled_soon(ctx, lambda token: ctx.step(tracer.capture_method(endless), token=token))
        await tracer.capture_method(eventful)(event, ctx)

    await run(workflow, TracerPlugin(tracer))

    assert xray.faults() == ["## flaky"]
    statuses = [each["annotations"]["status"] for each in xray.subsegments() if each["name"] == "## invocation"]
    assert statuses == ["PENDING", "PENDING", "SUCCEEDED"]


async def test_a_failed_execution_is_a_fault(tracer, xray):
    await run(failing, TracerPlugin(tracer))

    assert xray.faults() == ["## declined", "## invocation"]


async def test_an_abandoned_body_does_not_hold_back_the_trace(tracer, xray):
    async def deaf(step, token):
        tracer.provider.begin_subsegment("never closed")
        await stubborn(step, token)
        await stubborn(step, token)

    async def workflow(event, ctx):
        await cancelled_soon(ctx, lambda token: ctx.step(deaf, token=token))

    await run(workflow, TracerPlugin(tracer))

    assert set(xray.edges()) == {("lambda", "## invocation"), ("## invocation", "## deaf"), ("## deaf", "never closed")}


async def test_an_unsampled_invocation_sends_nothing(tracer, xray, monkeypatch, capsys):
    monkeypatch.setenv("_X_AMZN_TRACE_ID", TRACE_HEADER + "0")

    await run(failing, TracerPlugin(tracer))

    assert xray.sent == []
    assert "TracerPlugin" not in capsys.readouterr().out


class Order(BaseModel):
    quantity: int


async def test_the_parser_unwraps_the_input_in_every_invocation():
    @durable_execution
    @event_parser(model=Order, envelope=envelopes.EventBridgeEnvelope)
    async def handler(order, ctx) -> Order:
        await ctx.wait(60)
        return Order(quantity=order.quantity + 1)

    event = {"version": "0", "id": "1", "source": "shop", "account": "1", "time": "2026-01-01T00:00:00Z"}
    event |= {"region": "us-east-1", "resources": [], "detail-type": "Order"}
    runner = LocalRunner(handler)

    assert (await runner.run(event | {"detail": {"quantity": "2"}})).result == Order(quantity=3)
    assert (await runner.run(event | {"detail": {}})).error.type == "ValidationError"


async def test_the_parser_takes_its_model_from_the_annotation():
    @durable_execution
    @event_parser
    async def handler(order: Order, ctx):
        return order.quantity

    assert (await LocalRunner(handler).run({"quantity": "2"})).result == 2


@pytest.mark.parametrize("plugin", [LoggerPlugin, MetricsPlugin, TracerPlugin])
def test_a_plugin_refuses_the_wrong_object(plugin):
    with pytest.raises(TypeError, match=f"{plugin.__name__} takes"):
        plugin("orders")


def test_metrics_need_a_namespace():
    with pytest.raises(ValueError, match="Pass namespace="):
        MetricsPlugin(Metrics())


async def test_the_tracers_and_metrics_decorators_work_below_ours(tracer, xray, metrics, capsys):
    @durable_execution
    @tracer.capture_lambda_handler(capture_response=False)
    @metrics.log_metrics(default_dimensions={"shop": "north"})
    async def checkout(event: int, ctx) -> int:
        await ctx.step(lambda *_: metrics.add_metric("Orders", "Count", 1))
        with tracer.provider.in_subsegment("sql"):
            pass
        return event + 1

    try:
        assert (await LocalRunner(checkout).run(1)).result == 2
    finally:
        metrics.clear_default_dimensions()

    assert ("## checkout", "sql") in xray.edges()
    assert [(document["Orders"], document["shop"]) for document in published(capsys)] == [([1], "north")]


def test_decorators_that_cannot_work_below_ours_say_where_they_belong(logger, metrics):
    async def workflow(event, ctx): ...

    with pytest.raises(TypeError, match="Put it above @durable_execution"):
        durable_execution(event_parser(logger.inject_lambda_context(workflow)))
    with pytest.raises(TypeError, match=r"use the one in durable_execution\.integrations\.powertools"):
        durable_execution(idempotent(persistence_store=None)(workflow))
    with pytest.warns(RuntimeWarning, match=r"log_metrics .* Put it above @durable_execution") as warned:
        durable_execution(event_parser(metrics.log_metrics(workflow)))
    assert warned[0].filename == __file__


def test_a_parser_above_ours_is_told_to_go_below():
    class Options(BaseModel):
        express: bool = False

    @event_parser(model=Options)
    @durable_execution
    async def handler(event, ctx): ...

    with pytest.raises(TypeError, match=r"event_parser .* Put it below @durable_execution"):
        handler({"DurableExecutionArn": "arn"}, None)
