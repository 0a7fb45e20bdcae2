"""What a cancel does to an invoke's target."""

import asyncio

import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError, Retry, durable_execution
from durable_execution.testing import LocalRunner, explore

from .support import Calls, subtypes

HOUR = 3600


def shop(events, on_cancel, *, cancellable=True, recall=None, hands_over=False):
    def note(step, token, what):
        events.append(what)

    async def slow_recall(ctx, token):
        await ctx.wait(60)
        await ctx.step(recall or note, "recalled", retry=Retry.NEVER)

    @durable_execution(cancellable=cancellable)
    async def shipping(is_first, ctx):
        if is_first and hands_over:
            await ctx.wait(5)
            return ctx.continue_as_new(False)
        async with ctx.saga() as saga:
            saga.on_failure_in_child_context(slow_recall)
            await ctx.wait(HOUR)
            return await ctx.step(note, "shipped")

    @durable_execution(cancellable=True)
    async def order(event, ctx):
        async with ctx.saga() as saga:
            saga.on_failure(note, "refunded")
            await ctx.invoke("Shipping:live", True, on_cancel=on_cancel, retry=Retry(attempts=3))

    return order, {"Shipping": shipping}


async def cancelled(runner):
    execution = await runner.start()
    await execution.advance(1)
    await execution.cancel("changed my mind")
    await execution.advance(2 * HOUR)
    return execution


@pytest.mark.parametrize(
    ("on_cancel", "expected"),
    [("abandon", ["refunded", "shipped"]), ("cancel", ["recalled", "refunded"]), ("stop", ["refunded"])],
)
async def test_the_target_has_ended_before_the_caller_undoes_its_own_work(on_cancel, expected):
    events = []

    execution = await cancelled(LocalRunner(*shop(events, on_cancel)))

    assert (events, execution.error.type) == (expected, "ExecutionCanceled")
    assert subtypes(execution).count("ChainedInvoke") == 1


async def test_it_writes_nothing_more_if_no_cancel_comes():
    runs = [await LocalRunner(*shop([], on_cancel)).run() for on_cancel in ("abandon", "cancel")]

    assert [each.id for each in runs[0].operations] == [each.id for each in runs[1].operations]


@pytest.mark.parametrize("on_cancel", ["cancel", "stop"])
async def test_no_crash_lets_the_target_ship(on_cancel):
    events = []
    order, functions = shop(events, on_cancel)

    async def drive(execution):
        await execution.advance(600)
        await execution.cancel()
        await execution.advance(2 * HOUR)

    report = await explore(order, functions=functions, drive=drive, timings=1)

    assert not report.differing, report
    assert "shipped" not in events
    assert events.count("refunded") >= report.runs > 5


async def test_a_target_whose_cleanup_fails_is_not_taken_for_a_clean_cancel():
    def recall(step, token, _):
        raise OSError("the van has left")

    execution = await cancelled(LocalRunner(*shop(events := [], "cancel", recall=recall)))

    assert (execution.error.type, events) == ("InvokeError", ["refunded"])
    assert subtypes(execution).count("ChainedInvoke") == 1


async def test_a_target_that_cannot_be_cancelled_is_reported():
    execution = await cancelled(LocalRunner(*shop([], "cancel", cancellable=False)))

    assert execution.error.type == "InvokeError"
    assert "needs a handler with cancellable=True" in execution.error.message


async def test_a_missing_grant_is_named():
    runner = LocalRunner(*shop([], "stop"))
    Calls(runner).denied.add("stop_durable_execution")

    error = (await cancelled(runner)).error

    assert "may go on running" in error.message
    assert "lambda:StopDurableExecution on the target" in error.message


async def test_a_cancel_that_meets_the_targets_hand_over_reaches_its_successor():
    events = []
    runner = LocalRunner(*shop(events, "cancel", hands_over=True), latency=0.2)
    execution = await runner.start()
    await execution.advance(6)
    await execution.cancel()
    await execution.advance(2 * HOUR)

    assert (events, execution.error.type) == (["recalled", "refunded"], "ExecutionCanceled")
    assert subtypes(execution).count("EndInvoke") == 2


@pytest.mark.parametrize(("on_cancel", "expected"), [("cancel", ["recalled", "refunded"]), ("stop", ["refunded"])])
async def test_a_target_that_continues_as_new_is_ended_before_the_invoke_fails(on_cancel, expected):
    execution = await LocalRunner(*shop(events := [], on_cancel, hands_over=True)).run()
    await execution.advance(2 * HOUR)

    assert (events, execution.error.type) == (expected, "InvokeError")
    assert "That has been ended" in execution.error.message


@pytest.mark.parametrize("way", ["timeout", "token", "failed branch"])
async def test_any_kind_of_cancel_reaches_the_target(way):
    events = []
    functions = shop(events, "cancel")[1]

    async def ship(ctx, token):
        await ctx.invoke("Shipping:live", on_cancel="cancel")

    async def fail(ctx, token):
        await ctx.wait(5)
        raise KeyError("stock")

    @durable_execution
    async def handler(event, ctx):
        source = CancellationTokenSource()
        with pytest.raises({"timeout": TimeoutError, "token": OperationCanceledError}.get(way, KeyError)):
            if way == "timeout":
                await asyncio.wait_for(ship(ctx, None), 5)
            elif way == "token":
                asyncio.get_running_loop().call_later(5, source.cancel)
                await ctx.run_in_child_context(ship, token=source.token)
            else:
                await ctx.parallel([ship, fail])
        return await ctx.step(lambda step, token: list(events))

    assert (await LocalRunner(handler, functions).run()).result == ["recalled"]


async def test_many_targets_share_one_read_of_the_callers_history():
    events = []

    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        await ctx.map(range(20), lambda ctx, token, item: ctx.invoke("Shipping:live", on_cancel="stop"))

    runner = LocalRunner(handler, shop(events, "stop")[1])
    calls = Calls(runner)
    execution = await cancelled(runner)

    assert (execution.error.type, events) == ("ExecutionCanceled", [])
    assert calls.made.count("stop_durable_execution") == 20
    assert calls.made.count("get_durable_execution_history") == 1 + 20  # each target might have been handing over
