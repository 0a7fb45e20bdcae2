"""The functions that invokes.py calls. Each waits first, so that its caller always has to suspend."""

from durable_execution import DurableContext, durable_execution


@durable_execution
async def echo(event: object, ctx: DurableContext) -> object:
    """Returns its input."""
    await ctx.wait(1)
    return event


@durable_execution
async def failing(event: object, ctx: DurableContext) -> None:
    """Fails, whatever its input."""
    await ctx.wait(1)
    raise LookupError("no such order")
