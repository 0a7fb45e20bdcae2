"""A crash at any checkpoint changes neither what is undone nor how the saga ends."""

import asyncio
import itertools

import pytest

from durable_execution import Retry, StepInterruptedError
from durable_execution.testing.sandbox import Killed

from ..operations.harness import error_of, runner_of
from .shop import CANCELS, DAY, OutOfStock, fail_after, leaves


async def crashing_everywhere(code, ledger, stored):
    """Runs the workflow once for each of its checkpoints, crashing there. Yields each execution."""
    for doomed in itertools.count():
        calls = itertools.count()

        def crash(request, send, doomed=doomed, calls=calls):
            if request["Updates"] and next(calls) == doomed:
                if stored:
                    send()
                raise Killed
            return send()

        ledger.clear()
        runner = runner_of(code)
        runner._platform.interceptors.append(crash)
        execution = await runner.run()
        if next(calls) <= doomed:
            assert doomed > 3
            return
        yield execution


def assert_ran_in_order(ledger, expected, stored):
    """Only a body whose result the crash lost runs again."""
    assert [what for what, _ in itertools.groupby(ledger)] == expected
    assert len(ledger) - len(expected) <= (0 if stored else 1)


@pytest.mark.parametrize("stored", [False, True])
async def test_a_failure_is_undone_whatever_checkpoint_crashes(ledger, stored):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await ledger.do(ctx, "charge")
            ledger.undo(saga, "release", fails=True)
            ledger.undo(saga, "recall")
            await asyncio.gather(ledger.do(ctx, "ship", 600), fail_after(ctx, 1))

    async for execution in crashing_everywhere(code, ledger, stored):
        assert_ran_in_order(ledger, ["charge", "recall", "release", "refund"], stored)
        assert leaves(execution.error.exception) == ["OutOfStock: socks", "Refused: release"]


@pytest.mark.parametrize("stored", [False, True])
async def test_a_cancel_is_undone_whatever_checkpoint_crashes(ledger, cancel, stored):
    async def work(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await ledger.do(ctx, "charge")
            ledger.undo(saga, "release")
            try:
                await ledger.do(ctx, "ship", 600)
            finally:
                async with ctx.shield():
                    await ctx.wait(DAY)
                    await ledger.do(ctx, "tidy")

    async for execution in crashing_everywhere(lambda ctx: cancel(ctx, work), ledger, stored):
        assert_ran_in_order(ledger, ["charge", "tidy", "release", "refund"], stored)
        assert type(execution.error.exception) is CANCELS[cancel]


async def test_an_at_most_once_undo_step_is_not_repeated_after_a_crash(ledger):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "release")
            saga.on_failure(ledger.note, "refund", name="refund", at_most_once=True, retry=Retry.NEVER)
            raise OutOfStock

    error, _ = await error_of(code, ExceptionGroup, prepare=lambda runner: runner.crash(before="refund"))

    assert [type(member) for member in error.exceptions] == [OutOfStock, StepInterruptedError]
    assert ledger == ["refund", "release"]
