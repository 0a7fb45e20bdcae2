"""What a shield holds off, and what it does not."""

import asyncio

import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError

from ..operations.harness import error_of, run, value_of
from .shop import (
    CANCELS,
    DAY,
    OutOfStock,
    Refused,
    by_task_cancel,
    by_timeout,
    by_timeout_of_its_context,
    by_token,
    by_token_from_a_step,
    by_wait_for,
    fail_after,
)

INHERITED = [by_token, by_token_from_a_step, by_timeout_of_its_context]


async def transfer(ctx, ledger):
    async with ctx.shield():
        await ledger.do(ctx, "debit", 20)
        await asyncio.sleep(DAY)
        await ledger.do(ctx, "credit")
    await ledger.do(ctx, "notify")


async def test_cleanup_in_a_shield_runs_once_and_may_wait(ledger, cancel):
    async def work(ctx):
        try:
            await ctx.wait(DAY)
        finally:
            async with ctx.shield():
                await ledger.do(ctx, "drain")
                await ctx.wait(60)
                await asyncio.sleep(60)
                await asyncio.gather(ctx.run_in_child_context(lambda child, token: ledger.do(child, "delete")))

    await error_of(lambda ctx: cancel(ctx, work), CANCELS[cancel])

    assert ledger == ["drain", "delete"]


@pytest.mark.parametrize("cancel", INHERITED)
async def test_an_inherited_cancel_takes_effect_when_the_shield_ends(ledger, cancel):
    await error_of(lambda ctx: cancel(ctx, lambda child: transfer(child, ledger)), CANCELS[cancel])

    assert ledger == ["debit", "credit"]


@pytest.mark.parametrize("cancel", [by_task_cancel, by_timeout, by_wait_for])
async def test_cancelling_the_task_itself_gets_through(ledger, cancel):
    await error_of(lambda ctx: cancel(ctx, lambda same: transfer(same, ledger)), CANCELS[cancel])

    assert ledger == []


@pytest.mark.parametrize("cancel", INHERITED)
async def test_leaving_an_inner_shield_keeps_the_outer(ledger, cancel):
    async def work(ctx):
        async with ctx.shield():
            await transfer(ctx, ledger)
        await asyncio.Event().wait()

    await error_of(lambda ctx: cancel(ctx, work), CANCELS[cancel])

    assert ledger == ["debit", "credit", "notify"]


async def test_a_shield_does_not_cover_the_task_beside_it(ledger):
    def work(ctx):
        return asyncio.gather(transfer(ctx, ledger), ctx.step(ledger.linger, "report"))

    await error_of(lambda ctx: by_token(ctx, work), OperationCanceledError)

    assert ledger == ["report stopped", "debit", "credit"]


async def test_a_token_passed_inside_a_shield_still_cancels(ledger):
    async def code(ctx):
        async with ctx.shield():
            source = CancellationTokenSource()
            source.cancel_after(1)
            await ctx.step(ledger.linger, "drain", token=source.token)

    await error_of(code, OperationCanceledError)

    assert ledger == ["drain stopped"]


async def test_a_cancel_does_not_hide_a_failed_cleanup(ledger, cancel):
    async def work(ctx):
        try:
            await ctx.wait(DAY)
        finally:
            async with ctx.shield():
                await ctx.step(ledger.refuse, "drain", retry=lambda error, attempt: None)

    await error_of(lambda ctx: cancel(ctx, work), Refused)


@pytest.mark.parametrize("depth", [0, 1])
async def test_the_end_of_a_context_waits_for_an_open_shield(ledger, depth):
    async def code(ctx):
        await asyncio.wait([asyncio.create_task(transfer(ctx, ledger))], timeout=1)
        return "done"

    execution = await run(code, depth=depth)

    assert (execution.result, ledger) == ("done", ["debit", "credit"])


async def test_a_saga_waits_for_an_open_shield_before_undoing(ledger):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "reverse")
            await asyncio.gather(transfer(ctx, ledger), fail_after(ctx, 1))

    await error_of(code, OutOfStock)

    assert ledger == ["debit", "credit", "reverse"]


async def test_a_saga_inside_a_shield_still_stops_its_tasks(ledger):
    async def code(ctx):
        async with ctx.shield(), ctx.saga() as saga:
            ledger.undo(saga, "recall")
            await asyncio.gather(ctx.step(ledger.linger, "ship"), fail_after(ctx, 1))

    await error_of(code, OutOfStock)

    assert ledger == ["ship stopped", "recall"]


async def test_a_shield_does_not_keep_the_invocation_open():
    async def code(ctx):
        async with ctx.shield():
            await ctx.wait(60)

    _, execution = await value_of(code)

    assert execution.invocations == 3
