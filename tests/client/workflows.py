"""The functions of template.yaml."""

import asyncio
from datetime import date, timedelta

from pydantic import BaseModel

from durable_execution import CallbackRejectedError, Retry, durable_execution


class Order(BaseModel):
    sku: str
    count: int


class Receipt(BaseModel):
    sku: str
    cents: int
    due: date


def price(step, token, count):
    step.logger.info("Pricing %d", count)
    if count < 0:
        raise ValueError("No refunds\n\x1b[2Jhere")
    return count * 250


@durable_execution
async def checkout(order: Order, ctx) -> Receipt:
    cents = await ctx.step(price, order.count, retry=Retry(attempts=1))
    ctx.logger.info("Sold %s", order.sku)
    return Receipt(sku=order.sku, cents=cents, due=date(2030, 1, 2))


@durable_execution
async def echo(event, ctx):
    return event


def notify(callback_id, step, token):
    pass


@durable_execution
async def approval(names, ctx):
    async def ask(name):
        try:
            return await ctx.wait_for_callback(notify, name=name)
        except CallbackRejectedError as error:
            return f"rejected: {error}"

    return await asyncio.gather(*map(ask, names))


@durable_execution
async def asking_again(event, ctx):
    await ctx.create_callback(name="boss")
    await asyncio.sleep(0.01)
    again, _ = await asyncio.gather(ctx.create_callback(name="boss"), ctx.create_callback(name="legal"))
    return await again.result()


def release(step, token, seat):
    if seat == "stuck":
        raise OSError("The seat map is down")


@durable_execution(cancellable=True)
async def booking(seat, ctx):
    async with ctx.saga() as saga:
        saga.on_failure(release, seat, retry=Retry(attempts=1))
        await ctx.step(lambda step, token: token.sleep(600) if seat == "slow" else None, name="hold")
        await ctx.wait(timedelta(days=2), name="cooling_off")


@durable_execution
async def counting(steps, ctx):
    for name in ("first", "second"):
        await asyncio.gather(*(ctx.step(lambda step, token: None) for _ in range(steps)))
        await ctx.wait_for_callback(notify, name=name)


def plain(event, context):
    return event
