"""A user's workflow with all that the page of `serve` can act on."""

import asyncio

from durable_execution import CallbackRejectedError, durable_execution


@durable_execution(cancellable=True)
async def handler(total: int, ctx):
    """Adds up its messages, and hands over when it gets 0. Meanwhile it asks for approvals, one after another."""
    inbox = ctx.inbox(int)

    async def ask():
        for name in ("manager", "director"):
            try:
                answer = await ctx.wait_for_callback(lambda *_: None, name=name)
            except CallbackRejectedError as error:
                answer = f"rejected: {error}"
            ctx.publish(answer)

    asking = asyncio.create_task(ask())
    while (message := await inbox.receive()).body:
        total += message.body
        message.reply({"total": total})
    asking.cancel()
    return ctx.continue_as_new(total)
