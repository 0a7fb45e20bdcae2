"""Transfers take time, which must change nothing that workflow code sees."""

import asyncio

import pytest

from durable_execution import CancellationTokenSource, Completion, OperationCanceledError, Retry, durable_execution
from durable_execution.testing import LocalRunner, explore

from .s3_bucket import LARGE, bucket_fixture  # noqa: F401


async def large(step, token, label=""):
    return label + LARGE


async def after(step, token, gate):
    await gate.reached()
    return "small"


def opening(ctx, gate):
    """Lets the transfer go on, in a step that starts only if the loop is free."""
    return ctx.step(lambda step, token: gate.open(), name="open")


async def test_a_crash_at_each_checkpoint_changes_nothing(bucket):
    async def word(step, token, text) -> str:
        return text * 3

    async def grow(state, step, token) -> str:
        return state + "g"

    async def chapter(ctx, token, text="c"):
        return await ctx.step(word, text) + "."

    @durable_execution(serializer=bucket.offload(threshold=0))
    async def handler(event, ctx):
        parts = await asyncio.gather(ctx.step(word, "s"), ctx.run_in_child_context(chapter))
        poll = Retry(jitter=False)
        parts.append(await ctx.wait_for_condition(grow, initial_state="", until=lambda s: len(s) == 2, poll=poll))
        parts += (await ctx.map("ab", chapter, serializer=bucket.offload(threshold=0))).results
        parts += (await ctx.map("f", chapter, flat=True)).results
        await ctx.wait(1)
        return parts

    results = []

    def outcome(execution):
        results.append(execution.result)
        return execution.result

    report = await explore(handler, idempotent=["word"], timings=2, outcome=outcome)

    assert report, report
    assert len(results) > 20
    assert results[0] == ["sss", "ccc.", "gg", "aaa.", "bbb.", "fff."]


@pytest.mark.parametrize("in_child", [False, True])
async def test_a_result_that_overtakes_an_upload_is_first_on_replay_too(bucket, in_child):
    gate, orders = bucket.gate("PutObject"), []

    async def workflow(event, ctx):
        big = (ctx.run_in_child_context if in_child else ctx.step)(large)
        tasks, order = [asyncio.create_task(big), asyncio.create_task(ctx.step(after, gate))], []
        for finished in asyncio.as_completed(tasks):
            order.append(len(await finished))
            gate.open()
        orders.append(order)
        await ctx.wait(1)

    await bucket.runner(workflow).run()

    assert orders == [[len("small"), len(LARGE)]] * 2


async def test_a_winner_that_must_be_downloaded_still_wins_on_replay(bucket):
    seen = []

    async def workflow(event, ctx):
        rival = asyncio.create_task(ctx.wait(60))
        async with asyncio.timeout(30):
            big = asyncio.create_task(ctx.step(large))
            await asyncio.wait([rival, big], return_when=asyncio.FIRST_COMPLETED)
        seen.append((big.done(), rival.done(), ctx.now()))
        await rival

    execution = await bucket.runner(workflow).run()

    assert execution.status == "SUCCEEDED", execution
    assert seen == [(True, False, seen[0][2])] * 2


async def test_a_token_that_fires_during_an_upload_leaves_the_result_standing(bucket):
    gate, seen = bucket.gate("PutObject"), []

    async def workflow(event, ctx):
        source = CancellationTokenSource()
        big = asyncio.create_task(ctx.step(large, token=source.token))
        await ctx.step(after, gate)
        source.cancel("too slow")
        gate.open()
        seen.append(await big)
        await ctx.wait(1)

    await bucket.runner(workflow).run()

    assert seen == [LARGE, LARGE]
    assert bucket.calls == ["PutObject", "GetObject"]


@pytest.mark.parametrize("in_child", [False, True])
async def test_a_task_cancelled_during_its_upload_is_cancelled_on_replay_too(bucket, in_child):
    gate, seen = bucket.gate("PutObject"), []

    async def workflow(event, ctx):
        big = asyncio.create_task((ctx.run_in_child_context if in_child else ctx.step)(large))
        await ctx.step(after, gate)
        big.cancel()
        await opening(ctx, gate)
        await asyncio.wait([big])
        seen.append(big.cancelled())
        await ctx.wait(1)

    execution = await bucket.runner(workflow).run()

    assert (execution.status, seen) == ("SUCCEEDED", [True, True])


async def test_an_upload_that_outlasts_its_context_writes_nothing_under_it(bucket):
    gate = bucket.gate("PutObject")

    async def race(ctx, token):
        loser = asyncio.create_task(ctx.step(large))
        winner = await ctx.step(after, gate)
        loser.cancel()
        return winner

    async def workflow(event, ctx):
        winner = await ctx.run_in_child_context(race)
        await opening(ctx, gate)
        await ctx.wait(1)
        return winner

    execution = await bucket.runner(workflow).run()

    assert (execution.result, execution.operation("large").status) == ("small", "STARTED")


@pytest.mark.parametrize("crash", ["before", "after"])
async def test_a_batch_that_ends_during_an_items_upload_has_the_same_winner_on_replay(bucket, crash):
    gate, seen = bucket.gate("PutObject"), []

    async def slow(ctx, token):
        return LARGE

    async def bystander(ctx, token):
        try:
            await ctx.wait(60)
        finally:
            gate.open()

    async def workflow(event, ctx):
        branches = [slow, bystander, lambda ctx, token: ctx.step(after, gate)]
        seen.append((await ctx.parallel(branches, completion=Completion(min_successful=1))).results)
        await ctx.wait(1)

    await bucket.runner(workflow).crash(**{crash: "slow"}).run()

    assert seen == [["small"], ["small"]]


@pytest.mark.parametrize("call", ["PutObject", "GetObject"])
async def test_a_cancel_from_outside_during_a_transfer_reaches_the_cleanup_with_the_value(bucket, call):
    gate, cleaned = bucket.gate(call), []

    async def workflow(event, ctx):
        text = await ctx.step(large)
        try:
            await ctx.wait(60)
            await ctx.wait(3600)
        except OperationCanceledError:
            async with ctx.shield():
                await ctx.step(lambda step, token: cleaned.append(len(text)), name="clean")
            raise

    runner = bucket.runner(workflow, cancellable=True)
    execution = await runner.start()
    ending = asyncio.create_task(execution.wait())
    await gate.reached()
    cancelling = asyncio.create_task(execution.cancel("enough"))
    while not any(op.subtype == "CancelRequest" and op.status == "SUCCEEDED" for op in execution.operations):
        await asyncio.sleep(0)
    assert not gate.passed
    gate.open()
    await asyncio.gather(ending, cancelling)

    assert (execution.error.message, cleaned) == ("enough", [len(LARGE)])


@pytest.mark.parametrize("call", ["PutObject", "GetObject"])
async def test_a_transfer_that_hangs_does_not_outlast_the_deadline_margin(bucket, call):
    gate = bucket.gate(call)

    @durable_execution(serializer=bucket.offload(), deadline_margin=0.4)
    async def handler(event, ctx):
        text = await ctx.step(large)
        await ctx.wait(1)
        return len(text)

    execution = await LocalRunner(handler, function_timeout=0.8).run()

    assert (execution.result, gate.passed) == (len(LARGE), False)
    assert "Resume" in [operation.subtype for operation in execution.operations]


async def test_a_step_that_finishes_as_the_invocation_ends_is_still_uploaded(bucket):
    runs = []

    async def stubborn(step, token):
        runs.append(step.attempt)
        await token.wait()
        return LARGE

    async def workflow(event, ctx):
        text, _ = await asyncio.gather(ctx.step(stubborn, interrupt=False), ctx.wait(60))
        return len(text)

    execution = await bucket.runner(workflow, suspend_grace=1).run()

    assert (execution.result, runs) == (len(LARGE), [1])
