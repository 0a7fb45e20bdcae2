"""The function that is measured. Each invocation adds a line to the file that METER names."""

import os
import time
from typing import Any

from durable_execution import Continuation, DurableContext, durable_execution
from durable_execution.integrations.dynamodb import Directory

_received = 0


@durable_execution(directory=Directory(os.environ["TABLE"]) if "TABLE" in os.environ else None)
async def count(received: int, ctx: DurableContext) -> Continuation:
    """A message's body says whether it wants a reply."""
    global _received
    inbox = ctx.inbox(bool)
    _received = received
    while not ctx.should_continue_as_new:
        message = await inbox.receive()
        _received = received = received + 1
        if message.body:
            message.reply(received)
    return ctx.continue_as_new(received)


def handler(event: Any, context: Any) -> Any:
    began = time.process_time()
    reply = count(event, context)
    with open(os.environ["METER"], "a") as meter:
        meter.write(f"{reply['Status']} {_received} {time.process_time() - began}\n")
    return reply
