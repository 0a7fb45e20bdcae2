"""Sagas among tasks, contexts, batches and other sagas."""

import asyncio
import contextlib

import pytest

from durable_execution import Branch, Completion, durable_execution
from durable_execution.testing import LocalRunner

from ..operations.harness import error_of, run, value_of
from .shop import CANCELS, DAY, OutOfStock, fail_after, leaves


async def booking(ctx, token, ledger, undo, seconds=0, fails=False):
    async with ctx.saga() as saga:
        ledger.undo(saga, undo, seconds, fails=fails)
        await ctx.wait(DAY)


@pytest.fixture(params=["task", "child context"])
def book(request, ledger):
    if request.param == "task":
        return lambda ctx, *args: booking(ctx, None, ledger, *args)
    return lambda ctx, *args: ctx.run_in_child_context(booking, ledger, *args)


async def test_an_inner_saga_is_undone_before_the_outer(ledger, cancel, book):
    async def work(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "outer")
            await asyncio.gather(book(ctx, "slow", 30), book(ctx, "quick"))

    await error_of(lambda ctx: cancel(ctx, work), CANCELS[cancel])

    assert ledger == ["quick", "slow", "outer"]


async def test_an_inner_saga_that_succeeded_is_final(ledger):
    async def code(ctx):
        async with ctx.saga() as outer:
            async with ctx.saga() as inner:
                ledger.undo(inner, "inner")
                ledger.undo(outer, "outer")
            raise OutOfStock

    await error_of(code, OutOfStock)

    assert ledger == ["outer"]


async def test_a_failure_caught_between_two_sagas_undoes_only_the_inner(ledger):
    async def code(ctx):
        async with ctx.saga() as outer:
            ledger.undo(outer, "outer")
            beside = asyncio.create_task(ledger.do(ctx, "beside", 30))
            with contextlib.suppress(OutOfStock):
                async with ctx.saga() as inner:
                    ledger.undo(inner, "inner")
                    await fail_after(ctx, 1)
            await beside

    await value_of(code)

    assert ledger == ["inner", "beside"]


async def test_a_failure_stops_the_other_tasks_before_undoing(ledger):
    async def ship(ctx, saga):
        try:
            await ctx.step(ledger.linger, "ship")
            await ledger.do(ctx, "notify")
        finally:
            await ledger.do(ctx, "tidy")
            ledger.undo(saga, "recall")

    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await asyncio.gather(ship(ctx, saga), fail_after(ctx, 1))

    await error_of(code, OutOfStock)

    assert ledger == ["ship stopped", "tidy", "recall", "refund"]


async def survive_a_timeout(ctx):
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(10):
            try:
                await ctx.wait(DAY)
            finally:
                await ctx.wait(30)


async def survive_a_task_group(ctx):
    with contextlib.suppress(ExceptionGroup):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail_after(ctx, 1))


@pytest.mark.parametrize("survive", [survive_a_timeout, survive_a_task_group])
async def test_a_failure_stops_a_task_that_cancelled_itself_before(ledger, survive):
    async def ship(ctx):
        await survive(ctx)
        await ledger.do(ctx, "ship", 60)

    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await asyncio.gather(ship(ctx), fail_after(ctx, 20))

    await error_of(code, OutOfStock)

    assert ledger == ["refund"]


async def test_a_task_outlives_a_saga_that_succeeds(ledger):
    async def code(ctx):
        async with ctx.saga():
            task = asyncio.create_task(ledger.do(ctx, "ship", 30))
        await task

    await value_of(code)

    assert ledger == ["ship"]


async def test_the_failed_undo_step_of_a_task_that_the_saga_stopped_surfaces(ledger, book):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "outer")
            await asyncio.gather(book(ctx, "inner", 0, True), fail_after(ctx, 1))

    error, _ = await error_of(code, ExceptionGroup)

    assert leaves(error) == ["OutOfStock: socks", "Refused: inner"]
    assert ledger == ["inner", "outer"]


async def test_a_quick_sibling_does_not_hide_a_failed_undo_step(ledger, cancel, book):
    async def work(ctx):
        async with ctx.saga():
            await asyncio.gather(book(ctx, "slow", 30, True), book(ctx, "quick"))

    error, _ = await error_of(lambda ctx: cancel(ctx, work), ExceptionGroup)

    assert leaves(error).count("Refused: slow") == 1


@pytest.mark.parametrize("depth", [0, 1])
async def test_the_end_of_a_context_undoes_the_sagas_left_open_in_it(ledger, book, depth):
    execution = await run(lambda ctx: asyncio.gather(book(ctx, "refund", 30), fail_after(ctx, 1)), depth=depth)

    assert (leaves(execution.error.exception), ledger) == (["OutOfStock: socks"], ["refund"])


async def test_a_task_group_reports_a_failed_undo_step(book):
    async def code(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(book(ctx, "refund", 30, True))
            group.create_task(fail_after(ctx, 1))

    error, _ = await error_of(code, ExceptionGroup)

    assert leaves(error) == ["OutOfStock: socks", "Refused: refund"]


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("fails", [False, True])
async def test_the_loser_of_a_race_is_undone_before_the_batch_returns(ledger, flat, fails, capsys):
    async def code(ctx):
        branches = [Branch(booking, ledger, "refund", 30, fails), lambda child, token: child.wait(1)]
        race = await ctx.parallel(branches, completion=Completion(min_successful=1), flat=flat)
        await ledger.do(ctx, "next")
        return [item.status for item in race.items]

    statuses, _ = await value_of(code)

    assert (statuses, ledger) == (["CANCELLED", "SUCCEEDED"], ["refund", "next"])
    assert capsys.readouterr().out.count("An undo step failed") == fails


@pytest.mark.parametrize(("fails", "ending"), [(False, "ExecutionCanceled"), (True, "ExceptionGroup")])
async def test_a_cancel_from_outside_undoes_every_open_saga(ledger, book, fails, ending):
    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "outer")
            await asyncio.gather(book(ctx, "slow", 30, fails), book(ctx, "quick"))

    execution = await LocalRunner(handler).start()
    await execution.cancel("changed my mind")
    await execution.wait()

    assert (execution.error.type, ledger) == (ending, ["quick", "slow", "outer"])
