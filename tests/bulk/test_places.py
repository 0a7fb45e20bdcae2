"""A `map_steps` among the SDK's other features."""

from decimal import Decimal

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from durable_execution import Completion, Retry, durable_execution
from durable_execution.integrations.opentelemetry import OpenTelemetryPlugin
from durable_execution.testing import LocalRunner, replay

from .support import Work, bulk


class Bill(BaseModel):
    row: int
    total: Decimal


class Backwards:
    def serialize(self, value):
        return value[::-1]

    def deserialize(self, text):
        return text[::-1]


async def in_a_child(ctx, job):
    return await ctx.run_in_child_context(lambda ctx, token: job(ctx))


async def in_a_map(ctx, job, *, flat=False):
    return (await ctx.map([0], lambda ctx, token, item: job(ctx), flat=flat)).results[0]


async def in_a_flat_map(ctx, job):
    return await in_a_map(ctx, job, flat=True)


async def in_a_shield(ctx, job):
    async with ctx.saga(), ctx.shield():
        return await job(ctx)


@pytest.mark.parametrize("place", [in_a_child, in_a_map, in_a_flat_map, in_a_shield])
async def test_a_job_rests_and_hands_its_batch_on_from_anywhere(place):
    work = Work(1.5, fails=lambda item, attempt: item == 3 or (item, attempt) == (1, 1))

    async def bill(step, token, row) -> Bill:
        return Bill(row=await work(step, token, row), total=Decimal("1.10"))

    def job(ctx):
        retry = Retry(attempts=2, delay=60)
        return ctx.map_steps(range(4), bill, key="bills", max_concurrency=1, retry=retry, completion=Completion())

    @durable_execution
    async def handler(event, ctx):
        batch = await place(ctx, job)
        await ctx.wait(60)
        return [batch.results == [Bill(row=row, total=Decimal("1.10")) for row in range(3)], repr(batch.errors)]

    execution = await LocalRunner(handler, strict=True).run()

    assert (execution.result, sorted(work.items)) == ([True, "[LookupError('no 3')]"], [0, 1, 1, 2, 3, 3])
    assert await replay(handler, execution.history, deep=True)


@pytest.mark.parametrize("serializer", [None, Backwards()])
async def test_any_text_comes_back_from_a_blocking_body(serializer):
    texts = ["", '"offloaded":', "é\n\\"] + ["\ud800"] * (serializer is None)

    handler = bulk(texts, lambda step, token, text: text, serializer=serializer, then=lambda b: b.results == texts)

    assert (await LocalRunner(handler, strict=True).run()).result is True


async def test_a_body_may_change_its_item_but_no_later_job_can_be_given_it():
    async def mark(step, token, row):
        row["sent"] = True

    @durable_execution
    async def handler(again, ctx):
        rows = await ctx.step(lambda step, token: [{"id": 1}])
        for _ in range(1 + again):
            await ctx.map_steps(rows, mark)
        await ctx.wait(60)

    assert (await LocalRunner(handler, strict=True).run(False)).status == "SUCCEEDED"
    assert (await LocalRunner(handler).run(True)).error.type == "NonDeterminismError"


async def test_pages_count_towards_continuing_as_new():
    @durable_execution(continue_after_operations=20)
    async def handler(event, ctx):
        rounds = 0
        while not ctx.should_continue_as_new:
            await in_a_child(ctx, lambda ctx: ctx.map_steps(range(12), Work(2), max_concurrency=1))
            await ctx.wait(60)
            rounds += 1
        return rounds

    assert (await LocalRunner(handler).run()).result == 2


async def test_each_attempt_has_a_span_under_the_jobs():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    work = Work(1, fails=lambda item, attempt: (item, attempt) == (1, 1))
    handler = bulk(range(2), work, retry=Retry(delay=60), handler={"plugins": [OpenTelemetryPlugin(provider)]})

    await LocalRunner(handler).run()

    attempts = [span for span in exporter.get_finished_spans() if "durable.item" in span.attributes]
    [job] = [span for span in exporter.get_finished_spans() if span.name == "bulk"]
    found = [(span.attributes["durable.item"], span.attributes["durable.attempt"]) for span in attempts]
    assert (sorted(found), {span.parent.span_id for span in attempts}) == (
        [(0, 1), (1, 1), (1, 2)],
        {job.context.span_id},
    )


@pytest.mark.parametrize("kind", ["map", "map_steps"])
async def test_a_completion_function_that_returns_a_coroutine_is_not_taken_for_true(kind):
    async def is_enough(progress):
        return False

    async def body(step_or_ctx, token, item):
        return item

    @durable_execution
    async def handler(event, ctx):
        await getattr(ctx, kind)([1, 2], body, completion=lambda progress: is_enough(progress))

    assert (await LocalRunner(handler).run()).error.type == "TypeError"
