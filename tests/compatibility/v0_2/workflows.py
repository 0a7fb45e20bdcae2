"""A user's program, on ids of format 2. Frozen: the executions in this folder are in the middle of it."""

import asyncio
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from uuid import UUID

import anyio

from durable_execution import Branch, CancellationTokenSource, OperationCanceledError, durable_execution
from tests.compatibility.v0_1 import workflows as earlier
from tests.compatibility.v0_1.workflows import DAY, Line, Order, Size, arrivals, caught, child, do, plain, ran

UNCHANGED = "errors timers callbacks condition invokes batches saga tokens ties late cancel_open cancel_answered"
STORIES = {name: earlier.STORIES[name] for name in UNCHANGED.split()}


def story(workflow):
    STORIES[workflow.__name__] = workflow
    return workflow


@durable_execution
async def handler(name, ctx):
    return await STORIES[name](ctx)


@durable_execution(cancellable=True)
async def cancellable(name, ctx):
    return await STORIES[name](ctx)


FUNCTIONS = {"Stories": handler, "Cancellable": cancellable, "Child": child, "Plain": plain}


@story
async def drawn(ctx):
    """These follow from the execution's start time, so they are compared only where that has not been moved."""
    was_moved = ctx.now() != datetime(2025, 1, 1, tzinfo=UTC)
    values = [str(ctx.uuid4()), ctx.random()]
    stored = await do(ctx, "draw", values)

    def check(keys, step, token):
        return [*keys, step.idempotency_key]

    keys = await ctx.wait_for_condition(check, initial_state=[], until=lambda keys: len(keys) == 2, poll=lambda *_: DAY)
    return [was_moved or values == stored, was_moved or keys[0] == keys[1]]


@story
async def labels(ctx):
    async def one(name):
        return await do(ctx, name, name)

    async def other(name):
        await asyncio.sleep(60)
        return await one(name)

    async def deep(depth):
        return await (asyncio.create_task(deep(depth - 1)) if depth else one("deep"))

    async def pages():
        try:
            yield await one("page")
        finally:
            await one("closing")

    found = await asyncio.gather(one("a"), other("b"), one("c"), deep(5), asyncio.Task(one("direct")))
    found += await asyncio.gather(asyncio.wait_for(one("limited"), DAY), asyncio.sleep(60, "slept"))
    async with anyio.create_task_group() as group:
        group.start_soon(one, "anyio")
        group.start_soon(anyio.sleep, 60)
    async for _ in pages():
        break
    asyncio.get_running_loop().call_soon_threadsafe(lambda: asyncio.ensure_future(one("called back")))
    await ctx.wait(DAY)
    return found


@story
async def keys(ctx):
    source = CancellationTokenSource()

    async def inside(ctx, token):
        return [await do(ctx, "inner", 1, key="same"), await ctx.wait(DAY, key="pause")]

    found = [await do(ctx, "outer", 0, key="same"), await do(ctx, "text", 2, key="支払い/1")]
    waits = {key: caught(OperationCanceledError, ctx.wait(DAY, key=key, token=source.token)) for key in "ba"}
    source.cancel_after(60)
    return [*found, await arrivals(**waits), await ctx.run_in_child_context(inside, key="child")]


def count(step, token, *values):
    ran("count")
    return len(values)


@story
async def arguments(ctx):
    """A digest that changed would give a warning, or refuse a batch."""
    line = Line("tea", Decimal("1.10"))
    scalars = (None, True, -7, 1.5, "é" * 600, b"\xff", UUID(int=1), Size.LARGE, timedelta(hours=1), object())
    nested = ({"b": [1, (2,)], "a": {"x", "y"}}, list(range(100)), Order(lines=[line], due=date(2025, 3, 4)))

    async def item(ctx, token, *values):
        return len(values)

    found = [await ctx.step(count, *scalars), await ctx.step(count, *nested)]
    found.append(await ctx.run_in_child_context(partial(item), line))
    found.append((await ctx.map([*scalars, *nested], item)).results)
    found.append((await ctx.parallel([Branch(item, *scalars), Branch(item, *nested)])).results)
    for who in ("ada", "bo"):
        found.append(await ctx.step(lambda step, token: who))  # noqa: B023
    await ctx.wait(DAY)
    return found


@story
async def corrected(ctx):
    """The step begins with one argument and finishes with another, which is the one that replays must expect."""

    def second_time(step, token, address):
        if step.attempt == 1:
            raise ConnectionError("down")
        return address

    found = await ctx.step(second_time, "new" if ctx.is_replaying else "old")
    await ctx.wait(DAY)
    return found


@story
async def late_and_given_up(ctx):
    """The wait is due first, but the service reports it only after the step has won."""
    wait, step = asyncio.create_task(ctx.wait(1)), asyncio.create_task(do(ctx, "winner", seconds=2))
    done, _ = await asyncio.wait([wait, step], return_when=asyncio.FIRST_COMPLETED)
    wait.cancel()
    await ctx.wait(DAY)
    return step in done
