import asyncio
import json

import pytest

from durable_execution import NonDeterminismError, Retry, SerializationError

from .harness import PAYLOAD_LIMIT, error_of, events, run, updates_sent, value_of
from .kinds import Declined, each_depth, raising


async def echo(step, token, value):
    return value


async def test_a_finished_context_is_skipped_on_replay():
    runs = []

    async def greet(child, token, name):
        runs.append(name)
        return "hello " + await child.step(echo, name)

    value, _ = await value_of(lambda ctx: ctx.run_in_child_context(greet, "ada"))

    assert (value, runs) == ("hello ada", ["ada"])


async def test_a_failed_context_is_neither_retried_nor_run_on_replay():
    runs = []

    async def pay(child, token):
        runs.append(1)
        await child.step(raising(Declined("51")), retry=Retry.NEVER)

    _, execution = await error_of(lambda ctx: ctx.run_in_child_context(pay), Declined)

    assert runs == [1]
    assert execution.operation("pay").status == "FAILED"


async def test_an_unfinished_context_replays_its_finished_steps():
    calls = []

    async def body(child, token):
        await child.step(lambda step, token: calls.append("before"))
        await child.wait(60)
        await child.step(lambda step, token: calls.append("after"))

    _, execution = await value_of(lambda ctx: ctx.run_in_child_context(body))

    assert (calls, execution.invocations) == (["before", "after"], 3)


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_crash_as_a_context_closes_repeats_no_step(moment):
    calls = []

    async def body(child, token):
        await child.step(lambda step, token: calls.append(1))
        return "done"

    value, _ = await value_of(
        lambda ctx: ctx.run_in_child_context(body), prepare=lambda runner: runner.crash(**{moment: "body"})
    )

    assert (value, calls) == ("done", [1])


async def test_each_operation_is_filed_under_its_context():
    execution = await run(lambda ctx: ctx.step(echo, 1), depth=40)

    operations = execution.operations
    assert execution.result == 1
    assert [operation.parent_id for operation in operations] == [None] + [parent.id for parent in operations[:-1]]


async def test_the_outer_ctx_used_in_a_child_files_under_the_child():
    async def workflow(ctx):
        inner = await ctx.run_in_child_context(lambda child, token: ctx.step(echo, "inner"), name="child")
        return inner, await ctx.step(echo, "outer")

    value, execution = await value_of(workflow)

    assert value == ("inner", "outer")
    assert execution.operation("echo").parent_id == execution.operation("child").id


async def test_concurrent_contexts_with_one_name_keep_their_own_results():
    async def branch(child, token, seconds):
        await child.wait(seconds)
        return await child.step(echo, seconds)

    value, _ = await value_of(lambda ctx: asyncio.gather(*(ctx.run_in_child_context(branch, n) for n in (30, 10, 20))))

    assert value == [30, 10, 20]


@pytest.mark.parametrize(("extra", "runs_expected"), [(0, 1), (1, 2)])
async def test_only_a_result_over_the_limit_is_rebuilt_on_replay(extra, runs_expected):
    runs, text = [], "é" * (PAYLOAD_LIMIT // 2 - 1) + "x" * extra

    async def body(child, token):
        runs.append(1)
        return text

    value, execution = await value_of(lambda ctx: ctx.run_in_child_context(body))

    assert (value == text, len(runs)) == (True, runs_expected)
    assert bool(execution.operation("body").payload) == (not extra)


@each_depth
@pytest.mark.parametrize("levels", [1, 3])
async def test_oversized_results_are_rebuilt_at_every_level_and_nothing_is_sent_again(levels, depth):
    calls, sent = [], []

    async def small(child, token, level):
        return await child.step(lambda step, token: calls.append(level) or str(level))

    async def large(child, token, level):
        seed = await child.run_in_child_context(small, level)
        await child.wait(5)
        rest = await child.run_in_child_context(large, level + 1) if level < levels else ()
        return (seed * PAYLOAD_LIMIT, *rest)

    value, _ = await value_of(
        lambda ctx: ctx.run_in_child_context(large, 1),
        depth=depth,
        prepare=lambda runner: sent.append(updates_sent(runner)),
    )

    assert [(part[0], len(part)) for part in value] == [(str(n + 1), PAYLOAD_LIMIT) for n in range(levels)]
    assert calls == list(range(1, levels + 1))
    actions = [(update["Id"], update["Action"]) for update in sent[0]]
    assert len(actions) == len(set(actions))
    assert len(json.dumps(sent[0])) < PAYLOAD_LIMIT


async def test_a_small_result_spares_the_replay_of_an_oversized_child():
    runs = []

    async def large(child, token):
        runs.append(1)
        return "x" * PAYLOAD_LIMIT

    async def measure(child, token):
        return len(await child.run_in_child_context(large))

    assert (await value_of(lambda ctx: ctx.run_in_child_context(measure)))[0] == PAYLOAD_LIMIT
    assert runs == [1]


async def test_an_oversized_context_replays_its_failures_races_timers_and_draws():
    async def large(child, token):
        seen = [child.uuid4(), child.now()]
        try:
            await child.step(raising(Declined("51")), retry=Retry(attempts=2))
        except Declined as declined:
            seen.append(declined.code)
        try:
            async with asyncio.timeout(5):
                await child.step(lambda step, token: asyncio.sleep(60))
        except TimeoutError:
            seen.append("slow step")
        try:
            async with asyncio.timeout(5):
                await (await child.create_callback()).result()
        except TimeoutError:
            seen.append("no answer")
        async with asyncio.timeout(50):
            await child.wait(10)
        await asyncio.sleep(0.1)
        return [*seen, child.now(), "x" * PAYLOAD_LIMIT]

    async def workflow(ctx):
        return (await ctx.run_in_child_context(large))[:-1], ctx.now()

    (seen, _), _ = await value_of(workflow)

    assert seen[2:5] == ["51", "slow step", "no answer"]


@pytest.mark.parametrize("change", ["raises", "adds a step"])
async def test_an_oversized_context_that_replays_differently_fails_the_execution(change):
    runs = []

    async def large(child, token):
        runs.append(1)
        if len(runs) > 1:
            if change == "raises":
                raise Declined("51")
            await child.step(echo, 1)
        return "x" * PAYLOAD_LIMIT

    async def workflow(ctx):
        await ctx.run_in_child_context(large)
        await ctx.wait(1)

    execution = await run(workflow)

    assert execution.error.type == NonDeterminismError.__name__
    assert "StepStarted" not in events(execution)


@pytest.mark.parametrize("size", [1, PAYLOAD_LIMIT])
async def test_tasks_left_running_end_before_their_context_does(size):
    story = []

    async def leftover(child):
        try:
            await child.wait(3600)
            story.append("waited")
        finally:
            await child.step(lambda step, token: story.append("cleaned up"), name="cleanup")

    async def body(child, token):
        task = asyncio.create_task(leftover(child))
        await child.step(echo, 1)
        return "x" * size, task.done()

    (_, done), execution = await value_of(lambda ctx: ctx.run_in_child_context(body))

    assert (done, story) == (False, ["cleaned up"])
    assert execution.operation("cleanup").ended_at <= execution.operation("body").ended_at
    assert execution.elapsed.total_seconds() < 10


async def test_a_failure_in_a_gather_stops_the_sibling_before_the_context_fails():
    story = []

    async def slow(step, token):
        try:
            await asyncio.sleep(60)
        finally:
            story.append("sibling stopped")

    async def body(child, token):
        await asyncio.gather(child.step(slow), child.step(raising(Declined("51")), retry=Retry.NEVER))

    async def workflow(ctx):
        try:
            await ctx.run_in_child_context(body)
        except Declined:
            return list(story)

    value, execution = await value_of(workflow)

    assert value == ["sibling stopped"]
    assert execution.operation("slow").status == "STARTED"


async def test_an_operation_carried_out_of_its_context_fails_the_execution():
    async def workflow(ctx):
        escaped = []
        await ctx.run_in_child_context(lambda child, token: escaped.append(child.step(echo, 1)))
        await escaped[0]

    execution = await run(workflow)

    assert execution.error.type == "NonDeterminismError"
    assert "await the operation inside it" in execution.error.message


async def test_an_open_callback_cannot_be_a_contexts_result():
    error, _ = await error_of(
        lambda ctx: ctx.run_in_child_context(lambda child, token: child.create_callback(), name="open"),
        SerializationError,
    )

    assert "'open'" in str(error) and "Callback" in str(error)
