"""Bodies and workflows that the tests of hooks and of integrations share."""

import asyncio
import contextlib

from durable_execution import CancellationTokenSource, OperationCanceledError, Retry

ONCE_MORE = Retry(attempts=2, delay=10, jitter=False)


class Declined(Exception):
    pass


async def done(step, token):
    return "ok"


async def flaky(step, token):
    if step.attempt == 1:
        raise Declined("try again")
    return "paid"


async def declined(step, token):
    raise Declined("no funds")


async def endless(step, token):
    await asyncio.Event().wait()


async def stubborn(step, token):
    with contextlib.suppress(asyncio.CancelledError):
        await endless(step, token)
    return "anyway"


async def cancelled_soon(ctx, start):
    """Runs `start(token)`, and fires the token a second later."""
    source = CancellationTokenSource()
    task = asyncio.ensure_future(start(source.token))
    await ctx.wait(1, name="fuse")
    source.cancel("changed my mind")
    with contextlib.suppress(OperationCanceledError):
        return await task


async def eventful(event, ctx):
    """A retry in a child context, a cancel that is obeyed, one that is ignored, and a last suspension."""
    await ctx.run_in_child_context(lambda child, token: child.step(flaky, retry=ONCE_MORE), name="pay")
    await cancelled_soon(ctx, lambda token: ctx.step(endless, token=token))
    await cancelled_soon(ctx, lambda token: ctx.step(stubborn, token=token))
    await ctx.wait(60, name="rest")


async def failing(event, ctx):
    await ctx.step(declined, retry=Retry.NEVER)


async def patient(event, ctx):
    await ctx.wait(86_400, name="day")
