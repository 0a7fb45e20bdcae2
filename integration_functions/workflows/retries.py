"""Steps that are tried again, after an error or after a crash."""

import os

from durable_execution import CancellationToken, DurableContext, Retry, StepContext, durable_execution


class TransientError(Exception):
    """A failure that may pass."""


def every_second(attempts: int) -> Retry:
    return Retry(attempts=attempts, delay=1, factor=1, jitter=False)


async def flaky(step: StepContext, token: CancellationToken, failures: int, result: str = "Operation succeeded") -> str:
    if step.attempt <= failures:
        raise TransientError(f"Attempt {step.attempt} failed")
    return result


async def broken(step: StepContext, token: CancellationToken) -> None:
    raise TransientError(f"Attempt {step.attempt} failed")


async def crash_once(step: StepContext, token: CancellationToken, message: str) -> str:
    step.logger.info("%s", message)
    if step.attempt == 1:
        os._exit(1)
    return "succeeded on second attempt"


@durable_execution
async def second_attempt(event: object, ctx: DurableContext) -> str:
    """The execution is suspended between a failed attempt and the next."""
    return await ctx.step(flaky, 1, retry=every_second(3))


@durable_execution
async def exhausted(event: object, ctx: DurableContext) -> None:
    """The error of the fourth and last attempt fails the execution."""
    await ctx.step(broken, retry=every_second(4))


@durable_execution
async def long_chain(failures: int, ctx: DurableContext) -> str:
    """Fails as often as the input says, each time in a new invocation, and then succeeds."""
    return await ctx.step(flaky, failures, retry=every_second(failures + 1))


@durable_execution
async def default_policy(event: object, ctx: DurableContext) -> str:
    """With no `retry=`, a step backs off exponentially, with jitter."""
    return await ctx.step(flaky, 2)


@durable_execution
async def backoff(event: object, ctx: DurableContext) -> str:
    """Waits 2 s after the first failure, and 6 s after the second."""
    return await ctx.step(flaky, 2, retry=Retry(attempts=5, delay=2, factor=3, jitter=False))


@durable_execution
async def listed_error(event: object, ctx: DurableContext) -> str:
    """An error of a class in `on=` is retried."""
    return await ctx.step(flaky, 1, retry=Retry(delay=1, jitter=False, on=TransientError))


@durable_execution
async def unlisted_error(event: object, ctx: DurableContext) -> str:
    """An error of any other class fails the step at once."""
    return await ctx.step(flaky, 1, retry=Retry(on=ConnectionError))


@durable_execution
async def at_most_once(message: str, ctx: DurableContext) -> str:
    """The process dies inside the step, which then fails with `StepInterruptedError` and never runs again."""
    return await ctx.step(crash_once, message, name="at_most_once_flaky_step", at_most_once=True, retry=Retry.NEVER)


@durable_execution
async def at_most_once_retried(message: str, ctx: DurableContext) -> str:
    """The crash uses up one attempt, and the policy grants another."""
    return await ctx.step(crash_once, message, at_most_once=True, retry=every_second(3))
