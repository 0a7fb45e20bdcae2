"""Plain asyncio in workflow code decides alike on every replay."""

import asyncio
import contextlib
import contextvars
import inspect
import random
import sys

import pytest

from durable_execution import CancellationTokenSource, Retry, durable_execution
from durable_execution.testing import LocalRunner
from tests.runtime.support import decision, decline, echo, records, replaying_runner, run, service, took


async def two_steps(ctx, label, seconds):
    return [await ctx.step(echo, f"{label}1", seconds), await ctx.step(echo, f"{label}2", seconds)]


@pytest.mark.parametrize("latency", [0, 0.03])
async def test_gathered_helpers_keep_their_own_results(latency):
    async def decide(ctx):
        return await asyncio.gather(two_steps(ctx, "A", 3), two_steps(ctx, "B", 1))

    assert await decision(decide, latency=latency) == [["A1", "A2"], ["B1", "B2"]]


async def test_helpers_in_a_task_group_keep_their_own_results():
    async def decide(ctx):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(two_steps(ctx, "A", 3)), group.create_task(two_steps(ctx, "B", 1))]
        return [task.result() for task in tasks]

    assert await decision(decide) == [["A1", "A2"], ["B1", "B2"]]


async def test_a_failure_in_a_task_group_cancels_its_siblings_for_good():
    starts = []

    async def slow(step, token):
        starts.append("slow")
        await asyncio.sleep(60)

    async def decide(ctx):
        try:
            async with asyncio.TaskGroup() as group:
                sibling = group.create_task(ctx.step(slow))
                group.create_task(ctx.step(decline, retry=Retry.NEVER))
        except ExceptionGroup as errors:
            return [repr(error) for error in errors.exceptions], sibling.cancelled()

    assert await decision(decide) == (["ValueError('declined')"], True)
    assert starts == ["slow"]


async def test_a_suspension_is_never_a_gathered_value():
    async def decide(ctx):
        both = await asyncio.gather(ctx.wait(60), ctx.step(decline, retry=Retry.NEVER), return_exceptions=True)
        return list(map(repr, both))

    assert await decision(decide) == ["None", "ValueError('declined')"]


async def test_a_wait_that_beat_a_callback_still_wins_after_the_answer():
    outcomes = []

    async def decide(ctx):
        callback = await ctx.create_callback(name="approval")
        answer = asyncio.create_task(callback.result())
        done, _ = await asyncio.wait([answer, asyncio.create_task(ctx.wait(10))], return_when=asyncio.FIRST_COMPLETED)
        return "answered" if answer in done else "timed out"

    execution = await replaying_runner(decide, outcomes).start()
    await execution.advance(20)
    await (await execution.callback("approval")).succeed("yes")
    await execution.wait()

    assert execution.status == "SUCCEEDED"
    assert outcomes == ["timed out"] * 4


async def test_a_race_of_waits_ends_with_the_shorter():
    async def workflow(event, ctx):
        tasks = [asyncio.create_task(ctx.wait(seconds), name=f"{seconds} s") for seconds in (10, 1)]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return [task.get_name() for task in done]

    execution = await run(workflow)

    assert execution.result == ["1 s"]
    assert took(execution, 1)


async def test_a_set_of_tasks_iterates_alike_on_every_run():
    async def decide(ctx):
        done, _ = await asyncio.wait([asyncio.create_task(ctx.step(echo, number)) for number in range(20)])
        return [await ctx.step(echo, task.result(), name=f"use-{task.result()}") for task in done]

    assert sorted(await decision(decide)) == list(range(20))


@pytest.mark.parametrize("wrap", [asyncio.create_task, lambda operation: operation], ids=["tasks", "bare operations"])
async def test_as_completed_yields_in_the_order_of_history(wrap):
    async def decide(ctx):
        steps = [wrap(ctx.step(echo, seconds, seconds)) for seconds in (3, 1, 2)]
        return [await step for step in asyncio.as_completed(steps)]

    assert await decision(decide) == [1, 2, 3]


async def test_bare_operations_that_end_together_leave_as_completed_in_one_order():
    async def decide(ctx):
        return [await step for step in asyncio.as_completed([ctx.step(echo, number) for number in range(20)])]

    assert sorted(await decision(decide)) == list(range(20))


async def test_as_completed_over_bare_helpers_fails_and_names_the_fix():
    async def workflow(event, ctx):
        with contextlib.suppress(Exception):
            return [await each for each in asyncio.as_completed([two_steps(ctx, "A", 2), two_steps(ctx, "B", 1)])]

    execution = await run(workflow)

    assert execution.error.type.endswith("NonDeterminismError")
    assert "asyncio.create_task()" in execution.error.message
    assert execution.operations == []


async def test_as_completed_can_time_out():
    async def decide(ctx):
        seen = []
        with contextlib.suppress(TimeoutError):
            tasks = [asyncio.create_task(ctx.step(echo, 1, 1)), asyncio.create_task(ctx.wait(3600))]
            for task in asyncio.as_completed(tasks, timeout=30):
                seen.append(await task)
        return seen

    assert await decision(decide) == [1]


async def test_a_semaphore_admits_in_the_same_order_across_suspensions():
    async def decide(ctx):
        lanes, ended = asyncio.Semaphore(2), []

        async def job(seconds):
            async with lanes:
                await ctx.wait(seconds)
                ended.append(await ctx.step(echo, seconds))

        await asyncio.gather(*map(job, [10, 3, 4, 5, 1]))
        return ended

    assert await decision(decide) == [3, 4, 10, 1, 5]


async def test_a_queue_hands_each_item_to_the_same_worker():
    async def decide(ctx):
        queue, handled = asyncio.Queue(maxsize=1), []

        async def work(label, seconds):
            while True:
                handled.append((label, await ctx.step(echo, await queue.get(), seconds)))
                queue.task_done()

        workers = [asyncio.create_task(work("slow", 5)), asyncio.create_task(work("fast", 2))]
        for item in range(5):
            await queue.put(item)
        await queue.join()
        for worker in workers:
            worker.cancel()
        return handled

    assert await decision(decide) == [("fast", 1), ("fast", 2), ("slow", 0), ("fast", 3), ("slow", 4)]


async def test_a_cancelled_loser_never_runs_again():
    starts, outcomes = [], []

    async def loser(step, token):
        starts.append("loser")
        await asyncio.sleep(60)

    async def decide(ctx):
        task = asyncio.create_task(ctx.step(loser))
        await ctx.step(echo, "winner", 1)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    execution = await replaying_runner(decide, outcomes).run()

    assert (outcomes, starts) == ([True] * 3, ["loser"])
    assert (execution.operation("loser").status, execution.operation("loser").attempts) == ("STARTED", 0)


async def test_a_shielded_step_outlives_its_timeout():
    async def decide(ctx):
        task = asyncio.create_task(ctx.step(echo, "late", 5))
        try:
            return await asyncio.wait_for(asyncio.shield(task), 1)
        except TimeoutError:
            return "timed out", await task

    assert await decision(decide) == ("timed out", "late")


async def test_context_variables_reach_tasks_and_bodies():
    tenant = contextvars.ContextVar("tenant")

    async def read(step, token):
        return tenant.get()

    async def decide(ctx):
        tenant.set("acme")
        return await asyncio.gather(ctx.step(read), ctx.step(lambda step, token: tenant.get()))

    assert await decision(decide) == ["acme", "acme"]


async def test_an_async_generator_can_run_operations():
    async def pages(ctx):
        for number in range(3):
            yield await ctx.step(echo, number)
            await ctx.wait(5)

    async def decide(ctx):
        return [page async for page in pages(ctx)]

    assert await decision(decide) == [0, 1, 2]


@pytest.mark.parametrize("closed", [True, False], ids=["aclosing", "dropped"])
async def test_an_async_generator_left_early_is_finalized_in_its_own_invocation(closed):
    events = []

    async def pages(ctx):
        events.append("open")
        try:
            for number in range(3):
                yield await ctx.step(echo, number)
        finally:
            events.append("close")

    async def decide(ctx):
        async with (contextlib.aclosing if closed else contextlib.nullcontext)(pages(ctx)) as stream:
            async for page in stream:
                return await asyncio.create_task(ctx.step(echo, page))
        return None

    assert await decision(decide) == 0
    assert events == ["open", "close"] * 3


async def test_an_async_context_manager_cleans_up_durably_once():
    effects = []

    async def note(step, token, effect):
        effects.append(effect)

    @contextlib.asynccontextmanager
    async def lease(ctx):
        await ctx.step(note, "acquire")
        try:
            yield
        finally:
            await ctx.step(note, "release")

    async def decide(ctx):
        async with lease(ctx):
            await ctx.wait(60)
            await ctx.step(note, "use")

    await decision(decide)

    assert effects == ["acquire", "use", "release"]


def callback_branches(count):
    async def branch(ctx, number):
        callback = await ctx.create_callback(name=f"answer-{number}")
        return await ctx.step(echo, await callback.result(), number % 3 * 0.4, name=f"record-{number}")

    @durable_execution
    async def handler(event, ctx):
        return await asyncio.gather(*(branch(ctx, number) for number in range(count)))

    return handler


async def test_one_answer_of_three_is_recorded_and_the_workflow_suspends_again():
    execution = await LocalRunner(callback_branches(3)).start()

    await (await execution.callback("answer-0")).succeed("yes")

    assert execution.operation("record-0").result == "yes"
    assert (execution.status, execution.invocations) == ("RUNNING", 2)
    assert execution.history[-1]["EventType"] == "InvocationCompleted"
    assert took(execution, 0)


@pytest.mark.parametrize("seed", range(3))
async def test_fifty_answers_at_arbitrary_moments_all_arrive(seed):
    dice = random.Random(seed)
    execution = await LocalRunner(callback_branches(50), latency=0.03).start()
    await execution.advance(1)
    callbacks = [(number, await execution.callback(f"answer-{number}")) for number in dice.sample(range(50), 50)]

    for number, callback in callbacks:
        await callback.succeed(str(number))
        await execution.advance(dice.choice([0, 0.001, 0.015, 0.03, 0.4, 1]))
    await execution.wait()

    assert execution.result == list(map(str, range(50)))


async def test_a_completion_reported_late_keeps_its_place_on_replay():
    outcomes = []

    async def decide(ctx):
        order = []

        async def note(label, operation):
            await operation
            order.append(label)

        await asyncio.gather(
            note("wait", ctx.wait(1)), note("step", ctx.step(echo, 0, 2)), note("slow step", ctx.step(echo, 0, 6))
        )
        return order

    runner = replaying_runner(decide, outcomes)
    service(runner).hold_back = lambda operation: True
    execution = await runner.start()
    await execution.advance(3)
    service(runner).hold_back = None
    await execution.wait()

    assert outcomes == [["step", "wait", "slow step"]] * 3
    assert records(execution, "Order") == [("STEP", "SUCCEEDED")]


@pytest.mark.parametrize("latency", [0, 0.03])
async def test_completions_in_order_need_no_extra_record(latency):
    async def workflow(event, ctx):
        await asyncio.gather(ctx.wait(1), *(two_steps(ctx, "A", seconds) for seconds in (0, 0, 0.3, 2)))

    execution = await run(workflow, latency=latency)

    assert sorted(each.subtype for each in execution.operations) == ["Step"] * 8 + ["Wait"]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="inspect.markcoroutinefunction is new in 3.12")
async def test_a_body_that_is_marked_as_a_coroutine_function_runs_on_the_loop():
    @inspect.markcoroutinefunction
    def marked(*args):
        return asyncio.ensure_future(echo(*args))

    async def workflow(event, ctx):
        return await ctx.step(marked, "on the loop", retry=Retry.NEVER)

    assert (await run(workflow)).result == "on the loop"


async def test_a_source_can_be_made_under_context_variables_saved_in_an_earlier_invocation():
    saved = []

    async def cancel_a_source():
        source = CancellationTokenSource()
        source.cancel("enough")
        return source.token.reason

    async def workflow(event, ctx):
        saved.append(contextvars.copy_context())
        await ctx.wait(60)
        return await asyncio.create_task(cancel_a_source(), context=saved[0])

    assert (await run(workflow)).result == "enough"
