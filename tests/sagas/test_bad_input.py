"""A misused saga or shield names the fix, and loses no undo step."""

import pytest

from durable_execution import Retry

from ..operations.harness import error_of, run


def refund(step, token):
    pass


@pytest.mark.parametrize(
    ("add", "kind", "says"),
    [
        (lambda saga: saga.on_failure("refund"), TypeError, "saga.on_failure() needs a function"),
        (lambda saga: saga.on_failure(lambda: None), TypeError, "Define it to take (step, token)"),
        (lambda saga: saga.on_failure(refund, "extra"), TypeError, "1 more argument"),
        (lambda saga: saga.on_failure(refund, name=7), TypeError, "name= must be text"),
        (lambda saga: saga.on_failure(refund, retry=3), TypeError, "retry="),
        (lambda saga: saga.on_failure(refund, timeout=-1), ValueError, "timeout="),
    ],
)
async def test_a_bad_undo_step_is_refused_before_the_work_that_it_would_undo(ledger, add, kind, says):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "release")
            add(saga)
            await ledger.do(ctx, "charge")

    error, _ = await error_of(code, kind)

    assert says in str(error)
    assert ledger == ["release"]


@pytest.mark.parametrize("entered", [False, True])
async def test_an_undo_step_cannot_be_added_outside_the_block(entered):
    async def code(ctx):
        saga = ctx.saga()
        if entered:
            async with saga:
                pass
        saga.on_failure(refund)

    error, _ = await error_of(code, RuntimeError)

    assert "inside its `async with" in str(error)


async def test_an_undo_step_cannot_be_added_from_a_child_context(ledger):
    async def code(ctx):
        async with ctx.saga() as saga:
            ledger.undo(saga, "release")
            await ctx.run_in_child_context(lambda child, token: ledger.undo(saga, "refund"))

    error, _ = await error_of(code, RuntimeError)

    assert "give the context a saga of its own" in str(error)
    assert ledger == ["release"]


async def test_an_undo_step_cannot_be_added_from_a_step():
    async def code(ctx):
        async with ctx.saga() as saga:
            await ctx.step(lambda step, token: saga.on_failure(refund), name="charge", retry=Retry.NEVER)

    execution = await run(code)

    assert execution.error.type == "NonDeterminismError"
    assert "saga.on_failure() is inside the step 'charge'" in execution.error.message


@pytest.mark.parametrize("kind", ["saga", "shield"])
async def test_a_block_can_be_entered_once(kind):
    async def code(ctx):
        block = getattr(ctx, kind)()
        async with block, block:
            pass

    error, _ = await error_of(code, RuntimeError)

    assert f"Call ctx.{kind}() again" in str(error)
