"""ctx.now(), ctx.uuid4() and ctx.random()."""

import asyncio
from datetime import UTC

import pytest

from .harness import events, run, runner_of, value_of
from .kinds import each_depth


async def draw(ctx, token=None):
    return ctx.now(), ctx.uuid4(), ctx.random()


@each_depth
async def test_they_are_the_same_on_replay_after_every_kind_of_operation(depth):
    async def workflow(ctx):
        drawn = [await draw(ctx)]
        for operation in (
            lambda: ctx.step(lambda step, token: asyncio.sleep(3)),
            lambda: ctx.wait(60),
            lambda: ctx.run_in_child_context(draw),
            lambda: ctx.run_in_child_context(lambda child, token: child.wait(5)),
            lambda: ctx.create_callback(),
            lambda: ctx.wait_for_condition(lambda state, step, token: step.attempt == 2),
            lambda: ctx.invoke("echo"),
        ):
            await operation()
            drawn.append(await draw(ctx))
        return drawn

    drawn, _ = await value_of(workflow, depth=depth, latency=0.03, functions={"echo": lambda event, context: event})

    times, uuids, numbers = zip(*drawn, strict=True)
    assert list(times) == sorted(times)
    assert len(set(uuids)) == len(set(numbers)) == len(drawn)


async def test_they_write_nothing():
    assert events(await run(draw)) == ["InvocationCompleted"]


async def test_now_is_the_time_of_the_last_event_in_utc():
    async def workflow(ctx):
        start = ctx.now()
        await ctx.wait(3600, name="hour")
        return start, ctx.now()

    (start, end), execution = await value_of(workflow)

    assert start.tzinfo is UTC
    assert (end - start).total_seconds() == pytest.approx(3600, abs=0.1)
    assert end == execution.operation("hour").ended_at


async def test_draws_differ_between_tasks_contexts_and_executions():
    async def identify(ctx, token=None):
        return str(ctx.uuid4())

    async def workflow(ctx):
        return [
            await identify(ctx),
            *await asyncio.gather(identify(ctx), identify(ctx), ctx.run_in_child_context(identify)),
        ]

    runner = runner_of(workflow)

    assert len({*(await runner.run()).result, *(await runner.run()).result}) == 8


async def test_draws_have_the_usual_form():
    async def workflow(ctx):
        return {ctx.uuid4().version for _ in range(50)}, [ctx.random() for _ in range(1000)]

    (versions, numbers), _ = await value_of(workflow)

    assert versions == {4}
    assert {int(number * 10) for number in numbers} == set(range(10))


async def test_a_draw_added_to_the_code_moves_no_operation():
    calls, runs = [], []

    async def workflow(ctx):
        if runs:
            await draw(ctx)
        runs.append(1)
        await ctx.step(lambda step, token: calls.append(1))

    await value_of(workflow)

    assert calls == [1]
