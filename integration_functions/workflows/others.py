"""Executions that start, message, cancel and stop another. The template names the listener's alias for them."""

import asyncio
import os
from typing import Literal

from durable_execution import CancellationToken, DurableContext, StepContext, durable_execution


async def hang_up(step: StepContext, token: CancellationToken) -> None:
    step.logger.info("Hung up")


@durable_execution(cancellable=True)
async def listener(count: int, ctx: DurableContext) -> list[str]:
    """Returns its first `count` messages. If it is cancelled before then, it cleans up."""
    inbox = ctx.inbox(str)
    async with ctx.saga() as saga:
        saga.on_failure(hang_up)
        return [(await inbox.receive()).body for _ in range(count)]


@durable_execution
async def start_and_send(words: list[str], ctx: DurableContext) -> str:
    """Starts a listener, sends it each word, and returns its ARN."""
    arn = await ctx.start(os.environ["LISTENER_FUNCTION"], len(words))
    for word in words:
        await ctx.send(arn, word)
    return arn


@durable_execution
async def give_up(on_cancel: Literal["cancel", "stop"], ctx: DurableContext) -> str:
    """Invokes a listener that nobody writes to, and ends it after a second."""
    try:
        async with asyncio.timeout(1):
            await ctx.invoke(os.environ["LISTENER_FUNCTION"], 1, on_cancel=on_cancel, name="listen")
    except TimeoutError:
        return "gave up"
    return "answered"
