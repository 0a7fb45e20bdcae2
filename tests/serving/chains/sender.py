"""Starts a collector, and sends it messages from a workflow."""

from durable_execution import DurableContext, durable_execution


@durable_execution
async def start_and_send(bodies: list[str | None], ctx: DurableContext) -> str:
    arn = await ctx.start("Bare:live", {"per_execution": 1})
    for body in bodies:
        await ctx.send(arn, body)
    return arn
