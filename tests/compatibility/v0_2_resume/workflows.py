"""A user's program that outlasts an invocation. Frozen: the execution in this folder is in the middle of it."""

from durable_execution import durable_execution
from tests.compatibility.v0_1.workflows import DAY, do, plain


async def gave_way(ctx):
    first = await do(ctx, "first", 1, seconds=500)
    second = await do(ctx, "second", 2, seconds=500)
    await ctx.wait(DAY)
    return [first, second, await do(ctx, "last", 3)]


STORIES = {"gave_way": gave_way}


@durable_execution(deadline_margin=10)
async def handler(name, ctx):
    return await STORIES[name](ctx)


FUNCTIONS = {"Stories": handler, "Plain": plain}
