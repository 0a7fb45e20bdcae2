"""A user's workflows that take messages."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from durable_execution import durable_execution

MONTH = timedelta(days=30)


@dataclass
class Upgrade:
    plan: str


@dataclass
class Downgrade:
    plan: str


@dataclass
class Leave:
    reason: str


def bill(step, token):
    return "paid"


@durable_execution(cancellable=True)
async def subscription(plan: str, ctx):
    """Bills monthly for ever, and hands over after two bills."""
    inbox = ctx.inbox(Upgrade | Downgrade | Leave)
    ctx.patched("prorate")
    for _ in range(2):
        due = ctx.now() + MONTH
        try:
            while True:
                ctx.publish({"plan": plan})
                async with asyncio.timeout((due - ctx.now()).total_seconds()):
                    message = await inbox.receive()
                if isinstance(message.body, Leave):
                    return f"left {plan}"
                plan = message.body.plan
                message.reply(f"{type(message.body).__name__} to {plan}")
        except TimeoutError:
            await ctx.step(bill)
    return ctx.continue_as_new(plan)


@durable_execution(cancellable=True)
async def tally(total: int, ctx):
    """Adds up numbers until it gets 0, and hands over after each."""
    inbox = ctx.inbox(int)
    ctx.publish({"total": total})
    message = await inbox.receive()
    if not message.body:
        return total
    message.reply(total + message.body)
    return ctx.continue_as_new(total + message.body)


@durable_execution
async def parrot(count: int, ctx):
    """Repeats this many messages."""
    inbox = ctx.inbox(object)
    for _ in range(count):
        message = await inbox.receive()
        ctx.publish(message.body)
        message.reply(message.body)
    await inbox.close()
    await ctx.wait(60)
    return "done"


@durable_execution
async def restless(count: int, ctx):
    return ctx.continue_as_new(count + 1)


@durable_execution
async def sleeper(event: int | None, ctx):
    """Reads its messages only in its successor, and then only one."""
    inbox = ctx.inbox(int)
    await ctx.wait(60)
    return ctx.continue_as_new(1) if event is None else (await inbox.receive()).body


@durable_execution
async def approved(event: None, ctx):
    inbox = ctx.inbox(str)
    answer = await ctx.wait_for_callback(lambda *_: None, name="boss")
    return [answer, (await inbox.receive()).body]


@durable_execution
async def founder(event: None, ctx):
    await ctx.start("branch", 0)
    return (await ctx.inbox(str).receive()).body
