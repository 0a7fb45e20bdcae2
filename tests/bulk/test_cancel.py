"""A cancel stops the items, keeps what has finished, and stores no failure."""

import asyncio

import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError, Retry, durable_execution
from durable_execution.testing import LocalRunner, explore, replay

from .support import Work, bulk, count_of, stored_items

HOUR = 3600


def has_no_failure(execution):
    return not any(event["EventType"] == "StepFailed" for event in execution.history)


async def test_a_cancel_of_the_execution():
    work = Work(1.5)
    handler = bulk(range(1000), work, max_concurrency=2, save_every=60, handler={"cancellable": True})
    execution = await LocalRunner(handler).start()
    await execution.advance(10)

    await execution.cancel()

    assert ((await execution.wait()).error.type, has_no_failure(execution)) == ("ExecutionCanceled", True)
    assert (stored_items(execution), len(work.runs)) == (sorted(work.ended), len(work.ended) + 2)
    assert (execution.operation("bulk").status, execution.elapsed.total_seconds() < 12) == ("STARTED", True)


@pytest.mark.parametrize("way", ["timeout", "token", "a body's token", "a thread's token", "lost race"])
@pytest.mark.parametrize("rate", [None, 0.4])
async def test_every_way_to_cancel_is_prompt_and_replays(way, rate):
    work = Work(0.7)

    def workflow():
        @durable_execution
        async def handler(event, ctx):
            source, began = CancellationTokenSource(), ctx.now()

            def job(ctx, token=None):
                return ctx.map_steps(range(1000), work, max_concurrency=2, rate=rate, token=source.token, name="bulk")

            async def from_a_body(step, token):
                await asyncio.sleep(6)
                source.cancel()

            def from_a_thread(step, token):
                token.sleep(6)
                source.cancel()

            if way == "lost race":
                await ctx.parallel([job, lambda ctx, token: ctx.wait(6)], completion=lambda progress: True)
            elif way == "timeout":
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(job(ctx), 6)
            elif way == "token":
                asyncio.get_running_loop().call_later(6, source.cancel)
                with pytest.raises(OperationCanceledError):
                    await job(ctx)
            else:
                canceller = ctx.step(from_a_body if way == "a body's token" else from_a_thread, name="canceller")
                error, _ = await asyncio.gather(job(ctx), canceller, return_exceptions=True)
                assert type(error) is OperationCanceledError
            await ctx.wait(HOUR)
            return (ctx.now() - began).total_seconds() < HOUR + 30

        return handler

    execution = await work.runner(workflow()).run()

    assert (execution.result, has_no_failure(execution), max(work.starts) < 7) == (True, True, True)
    assert stored_items(execution) == sorted(work.ended) != []
    assert await replay(workflow(), execution.history)
    if rate and way != "a thread's token":
        report = await explore(workflow(), idempotent=["canceller"], timings=2)
        assert report.ok, report


async def test_a_cancel_during_a_rest_cancels_its_wait():
    work = Work(fails=lambda item, attempt: True)

    @durable_execution
    async def handler(event, ctx):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ctx.map_steps([1], work, retry=Retry(delay=HOUR, jitter=False)), 60)
        await ctx.wait(2 * HOUR)

    execution = await LocalRunner(handler).run()

    assert [each.status for each in execution.operations if each.subtype == "Rest"] == ["CANCELLED"]
    assert (execution.status, execution.invocations, len(work.runs)) == ("SUCCEEDED", 3, 1)


async def test_an_undo_waits_for_items_that_finish_in_spite_of_the_cancel():
    events = []

    async def send(step, token, item):
        await asyncio.sleep(3)
        events.append(item)

    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        async with ctx.saga() as saga:
            saga.on_failure(lambda step, token: events.append("undone"))
            await ctx.map_steps(range(9), send, max_concurrency=2, interrupt=False)

    execution = await LocalRunner(handler).start()
    await execution.cancel()

    assert ((await execution.wait()).error.type, events) == ("ExecutionCanceled", [0, 1, "undone"])
    assert stored_items(execution) == [0, 1]


async def test_an_item_that_ignores_the_cancel_is_abandoned_and_the_rest_are_kept():
    async def stubborn(step, token, item):
        await asyncio.sleep(item)

    handler = bulk([0.1, HOUR], stubborn, interrupt=False, save_every=60, handler={"cancellable": True})
    execution = await LocalRunner(handler).start()
    await execution.cancel()

    assert ((await execution.wait()).error.type, stored_items(execution)) == ("ExecutionCanceled", [0])
    assert execution.elapsed.total_seconds() < 10


@pytest.mark.parametrize("ending", ["the handler returns", "suspend_grace"])
async def test_finished_items_are_stored_however_the_invocation_ends(ending):
    work = Work(0.7)

    @durable_execution(suspend_grace=3)
    async def handler(event, ctx):
        job = asyncio.create_task(ctx.map_steps(range(12), work, max_concurrency=1, save_every=60))
        if ending == "suspend_grace":
            await asyncio.gather(job, ctx.wait(HOUR))
        else:
            await ctx.step(Work(3), 0)

    execution = await LocalRunner(handler).run()

    assert stored_items(execution) == work.ended == list(range(12 if ending == "suspend_grace" else 4))
    assert (count_of(execution, "Page"), has_no_failure(execution)) == (1, True)


async def test_a_token_that_has_fired_starts_nothing():
    @durable_execution
    async def handler(event, ctx):
        (source := CancellationTokenSource()).cancel()
        with pytest.raises(OperationCanceledError):
            await ctx.map_steps([1], work, token=source.token)

    work = Work()
    execution = await LocalRunner(handler).run()

    assert (execution.status, execution.operations, work.runs) == ("SUCCEEDED", [], [])
