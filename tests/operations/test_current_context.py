import asyncio
import contextvars

import pytest

from durable_execution import current_context, durable_execution
from durable_execution.testing import LocalRunner


async def here():
    await asyncio.sleep(0)
    return current_context()


async def test_it_is_the_innermost_context_in_all_of_its_tasks():
    async def inner(ctx, token, item=None):
        fresh = asyncio.create_task(here(), context=contextvars.Context())
        await current_context().wait(5)
        return [each is ctx for each in (current_context(), await asyncio.create_task(here()), await fresh)]

    @durable_execution
    async def handler(event, ctx):
        found = [await inner(ctx, None), await ctx.run_in_child_context(inner), [current_context() is ctx]]
        for flat in (False, True):
            found += (await ctx.map([1], inner, flat=flat)).results
        return [each for answers in found for each in answers]

    assert (await LocalRunner(handler).run()).result == [True] * 13


async def test_it_is_none_in_a_body_in_a_thread_and_outside():
    async def on_the_loop(step, token, item=None):
        return [current_context(), await asyncio.create_task(here())]

    @durable_execution
    async def handler(event, ctx):
        blocking = await ctx.step(lambda step, token: current_context())
        return [*await ctx.step(on_the_loop), *(await ctx.map_steps([1], on_the_loop)).results[0], blocking]

    assert ((await LocalRunner(handler).run()).result, current_context()) == ([None] * 5, None)


@pytest.mark.parametrize(("options", "at_most"), [({}, 1), ({"poll_interval": 0.1}, 0.1)])
async def test_a_running_body_hears_of_a_cancel_within_the_poll_interval(options, at_most):
    @durable_execution(cancellable=True, **options)
    async def handler(event, ctx):
        await ctx.step(lambda step, token: asyncio.sleep(600))

    execution = await LocalRunner(handler).start()
    await execution.advance(10.03)
    before = execution.elapsed
    await execution.cancel()
    await execution.wait()

    assert at_most / 20 < (execution.elapsed - before).total_seconds() <= at_most + 0.01
    assert (execution.error.type, len(execution.operations)) == ("ExecutionCanceled", 2)


@pytest.mark.parametrize("interval", [0, 0.01, -1, "fast"])
def test_a_bad_poll_interval_is_refused(interval):
    with pytest.raises((TypeError, ValueError), match="poll_interval= must be"):
        durable_execution(poll_interval=interval)
