"""When undo steps run, and what the caller gets."""

import asyncio
import contextlib
import threading

import pytest

from durable_execution import Retry, StepTimeoutError, durable_execution
from durable_execution.testing import LocalRunner

from ..operations.harness import both_runs, error_of, events, run, value_of
from .shop import CANCELS, DAY, OutOfStock, Refused, fail_after, leaves


@pytest.mark.parametrize("depth", [0, 2])
async def test_a_failure_is_undone_once_in_reverse_and_then_raised(ledger, depth):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await ledger.do(ctx, "charge")
            ledger.undo(saga, "release", 3)
            await ledger.do(ctx, "reserve")
            await fail_after(ctx, DAY)
            ledger.undo(saga, "recall")

    error, _ = await error_of(code, OutOfStock, depth=depth)

    assert error.args == ("socks",)
    assert ledger == ["charge", "reserve", "release", "refund"]


async def test_a_saga_that_suspends_and_succeeds_undoes_nothing_and_records_nothing(ledger):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await ctx.wait(DAY, name="day")
            with contextlib.suppress(Refused):
                await ctx.step(ledger.refuse, "try", name="try", retry=Retry(attempts=2))
            return "done"

    execution = await run(code)

    assert (execution.result, execution.invocations, ledger) == ("done", 3, ["try", "try"])
    assert [operation.name for operation in execution.operations] == ["day", "try"]


async def test_an_error_raised_while_suspending_undoes_nothing(ledger):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            try:
                await ctx.wait(DAY)
            except asyncio.CancelledError:
                raise OutOfStock from None

    execution = await run(code)

    assert (execution.status, ledger) == ("SUCCEEDED", [])


async def test_giving_way_to_the_deadline_undoes_nothing(ledger):
    @durable_execution(deadline_margin=10)
    async def handler(event, ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await ledger.do(ctx, "charge", 30)
            await ledger.do(ctx, "ship", 30)

    execution = await LocalRunner(handler, function_timeout=60).run()

    assert (execution.status, execution.invocations, ledger) == ("SUCCEEDED", 2, ["charge", "ship"])


async def test_a_replay_that_diverges_undoes_nothing(ledger):
    names = iter(["old", "new"])

    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await ctx.wait(DAY, name=next(names))

    execution = await run(code)

    assert (execution.error.type, ledger) == ("NonDeterminismError", [])


@pytest.mark.parametrize(
    "blocked",
    [lambda ctx: ctx.wait(DAY), lambda ctx: asyncio.sleep(DAY), lambda ctx: asyncio.Event().wait()],
    ids=["wait", "sleep", "event"],
)
async def test_a_cancel_is_undone_in_reverse_before_the_caller_hears_of_it(ledger, cancel, blocked):
    async def work(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            ledger.undo(saga, "release", 3)
            await blocked(ctx)

    async def code(ctx):
        try:
            await cancel(ctx, work)
        except CANCELS[cancel]:
            await ledger.do(ctx, "heard")

    await value_of(code)

    assert ledger == ["release", "refund", "heard"]


@pytest.mark.parametrize(
    "start",
    [
        lambda ctx, body: ctx.step(body, "charge"),
        lambda ctx, body: asyncio.gather(ctx.wait(DAY), ctx.step(body, "charge")),
        lambda ctx, body: ctx.run_in_child_context(lambda child, token: child.step(body, "charge")),
        lambda ctx, body: ctx.map(["charge"], lambda child, token, item: child.step(body, item)),
        lambda ctx, body: ctx.wait_for_callback(lambda callback_id, step, token: body(step, token, "charge")),
    ],
    ids=["step", "gather", "child", "map", "submitter"],
)
async def test_an_undo_step_waits_for_the_cancelled_body_to_stop(ledger, cancel, start):
    async def work(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await start(ctx, ledger.linger)

    await error_of(lambda ctx: cancel(ctx, work), CANCELS[cancel])

    assert ledger == ["charge stopped", "refund"]


async def test_work_that_finishes_despite_the_cancel_is_undone_afterwards(ledger, cancel):
    async def work(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await ledger.do(ctx, "charge", 13, interrupt=False)
            await ledger.do(ctx, "ship")

    await error_of(lambda ctx: cancel(ctx, work), CANCELS[cancel])

    assert ledger == ["charge", "refund"]


async def test_an_undo_step_waits_for_a_blocking_body(ledger, cancel):
    def charge(step, token):
        try:
            token.sleep(600)
        finally:
            ledger.append("charge stopped")

    async def work(ctx):
        async with ctx.saga() as saga:
            saga.on_failure(lambda step, token: ledger.append(("refund", token.is_cancelled)))
            await ctx.step(charge)

    await error_of(lambda ctx: cancel(ctx, work), CANCELS[cancel])

    assert ledger == ["charge stopped", ("refund", False)]


async def test_an_undo_step_waits_no_longer_than_the_grace(ledger):
    @durable_execution(cancel_grace=20)
    async def handler(event, ctx):
        async with asyncio.timeout(10), ctx.saga() as saga:
            ledger.undo(saga, "refund")
            await ledger.do(ctx, "charge", 600, interrupt=False)

    execution = await LocalRunner(handler).run()

    assert (execution.error.type, ledger) == ("TimeoutError", ["refund"])
    assert execution.elapsed.total_seconds() == pytest.approx(30, abs=1)


async def test_a_second_cancel_does_not_cut_the_undoing_short(ledger):
    async def code(ctx):
        async with asyncio.timeout(15), asyncio.timeout(10), ctx.saga() as saga:
            ledger.undo(saga, "refund")
            ledger.undo(saga, "release", 20)
            await ctx.wait(DAY)

    await error_of(code, TimeoutError)

    assert ledger == ["release", "refund"]


async def test_a_cancel_does_not_cut_short_the_undoing_of_a_failure(ledger, cancel):
    async def work(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            ledger.undo(saga, "release", 20)
            await fail_after(ctx, 1)

    (first, replayed), _ = await both_runs(lambda ctx: cancel(ctx, work))

    assert ledger == ["release", "refund"]
    assert type(first) is type(replayed)
    assert isinstance(first, OutOfStock | CANCELS[cancel])


@pytest.mark.parametrize("depth", [0, 1])
async def test_a_failing_undo_step_stops_no_other_and_all_errors_surface(ledger, depth):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund", fails=True)
            ledger.undo(saga, "release")
            ledger.undo(saga, "recall", fails=True)
            raise OutOfStock("socks")

    execution = await run(code, depth=depth)

    assert ledger == ["recall", "release", "refund"]
    assert leaves(execution.error.exception) == ["OutOfStock: socks", "Refused: recall", "Refused: refund"]


async def test_a_cancel_does_not_hide_a_failed_undo_step(ledger, cancel):
    async def work(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            ledger.undo(saga, "release", fails=True)
            await ctx.wait(DAY)

    error, _ = await error_of(lambda ctx: cancel(ctx, work), ExceptionGroup)

    assert leaves(error)[-1] == "Refused: release"
    assert ledger == ["release", "refund"]


async def test_an_undo_step_retries_across_suspensions_before_the_next_starts(ledger, cancel):
    async def release(step, token):
        ledger.append(f"release {step.attempt}")
        if step.attempt < 3:
            raise Refused

    async def work(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            saga.on_failure(release, retry=Retry(delay=60, jitter=False))
            await ctx.wait(DAY)

    await error_of(lambda ctx: cancel(ctx, work), CANCELS[cancel])

    assert ledger == ["release 1", "release 2", "release 3", "refund"]


async def test_an_undo_step_can_time_out(ledger):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "refund")
            saga.on_failure(ledger.linger, "release", timeout=5, retry=Retry.NEVER)
            raise OutOfStock

    error, _ = await error_of(code, ExceptionGroup)

    assert [type(member) for member in error.exceptions] == [OutOfStock, StepTimeoutError]
    assert ledger == ["release stopped", "refund"]


@pytest.mark.parametrize("response", [threading.Lock(), "x" * 300_000], ids=["unstorable", "oversized"])
async def test_what_an_undo_step_returns_cannot_fail_it(response):
    async def code(ctx):
        async with ctx.saga() as saga:
            saga.on_failure(lambda step, token: response, name="refund")
            raise OutOfStock

    _, execution = await error_of(code, OutOfStock)

    assert (execution.operation("refund").status, execution.operation("refund").payload) == ("SUCCEEDED", "null")


async def test_closing_a_generator_inside_its_saga_undoes_it(ledger):
    async def offers(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "release")
            yield "first"
            yield "second"

    async def code(ctx):
        async with contextlib.aclosing(offers(ctx)) as stream:
            return await anext(stream)

    offer, _ = await value_of(code, execution_timeout=60)

    assert (offer, ledger) == ("first", ["release"])


async def test_a_saga_with_nothing_to_undo_only_passes_the_error_on():
    async def code(ctx):
        async with ctx.saga():
            raise OutOfStock

    execution = await run(code)

    assert execution.error.type.endswith("OutOfStock")
    assert not any(event.startswith("Step") for event in events(execution))
