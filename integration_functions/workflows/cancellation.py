"""Work that is cancelled: by a token, by the invocation's end, by a race, from outside, and by a timeout."""

import asyncio
from datetime import timedelta

from durable_execution import (
    Branch,
    CancellationToken,
    CancellationTokenSource,
    Completion,
    DurableContext,
    OperationCanceledError,
    Retry,
    StepContext,
    StepError,
    durable_execution,
)


@durable_execution
async def caller_token(event: object, ctx: DurableContext) -> str:
    """Gives a slow step one second. It is neither failed nor retried, and a replay takes the same path."""
    with CancellationTokenSource() as source:
        source.cancel_after(1)
        try:
            price = await ctx.step(answer_after, 40, "live price", name="quote", token=source.token)
        except OperationCanceledError as cancelled:
            price = f"list price ({cancelled.reason})"
    await ctx.wait(1)
    return price


@durable_execution(suspend_grace=1)
async def termination(event: object, ctx: DurableContext) -> int:
    """A suspension fires the token of a running step, which starts again on resume as the same attempt."""
    ready = asyncio.Event()

    async def watch(step: StepContext, token: CancellationToken) -> int:
        token.register(lambda: step.logger.info("Token fired: %s", token.reason))
        await ready.wait()
        return step.attempt

    watching = asyncio.create_task(ctx.step(watch))
    await ctx.wait(4)
    ready.set()
    return await watching


@durable_execution
async def stray_cancel_error(event: object, ctx: DurableContext) -> str:
    """A cancel error that no token caused is an ordinary failure: it is retried, and ends as a StepError."""

    async def use_a_closed_pool(step: StepContext, token: CancellationToken) -> str:
        raise asyncio.CancelledError

    try:
        return await ctx.step(use_a_closed_pool, retry=Retry(attempts=2, delay=1, jitter=False))
    except StepError:
        return "failed, not cancelled"


@durable_execution
async def race_losers(event: object, ctx: DurableContext) -> dict[str, str]:
    """The first mirror to answer wins. The other is stopped, and stays cancelled on replay."""

    async def mirror(ctx: DurableContext, token: CancellationToken, seconds: float, name: str) -> str:
        return await ctx.step(answer_after, seconds, name, name=f"fetch_{name}")

    mirrors = [Branch(mirror, 40, "far", name="far"), Branch(mirror, 0.5, "near", name="near")]
    race = await ctx.parallel(mirrors, completion=Completion(min_successful=1))
    await ctx.wait(1)
    return {str(item.name): item.status.value for item in race.items}


@durable_execution(cancellable=True)
async def outside_cancel(event: object, ctx: DurableContext) -> str:
    """Books a trip and waits. A cancel from outside undoes the bookings, the last one first."""
    async with ctx.saga() as saga:
        for booking in ("flight", "hotel"):
            saga.on_failure(answer_after, 0, f"{booking} released", name=f"release_{booking}")
            await ctx.step(answer_after, 0, f"{booking} booked", name=f"book_{booking}")
        await ctx.wait(timedelta(minutes=10), name="cooling_off")
    return "confirmed"


@durable_execution
async def durable_timeout(event: object, ctx: DurableContext) -> str:
    """An asyncio.timeout keeps running while the execution is suspended on a callback."""

    async def ask(callback_id: str, step: StepContext, token: CancellationToken) -> None:
        step.logger.info("Please answer %s", callback_id)

    try:
        async with asyncio.timeout(3):
            return str(await ctx.wait_for_callback(ask, name="approval"))
    except TimeoutError:
        return "no answer"


async def answer_after(step: StepContext, token: CancellationToken, seconds: float, answer: str) -> str:
    await asyncio.sleep(seconds)
    return answer
