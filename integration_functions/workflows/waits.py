"""Waits, during which no invocation runs."""

from datetime import timedelta

from durable_execution import DurableContext, durable_execution


@durable_execution
async def basic(event: object, ctx: DurableContext) -> None:
    """A number is a duration in seconds."""
    await ctx.wait(2)


@durable_execution
async def named(event: object, ctx: DurableContext) -> None:
    """The name shows in the execution's history."""
    await ctx.wait(2, name="custom_wait_name")


@durable_execution
async def in_sequence(event: object, ctx: DurableContext) -> dict[str, int]:
    """Each wait ends an invocation, and replay rebuilds the count."""
    completed = 0
    for name in ("wait-1", "wait-2"):
        await ctx.wait(2, name=name)
        completed += 1
    return {"completedWaits": completed}


@durable_execution
async def one_minute(event: object, ctx: DurableContext) -> None:
    """A `timedelta` is a duration too."""
    await ctx.wait(timedelta(minutes=1))


@durable_execution
async def one_hour(event: object, ctx: DurableContext) -> None:
    """A wait can be longer than any invocation may run."""
    await ctx.wait(timedelta(hours=1))
