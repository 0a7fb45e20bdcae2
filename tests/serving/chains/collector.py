"""The workflow that the message drill and the tests of chains serve."""

import os
from dataclasses import dataclass, field

from durable_execution import Continuation, DurableContext, durable_execution
from durable_execution.integrations.dynamodb import Directory


@dataclass
class Collection:
    per_execution: int
    received: list[str] = field(default_factory=list)


@durable_execution(directory=Directory(os.environ.get("TABLE", "directory")))
async def collect(state: Collection, ctx: DurableContext) -> list[str] | Continuation:
    """Keeps every body, until None. To one that ends in "?" it replies with its place among them."""
    inbox = ctx.inbox(str | None)
    for _ in range(state.per_execution):
        message = await inbox.receive()
        if message.body is None:
            return state.received
        if message.body.endswith("?"):
            message.reply(len(state.received))
        state.received.append(message.body)
    return ctx.continue_as_new(state)
