"""`asyncio.sleep`, `timeout` and `wait_for` are durable in workflow code."""

import asyncio
import contextlib
import hashlib
import math

import pytest

from durable_execution import durable_execution
from durable_execution.protocol.transport import ServiceError
from durable_execution.testing import LocalRunner
from tests.runtime.support import decision, echo, intercept, invocation_errors, records, run, took, watch

DAY = 86_400


async def with_timeout(operation, seconds):
    async with asyncio.timeout(seconds):
        return await operation


async def with_deadline(operation, seconds):
    async with asyncio.timeout_at(asyncio.get_running_loop().time() + seconds):
        return await operation


every_timeout = pytest.mark.parametrize("limit", [with_timeout, with_deadline, asyncio.wait_for])


@pytest.mark.parametrize(("seconds", "invocations", "kind"), [(0.2, 1, "STEP"), (30, 2, "WAIT"), (30 * DAY, 2, "WAIT")])
async def test_a_short_sleep_holds_the_invocation_and_a_long_one_suspends(seconds, invocations, kind):
    async def workflow(event, ctx):
        await asyncio.sleep(seconds)

    execution = await run(workflow)

    assert execution.invocations == invocations
    assert records(execution, "Timer") == [(kind, "SUCCEEDED")]
    assert took(execution, seconds)


async def test_a_sleep_longer_than_any_execution_does_not_end_early():
    woke = []

    async def workflow(event, ctx):
        await ctx.step(echo, 1)
        await asyncio.sleep(1000 * DAY)
        woke.append(ctx.now())

    execution = await run(workflow, execution_timeout=366 * DAY)

    assert (execution.status, woke) == ("TIMED_OUT", [])


@pytest.mark.parametrize("seconds", [0, -1])
async def test_a_sleep_of_no_time_writes_nothing(seconds):
    async def workflow(event, ctx):
        return await asyncio.sleep(seconds, "done")

    execution = await run(workflow)

    assert (execution.result, execution.operations) == ("done", [])


async def test_sleeps_are_not_repeated_on_replay():
    async def workflow(event, ctx):
        for _ in range(3):
            await asyncio.sleep(0.25)
            await asyncio.sleep(10)

    execution = await run(workflow)

    assert execution.invocations == 4
    assert took(execution, 30.75)


async def test_sleeps_end_in_the_order_of_their_durations():
    async def decide(ctx):
        sleeps = [asyncio.create_task(asyncio.sleep(seconds, seconds)) for seconds in (20, 0.3, 5, 0.1, 0.2)]
        return [await sleep for sleep in asyncio.as_completed(sleeps)]

    assert await decision(decide) == [0.1, 0.2, 0.3, 5, 20]


async def test_two_sleeps_within_one_second_end_shorter_first():
    async def decide(ctx):
        sleeps = [asyncio.create_task(asyncio.sleep(seconds, seconds)) for seconds in (1.9, 1.1)]
        return [await sleep for sleep in asyncio.as_completed(sleeps)]

    assert await decision(decide) == [1.1, 1.9]


async def test_a_sleep_counts_from_when_it_was_set():
    async def workflow(event, ctx):
        await asyncio.gather(asyncio.sleep(60), ctx.step(echo, 1, 20))

    assert took(await run(workflow), 60)


async def test_a_sleep_keeps_its_start_across_a_crash():
    @durable_execution
    async def handler(event, ctx):
        await asyncio.gather(asyncio.sleep(60), ctx.step(echo, 1, 20, name="work"))

    execution = await LocalRunner(handler).crash(after="work").run()

    assert len(invocation_errors(execution)) == 1
    assert took(execution, 60, within=1.1)


async def test_a_timeout_keeps_its_start_across_a_crash():
    @durable_execution
    async def handler(event, ctx):
        async with asyncio.timeout(60):
            await ctx.step(echo, 1, 20, name="work")
            await ctx.wait(DAY)

    execution = await LocalRunner(handler).crash(before="work").run()

    assert execution.error.type == "TimeoutError"
    assert took(execution, 60, within=1.1)


async def test_a_timeout_ends_a_step_that_outlasts_every_invocation():
    async def workflow(event, ctx):
        await with_timeout(ctx.step(echo, 1, 1000), 25)

    execution = await run(workflow, function_timeout=10)

    assert execution.error.type == "TimeoutError"
    assert took(execution, 25, within=0.5)


@every_timeout
async def test_a_timeout_cancelled_in_time_costs_nothing(limit):
    @durable_execution
    async def handler(event, ctx):
        return await limit(ctx.step(echo, "quick"), 60)

    runner = LocalRunner(handler)
    calls = watch(runner)
    execution = await runner.run()

    assert (execution.result, len(execution.operations), len(calls)) == ("quick", 1, 1)
    assert took(execution, 0)


@every_timeout
@pytest.mark.parametrize(
    ("seconds", "expected"), [(0, "timed out"), (0.1, "timed out"), (5, "timed out"), (30, "done")]
)
async def test_a_timeout_around_a_step_decides_once(limit, seconds, expected):
    async def decide(ctx):
        try:
            return await limit(ctx.step(echo, "done", 20), seconds)
        except TimeoutError:
            return "timed out"

    assert await decision(decide) == expected


@every_timeout
async def test_a_timeout_of_days_passes_while_suspended(limit):
    async def workflow(event, ctx):
        callback = await ctx.create_callback()
        await limit(callback.result(), 3 * DAY)

    execution = await run(workflow)

    assert (execution.error.type, execution.invocations) == ("TimeoutError", 2)
    assert took(execution, 3 * DAY)


async def test_a_timeout_can_be_rescheduled():
    async def workflow(event, ctx):
        async with asyncio.timeout(10) as limit:
            await ctx.wait(5)
            limit.reschedule(limit.when() + 20)
            await ctx.wait(DAY)

    execution = await run(workflow)

    assert execution.error.type == "TimeoutError"
    assert took(execution, 30)


@pytest.mark.parametrize("seconds", [None, math.inf])
async def test_an_endless_timeout_writes_nothing(seconds):
    async def workflow(event, ctx):
        await with_timeout(ctx.wait(5), seconds)

    execution = await run(workflow)

    assert (execution.status, records(execution, "Timer")) == ("SUCCEEDED", [])


async def test_the_loops_time_is_the_same_on_replay():
    async def decide(ctx):
        loop = asyncio.get_running_loop()
        before = loop.time()
        await ctx.step(echo, 1, 2)
        await asyncio.sleep(30)
        return loop.time() - before

    assert await decision(decide) == pytest.approx(32, abs=0.05)


async def test_a_ticker_beside_a_long_wait_lets_the_workflow_end():
    async def decide(ctx):
        ticks = []

        async def tick():
            while True:
                await asyncio.sleep(10)
                ticks.append(await ctx.step(echo, len(ticks)))

        ticker = asyncio.create_task(tick())
        await ctx.wait(35)
        ticker.cancel()
        return ticks

    assert await decision(decide) == [0, 1, 2]


@durable_execution
async def beats_its_timeout(event, ctx):
    await with_timeout(ctx.wait(5), 60)
    await asyncio.gather(ctx.step(echo, "kept", name="after"), ctx.wait(DAY))
    return "done"


async def test_a_beaten_timeout_is_cancelled_and_costs_no_invocation():
    execution = await LocalRunner(beats_its_timeout).run()

    assert records(execution, "Timer") == [("WAIT", "CANCELLED")]
    assert (execution.result, execution.invocations) == ("done", 3)


async def test_contexts_that_close_together_share_the_calls_that_cancel_their_waits():
    async def item(ctx, token, index):
        async with asyncio.timeout(DAY):
            await ctx.wait(5)

    @durable_execution
    async def handler(event, ctx):
        await ctx.map(range(50), item)

    runner = LocalRunner(handler)
    calls = watch(runner)
    execution = await runner.run()

    assert (execution.status, execution.invocations) == ("SUCCEEDED", 2)
    sent = [[update["Action"] for update in call["Updates"]] for call in calls]
    assert [actions for actions in sent if "CANCEL" in actions] == [["CANCEL"] * 50]


async def test_a_refused_cancel_sinks_nothing():
    refused = []

    def refuse_cancels(request, send):
        if any(update["Action"] == "CANCEL" for update in request["Updates"]):
            refused.extend(update["Action"] for update in request["Updates"])
            raise ServiceError(400, "InvalidParameterValueException", "The wait has ended.")
        return send()

    runner = LocalRunner(beats_its_timeout)
    intercept(runner, refuse_cancels)
    execution = await runner.run()

    assert refused == ["CANCEL"]
    assert (execution.result, execution.operation("after").result) == ("done", "kept")
    assert invocation_errors(execution) == []


async def test_a_cancel_that_loses_to_the_timer_sinks_nothing():
    async def workflow(event, ctx):
        await with_timeout(ctx.wait(1), 14)
        await ctx.wait(DAY)
        return "done"

    # Each call takes so long that the timer fires while its CANCEL is on the way.
    execution = await run(workflow, latency=6)

    assert (execution.result, invocation_errors(execution)) == ("done", [])


async def test_ids_are_the_same_on_every_python_and_in_every_release():
    async def helper(ctx):
        await ctx.step(echo, 1, name="inside wait_for")
        await asyncio.create_task(ctx.step(echo, 1, name="task inside wait_for"))
        await asyncio.gather(nested(ctx, "helper inside wait_for"))

    async def nested(ctx, name):
        await ctx.step(echo, 1, name=name)

    async def child(ctx, token):
        await nested(ctx, "inside child")

    async def workflow(event, ctx):
        await asyncio.wait_for(helper(ctx), 60)
        await nested(ctx, "after wait_for")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ctx.wait(60, name="timed out"), 5)
        async with asyncio.TaskGroup() as group:
            group.create_task(nested(ctx, "in group"))
        await ctx.run_in_child_context(child)

    execution = await run(workflow)

    def task(function):
        return f"/1.{function.__qualname__}.0"

    def stem(path):
        return hashlib.blake2b(path.encode(), digest_size=16).hexdigest()

    assert {each.name or each.subtype: each.id[:35] for each in execution.operations} == {
        name: f"{stem(path)}-2-"
        for name, path in {
            "inside wait_for": "/0.0",
            "task inside wait_for": "/0.1",
            "helper inside wait_for": f"{task(nested)}/0.0",
            "after wait_for": "/0.2",
            "timed out": "/0.3",
            "Timer": "/2..1",
            "in group": f"{task(nested)[:-1]}1/0.0",
            "child": "/0.4",
            "inside child": f"{stem('/0.4')}/0.0",
        }.items()
    }
