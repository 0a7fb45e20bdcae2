"""A user's program that takes messages. Frozen: the executions in this folder are in the middle of it."""

import asyncio
from contextlib import suppress

from durable_execution import InvokeError, Retry, durable_execution
from durable_execution.testing.faults import crash
from tests.compatibility.v0_1.workflows import DAY, do, plain
from tests.messages.support import Calls

STORIES, PLAYS = {}, {}

recording = False


def story(workflow):
    STORIES[workflow.__name__] = workflow
    return workflow


def played(*names):
    """How the outside world acts until the story is saved."""
    return lambda play: PLAYS.update(dict.fromkeys(names, play))


@durable_execution(continue_after_operations=30)
async def handler(name, ctx):
    return await STORIES[name](ctx) if isinstance(name, str) else await successor(name, ctx)


@durable_execution(on_nondeterminism="hold")
async def holding(name, ctx):
    return await STORIES[name](ctx)


@durable_execution(cancellable=True)
async def child(fails, ctx):
    if fails:
        raise LookupError("sold out")
    return (await ctx.inbox(int).receive()).body


FUNCTIONS = {"Stories": handler, "Holding": holding, "Child": child, "Plain": plain}


async def take(inbox, ctx, count):
    bodies = []
    for _ in range(count):
        message = await inbox.receive()
        bodies.append(message.body)
        message.reply(sum(bodies))
        ctx.publish(bodies)
    return bodies


@played("messages", "in_a_child", "closed", "handing_over")
async def send_four(stage):
    (calls := Calls(stage)).denied.add("invoke")
    await stage.execution.advance(0.5)
    for number, body in enumerate([1, "not a number", 2, 3]):
        await stage.execution.send(body, id=f"m{number}")
    await stage.execution.advance(2 * 3600)
    calls.denied.clear()


@story
async def messages(ctx):
    inbox = ctx.inbox(int)
    first = await take(inbox, ctx, 2)
    await ctx.wait(DAY)
    return [first, await take(inbox, ctx, 2), await do(ctx, "after messages", 1)]


@story
async def in_a_child(ctx):
    first = await ctx.run_in_child_context(lambda ctx, token: slowly(ctx.inbox(int), ctx), name="reader")
    await (await ctx.create_callback(name="go on")).result()
    return ctx.continue_as_new(first)


async def slowly(inbox, ctx):
    await ctx.wait(60)
    return await take(inbox, ctx, 2)


@story
async def closed(ctx):
    inbox = ctx.inbox(int)
    first = await slowly(inbox, ctx)
    unread = [message.body for message in await inbox.close()]
    await ctx.wait(DAY)
    return [first, unread]


@story
async def handing_over(ctx):
    return ctx.continue_as_new(await slowly(ctx.inbox(int), ctx))


async def successor(first, ctx):
    return [first, [message.body for message in await ctx.inbox(int).close()]]


@played("unread")
async def crash_at_the_end(stage):
    def interceptor(request, send):
        reply = send()
        if any(update.get("SubType") == "Unread" for update in request.get("Updates", ())):
            raise crash("the end", stored=True).error()
        return reply

    stage._platform.interceptors.append(interceptor)
    await stage.execution.advance(0.5)
    await stage.execution.send(1, id="never read")
    await stage.execution.advance(60)


@story
async def unread(ctx):
    ctx.inbox(int)
    await ctx.wait(60)
    return "ended"


@story
async def others(ctx):
    await ctx.send(await ctx.start("Child", False, execution_name="started"), 7)
    with suppress(InvokeError):
        await ctx.invoke("Child:$LATEST", True, retry=Retry(attempts=2, jitter=False))
    with suppress(TimeoutError):
        await asyncio.wait_for(ctx.invoke("Child:$LATEST", False, on_cancel="cancel"), 60)
    await ctx.wait(DAY)
    return await do(ctx, "after others", 1)


@story
async def growth(ctx):
    async def some(ctx, token):
        for number in range(12):
            await do(ctx, f"step {number}", number)

    rounds = 0
    while not ctx.should_continue_as_new:
        await ctx.run_in_child_context(some)
        rounds += 1
    await ctx.wait(DAY)
    return rounds


@story
async def patches(ctx):
    answers = [ctx.patched("before"), None if recording else ctx.patched("added later")]
    await do(ctx, "between", 1)
    await ctx.wait(DAY)
    return [*answers, ctx.patched("before"), ctx.patched("after")]


@story
async def held_by_a_bad_deploy(ctx):
    if not (recording and ctx.is_replaying):
        await do(ctx, "first", 1)
    await ctx.wait(60)
    return await do(ctx, "after the rollback", 2)
