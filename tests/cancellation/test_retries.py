"""Cancellation and timeouts against the retry budget."""

import asyncio
import contextlib

import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError, Retry

from .stories import SOON, THRICE, Story, cancel_in, forever, observe, operate, retried_kinds, running_kinds


async def test_an_attempt_torn_down_by_a_suspension_uses_no_retry():
    attempts = []

    async def body(step, token):
        attempts.append(step.attempt)
        if len(attempts) in (1, 2, 4):
            await forever()
        raise KeyError

    async def scenario(ctx):
        async def pauses():
            for _ in range(8):
                await ctx.wait(10)

        return await asyncio.gather(observe(ctx.step(body, retry=THRICE)), pauses())

    story = Story(scenario, suspend_grace=0.5)
    assert await story.outcome() == ["KeyError", None]
    assert attempts == [1, 1, 1, 2, 2, 3]
    assert story.failures == ["RETRY", "RETRY", "FAIL"]


@retried_kinds
async def test_ordinary_failures_get_their_whole_budget_under_a_token(kind):
    calls = []

    async def body(token):
        calls.append(token.is_cancelled)
        raise KeyError

    story = Story(lambda ctx: operate(kind, ctx, body, token=CancellationTokenSource().token), suspend_grace=0)
    assert await story.outcome() == ("KeyError" if kind == "step" else "CallbackSubmitterError")
    assert calls == [False] * 3


@running_kinds
@pytest.mark.parametrize("after", [SOON, 30])
async def test_a_cancel_ends_a_back_off(kind, after):
    calls, slow = [], Retry(delay=300, jitter=False)

    async def body(*_):
        calls.append(1)
        if kind != "check":
            raise KeyError

    def scenario(ctx):
        token = cancel_in(after, CancellationTokenSource())
        if kind == "check":
            return ctx.wait_for_condition(body, poll=slow, token=token)
        return operate(kind, ctx, body, token=token, retry=slow)

    story = Story(scenario)
    assert await story.outcome() == "cancelled: stop"
    assert calls == [1]
    assert story.failures == ["RETRY"]
    assert story.seconds == pytest.approx(after, abs=1.1)


@retried_kinds
async def test_an_unrelated_error_under_a_fired_token_is_recorded_but_not_retried(kind):
    calls = []

    def body(token):
        calls.append(1)
        with contextlib.suppress(OperationCanceledError):
            token.sleep(600)
        raise KeyError

    story = Story(lambda ctx: operate(kind, ctx, body, token=cancel_in(SOON, CancellationTokenSource())))
    assert await story.outcome() == "cancelled: stop"
    assert calls == [1]
    assert story.failures == ["RETRY"]


@pytest.mark.parametrize("body", [forever, lambda step, token: token.sleep(600)], ids=["async", "blocking"])
async def test_a_timeout_fails_the_attempt_and_asks_the_policy(body):
    asked = []

    def policy(error, attempt):
        asked.append((type(error).__name__, attempt))
        return 1 if attempt < 2 else None

    story = Story(lambda ctx: ctx.step(body, name="slow", timeout=10, retry=policy))
    assert await story.outcome() == "StepTimeoutError"
    assert asked == [("StepTimeoutError", 1), ("StepTimeoutError", 2)]
    assert story.seconds == pytest.approx(21, abs=0.2)


async def test_a_timeout_fires_only_its_own_attempts_token():
    async def body(step, token):
        if step.attempt == 1:
            await forever()
        return token.is_cancelled

    async def scenario(ctx):
        source = CancellationTokenSource()
        return await ctx.step(body, timeout=1, token=source.token), source.token.is_cancelled

    assert await Story(scenario).outcome() == (False, False)


@pytest.mark.parametrize("cancel_at", [1, 3], ids=["cancel first", "timeout first"])
async def test_a_timeout_with_another_source_is_a_cancellation(cancel_at):
    async def body(step, token):
        await asyncio.sleep(4)
        token.raise_if_cancelled()

    def scenario(ctx):
        return ctx.step(body, timeout=2, interrupt=False, token=cancel_in(cancel_at, CancellationTokenSource()))

    story = Story(scenario)
    assert await story.outcome() == "cancelled: stop"
    assert story.failures == []


async def test_a_value_returned_after_the_timeout_stands():
    async def body(step, token):
        await token.wait()
        return token.reason

    assert await Story(lambda ctx: ctx.step(body, timeout=2, interrupt=False)).outcome() == "timed out after 2 s"


async def test_a_body_that_ignores_its_timeout_is_abandoned_and_fails():
    story = Story(lambda ctx: ctx.step(forever, timeout=2, interrupt=False, retry=Retry.NEVER), cancel_grace=3)
    assert await story.outcome() == "StepTimeoutError"
    assert story.seconds == pytest.approx(5, abs=0.2)
