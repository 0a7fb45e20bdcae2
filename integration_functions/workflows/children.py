"""Child contexts, which group operations under one result."""

import asyncio
import os
from dataclasses import dataclass

from durable_execution import CancellationToken, DurableContext, Retry, StepContext, durable_execution

from .retries import broken, every_second, flaky
from .steps import OutOfStockError, Uppercase, echo, reserve


@dataclass
class NamedValue:
    name: str
    value: str


async def one_step(ctx: DurableContext, token: CancellationToken, text: str) -> str:
    return await ctx.step(echo, text)


async def step_and_wait(ctx: DurableContext, token: CancellationToken, text: str) -> str:
    result = await ctx.step(echo, text)
    await ctx.wait(1)
    return result


async def failing_step(ctx: DurableContext, token: CancellationToken) -> str:
    return await ctx.step(reserve, retry=Retry.NEVER)


@durable_execution
async def basic(text: str, ctx: DurableContext) -> str:
    """The child's step is recorded under the child."""
    return await ctx.run_in_child_context(one_step, text)


@durable_execution
async def named(event: NamedValue, ctx: DurableContext) -> str:
    """A name may come from the input, as that is the same on every replay."""
    return await ctx.run_in_child_context(one_step, event.value, name=event.name)


@durable_execution
async def two_steps(text: str, ctx: DurableContext) -> str:
    """A value passes through two steps of one child."""

    async def relay(child: DurableContext, token: CancellationToken) -> str:
        first = await child.step(echo, text)
        return await child.step(echo, first)

    return await ctx.run_in_child_context(relay)


@durable_execution
async def nested(text: str, ctx: DurableContext) -> str:
    """A child has a child of its own."""

    async def outer(child: DurableContext, token: CancellationToken) -> str:
        result = await child.step(echo, text)
        return await child.run_in_child_context(one_step, result, name="inner")

    return await ctx.run_in_child_context(outer)


@durable_execution
async def no_result(event: object, ctx: DurableContext) -> str | None:
    """A child is recorded even if it starts nothing and returns `None`."""

    async def empty(child: DurableContext, token: CancellationToken) -> str | None:
        return None

    return await ctx.run_in_child_context(empty)


@durable_execution
async def custom_serializer(text: str, ctx: DurableContext) -> str:
    """A child's serializer applies to its result, and not to its steps."""
    return await ctx.run_in_child_context(one_step, text, serializer=Uppercase())


@durable_execution
async def failing(event: object, ctx: DurableContext) -> str:
    """A step's error fails the child, and then the execution."""
    return await ctx.run_in_child_context(failing_step)


@durable_execution
async def recovered(text: str, ctx: DurableContext) -> str:
    """The parent catches the error that failed the child."""
    try:
        return await ctx.run_in_child_context(failing_step)
    except OutOfStockError:
        return await ctx.step(echo, text, name="recover")


@durable_execution
async def body_raises(event: object, ctx: DurableContext) -> None:
    """An error in the child's own code fails it, with no retry."""

    async def validate(child: DurableContext, token: CancellationToken) -> None:
        raise ValueError("The order is empty")

    await ctx.run_in_child_context(validate)


@durable_execution
async def retried(text: str, ctx: DurableContext) -> str:
    """The child stays open while its step waits for a second attempt."""

    async def persist(child: DurableContext, token: CancellationToken) -> str:
        return await child.step(flaky, 1, text, retry=every_second(3))

    return await ctx.run_in_child_context(persist)


@durable_execution
async def retries_exhausted(event: object, ctx: DurableContext) -> None:
    """The child fails when its step has used both attempts."""

    async def persist(child: DurableContext, token: CancellationToken) -> None:
        await child.step(broken, retry=every_second(2))

    await ctx.run_in_child_context(persist)


@durable_execution
async def crashed(text: str, ctx: DurableContext) -> str:
    """The process dies inside a child's step, and the next invocation runs the same attempt again."""
    is_first_invocation = not ctx.is_replaying  # `step.attempt` cannot tell: a crash does not raise it

    async def crash_once(step: StepContext, token: CancellationToken) -> str:
        if is_first_invocation:
            await asyncio.sleep(2)  # the step's start is sent while its body runs
            os._exit(1)
        return text

    async def survive(child: DurableContext, token: CancellationToken) -> str:
        return await child.step(crash_once)

    return await ctx.run_in_child_context(survive)


@durable_execution
async def then_wait(text: str, ctx: DurableContext) -> str:
    """A replay takes a finished child's result from history."""
    result = await ctx.run_in_child_context(one_step, text)
    await ctx.wait(1)
    return result


@durable_execution
async def wait_inside(text: str, ctx: DurableContext) -> str:
    """A child can span invocations."""
    return await ctx.run_in_child_context(step_and_wait, text)


@durable_execution
async def wait_inside_then_step(text: str, ctx: DurableContext) -> str:
    """The parent goes on only when the child's wait is over."""

    async def delay(child: DurableContext, token: CancellationToken) -> str:
        await child.wait(1)
        return text

    return await ctx.step(echo, await ctx.run_in_child_context(delay))


@durable_execution
async def waits_inside_and_after(text: str, ctx: DurableContext) -> str:
    """The same code runs as a child, and then directly in the parent."""
    result = await ctx.run_in_child_context(step_and_wait, text)
    return await step_and_wait(ctx, ctx.token, result)


@durable_execution(log_replays=True)
async def skipped_on_replay(text: str, ctx: DurableContext) -> str:
    """Logs once although replays are not muted, because a finished child's body does not run again."""

    async def announce(child: DurableContext, token: CancellationToken) -> str:
        child.logger.info("%s", text)
        return text

    result = await ctx.run_in_child_context(announce)
    await ctx.wait(1)
    return result


@durable_execution(log_replays=True)
async def large_result(text: str, ctx: DurableContext) -> int:
    """Logs twice: a result too large to store is rebuilt on replay, from the child's stored steps."""

    async def inflate(child: DurableContext, token: CancellationToken) -> str:
        child.logger.info("%s", text)
        seed = await child.step(echo, text)
        return seed.ljust(300_000, ".")

    result = await ctx.run_in_child_context(inflate)
    await ctx.wait(1)
    return len(result)
