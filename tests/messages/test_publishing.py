import asyncio
from datetime import date

import pytest

from durable_execution import SerializationError, durable_execution
from durable_execution.testing import LocalRunner, explore

from .support import notes


def values(execution):
    return [note["value"] for note in notes(execution, "Publish")]


async def test_only_the_last_value_before_a_checkpoint_is_stored_and_only_if_it_is_new():
    @durable_execution
    async def handler(event, ctx):
        for state in ("a", "a", "b", "a"):
            ctx.publish("overwritten")
            ctx.publish(state)
            await ctx.wait(60)
        ctx.publish("last")

    runner = LocalRunner(handler)
    execution = await runner.start()
    assert execution.published == runner.client.published(execution.arn) == "a"

    assert values(await execution.wait()) == ["a", "b", "a", "last"]
    assert runner.client.published(execution.arn) == "last"


async def test_publishing_moves_no_operation_and_makes_no_call_of_its_own():
    def workflow(publishes):
        @durable_execution
        async def handler(event, ctx):
            for number in range(3):
                if publishes:
                    ctx.publish(number)
                await ctx.wait(1)

        return handler

    async def run(publishes):
        runner, calls = LocalRunner(workflow(publishes)), []
        runner._platform.interceptors.append(lambda request, send: calls.append(request) or send())
        return calls, await runner.run()

    (plain_calls, plain), (calls, published) = await run(False), await run(True)

    assert len(calls) == len(plain_calls) == 3
    assert [op.id for op in published.operations if op.type == "WAIT"] == [op.id for op in plain.operations]


async def test_the_value_is_copied_at_the_call_and_read_as_a_type():
    @durable_execution
    async def handler(event, ctx):
        ctx.publish(days := [date(2030, 1, 1)])
        days.clear()
        await ctx.wait(60)

    runner = LocalRunner(handler)
    execution = await runner.start()

    assert runner.client.published(execution.arn, result_type=list[date]) == [date(2030, 1, 1)]


async def test_a_published_none_is_none_for_any_type():
    @durable_execution
    async def handler(event, ctx):
        ctx.publish(None)

    runner = LocalRunner(handler)

    assert runner.client.published((await runner.run()).arn, result_type=int) is None


async def test_nothing_published_is_none():
    @durable_execution
    async def handler(event, ctx): ...

    runner = LocalRunner(handler)
    execution = await runner.run()

    assert (execution.published, runner.client.published(execution.arn, result_type=int)) == (None, None)


@pytest.mark.parametrize("at_once", [False, True])
async def test_a_replay_that_skips_a_child_does_not_bring_back_an_older_value(at_once):
    async def pack(ctx, token):
        if not at_once:
            await ctx.wait(5)
        ctx.publish("packed")

    @durable_execution
    async def handler(event, ctx):
        ctx.publish("packed")
        await ctx.wait(5)
        packing = asyncio.create_task(ctx.run_in_child_context(pack))
        ctx.publish("ordered")
        await packing
        await ctx.wait(5)
        await ctx.wait(5)

    report = await explore(handler, outcome=lambda execution: execution.published, timings=2)

    assert report.ok, report
    assert (await LocalRunner(handler).run()).published == "packed"


async def test_the_handler_publishes_again_after_its_branches_have():
    async def item(ctx, token, number):
        await ctx.wait(number)
        ctx.publish(number)

    @durable_execution
    async def handler(event, ctx):
        ctx.publish("begun")
        await ctx.map([1, 2, 3], item)
        await ctx.wait(1)
        ctx.publish("begun")
        await ctx.wait(1)

    assert values(await LocalRunner(handler).run()) == ["begun", 1, 2, 3, "begun"]


async def test_a_value_that_is_too_large_or_not_json_is_refused_at_the_call():
    @durable_execution
    async def handler(event, ctx):
        ctx.publish("kept")
        with pytest.raises(SerializationError, match="the limit is 131,072"):
            ctx.publish("x" * 131_071)
        with pytest.raises(SerializationError, match="cannot be written as JSON"):
            ctx.publish(object())
        raise ValueError("the end")

    execution = await LocalRunner(handler).run()

    assert (execution.published, execution.error.message) == ("kept", "the end")
