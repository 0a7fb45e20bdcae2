"""After a cancel from outside, cleanup is durable and its failures are reported."""

import asyncio
import contextlib
import itertools
from collections import Counter

import pytest

from durable_execution import OperationCanceledError, Retry
from durable_execution.testing.sandbox import Killed

from ..operations.harness import nested
from .outside import CANCELED, DAY, RefundRefused, cancellable, cancelled, ending, note, refuse, work

BLOCKED = {
    "suspended": lambda ctx: ctx.wait(DAY),
    "busy": lambda ctx: ctx.step(work),
    "asleep": lambda ctx: asyncio.sleep(DAY),
}
however_blocked = pytest.mark.parametrize("blocked", BLOCKED.values(), ids=BLOCKED)


def trip(log, blocked):
    async def book(ctx):
        async with ctx.saga() as saga:
            saga.on_failure(note, log, "cancel flight")
            await ctx.step(note, log, "book flight")
            saga.on_failure(note, log, "cancel hotel")
            try:
                await blocked(ctx)
            finally:
                async with ctx.shield():
                    await ctx.step(note, log, "warn guest")
                    await ctx.wait(3600)
                    await asyncio.sleep(3600)
            await ctx.step(note, log, "travel")

    return book


TRIP = ["book flight", "warn guest", "cancel hotel", "cancel flight"]


@however_blocked
@pytest.mark.parametrize("depth", [0, 2])
async def test_cleanup_runs_once_and_may_itself_suspend(blocked, depth):
    log = []

    execution = await cancelled(cancellable(lambda ctx: nested(ctx, depth, trip(log, blocked))))

    assert ending(execution) == CANCELED
    assert log == TRIP
    assert execution.elapsed.total_seconds() == pytest.approx(10 + 7200, abs=2)
    assert execution.invocations >= 3


def crash_at_write(runner, number, *, stored):
    """Crashes at that checkpoint with updates, counted from the cancel. The list returned gets its updates."""
    counter, struck = itertools.count(), []

    def intercept(request, send):
        if request["Updates"] and next(counter) == number:
            struck.extend(request["Updates"])
            if stored:
                send()
            raise Killed
        return send()

    runner._platform.interceptors.append(intercept)
    return struck


@however_blocked
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("depth", [0, 1])
async def test_a_crash_at_any_checkpoint_of_the_cleanup_ends_the_same_way(blocked, stored, depth):
    for number in itertools.count():
        log = []
        runner = cancellable(lambda ctx, log=log: nested(ctx, depth, trip(log, blocked)))
        execution = await runner.start()
        await execution.advance(10)
        struck = crash_at_write(runner, number, stored=stored)

        await execution.cancel("no longer needed")
        await execution.wait()

        assert ending(execution) == CANCELED, struck
        assert list(Counter(log)) == TRIP, struck
        lost = not stored and any(update["Action"] == "SUCCEED" for update in struck)
        assert len(log) == len(TRIP) + lost, struck
        if not struck:
            break
    assert number >= 5  # three steps and two waits


async def test_a_cancelled_step_is_not_started_again_after_a_crash():
    starts = []

    async def charge(step, token):
        starts.append(step.attempt)
        await asyncio.sleep(600)

    async def pay(ctx):
        async with ctx.saga() as saga:
            saga.on_failure(work, 1, name="refund")
            await ctx.step(charge)

    execution = await cancelled(cancellable(pay).crash(before="refund"))

    assert (ending(execution), execution.invocations, starts) == (CANCELED, 2, [1])


async def test_a_cancel_waits_for_a_shield_that_is_already_open():
    log = []

    async def transfer(ctx):
        async with ctx.shield():
            await ctx.step(note, log, "debit")
            await ctx.wait(60)
            await ctx.step(note, log, "credit")
        await ctx.step(note, log, "next transfer")

    execution = await cancelled(cancellable(transfer))

    assert (ending(execution), log) == (CANCELED, ["debit", "credit"])


async def test_the_execution_stays_open_until_every_task_has_cleaned_up():
    log = []

    execution = await cancelled(cancellable(lambda ctx: asyncio.gather(ctx.wait(DAY), trip(log, BLOCKED["busy"])(ctx))))

    assert (ending(execution), log) == (CANCELED, TRIP)


async def refund_in_a_saga(ctx, blocked):
    async with ctx.saga() as saga:
        saga.on_failure(refuse, retry=Retry(attempts=2))
        await blocked(ctx)


async def refund_in_a_shield(ctx, blocked):
    try:
        await blocked(ctx)
    finally:
        async with ctx.shield():
            await ctx.step(refuse, retry=Retry(attempts=2))


def beside_a_wait(ctx, code):
    return asyncio.gather(ctx.wait(DAY), code(ctx))


async def beside_a_wait_in_a_saga(ctx, code):
    async with ctx.saga():
        await beside_a_wait(ctx, code)


async def in_a_task_group(ctx, code):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.wait(DAY))
        group.create_task(code(ctx))


PLACES = {
    "handler": lambda ctx, code: code(ctx),
    "child": lambda ctx, code: nested(ctx, 2, code),
    "map": lambda ctx, code: ctx.map([1, 2], lambda child, token, item: code(child)),
    "task group": in_a_task_group,
    "gather": beside_a_wait,
    "gather in a saga": beside_a_wait_in_a_saga,
    "child in a gather": lambda ctx, code: beside_a_wait(ctx, lambda ctx: nested(ctx, 1, code)),
    "gather in a child": lambda ctx, code: nested(ctx, 1, lambda child: beside_a_wait(child, code)),
}


def leaves(error):
    return [leaf for member in error.exceptions for leaf in leaves(member)] if hasattr(error, "exceptions") else [error]


@pytest.mark.parametrize("blocked", ["suspended", "asleep"])
@pytest.mark.parametrize("refund", [refund_in_a_saga, refund_in_a_shield])
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
async def test_a_failing_cleanup_is_reported_instead_of_the_cancel(place, refund, blocked):
    execution = await cancelled(cancellable(lambda ctx: place(ctx, lambda inner: refund(inner, BLOCKED[blocked]))))

    assert execution.status == "FAILED"
    assert execution.error.type != "ExecutionCanceled"
    assert RefundRefused in map(type, leaves(execution.error.exception))


async def test_each_task_whose_cleanup_fails_is_reported_once():
    async def three(ctx):
        def refund():
            return refund_in_a_shield(ctx, BLOCKED["suspended"])

        await asyncio.gather(ctx.wait(DAY), refund(), asyncio.wait_for(asyncio.create_task(refund()), 2 * DAY))

    execution = await cancelled(cancellable(three))

    assert [type(error) for error in execution.error.exception.exceptions] == [RefundRefused] * 2


async def test_a_bug_in_the_cleanup_code_is_reported():
    async def careless(ctx):
        try:
            await ctx.wait(DAY)
        except OperationCanceledError:
            return {}["booking"]

    execution = await cancelled(cancellable(careless))

    assert ending(execution) == ("FAILED", "KeyError", "'booking'")


async def test_a_cleanup_failure_that_the_workflow_handles_is_not_reported():
    async def best_effort(ctx):
        try:
            await ctx.wait(DAY)
        except OperationCanceledError:
            async with ctx.shield():
                await asyncio.gather(ctx.step(refuse, retry=Retry.NEVER), return_exceptions=True)
            raise

    execution = await cancelled(cancellable(best_effort))

    assert (ending(execution), execution.operation("refuse").status) == (CANCELED, "FAILED")


@pytest.mark.parametrize(
    "collect", [lambda task: task, lambda task: asyncio.gather(task, return_exceptions=True)], ids=["await", "gather"]
)
async def test_a_tasks_failed_cleanup_that_the_handler_dealt_with_is_not_reported(collect):
    async def part(ctx):
        async with ctx.saga() as saga:
            saga.on_failure(refuse, retry=Retry.NEVER)
            await ctx.wait(DAY)

    async def tolerant(ctx):
        with contextlib.suppress(ExceptionGroup):
            await collect(asyncio.create_task(part(ctx)))
        ctx.token.raise_if_cancelled()

    execution = await cancelled(cancellable(tolerant))

    assert (ending(execution), execution.operation("refuse").status) == (CANCELED, "FAILED")


async def test_a_cancel_does_not_hide_the_failure_that_is_already_being_undone():
    async def failing(ctx):
        async with ctx.saga() as saga:
            saga.on_failure(work, 60)
            await ctx.step(refuse, retry=Retry.NEVER)

    execution = await cancelled(cancellable(failing))

    assert ending(execution) == ("FAILED", "RefundRefused", "the card has expired")
    assert execution.operation("work").status == "SUCCEEDED"
