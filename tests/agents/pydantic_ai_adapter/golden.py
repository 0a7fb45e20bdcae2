"""The workflow of golden.json, which was written with pydantic-ai 2.84. Neither file may change."""

from datetime import timedelta

from fastmcp import FastMCP
from pydantic_ai import Agent, ModelRetry, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, durable_operation
from pydantic_ai.mcp import MCPToolset

from durable_execution import Retry, current_context, durable_execution
from durable_execution.integrations.pydantic_ai import Durability

from .kit import scripted

ran = []
"""One entry for each body."""
server = FastMCP("words", instructions="Flip words.")


@server.tool
async def flip(word: str) -> str:
    ran.append("flip")
    return word[::-1]


async def consult(ctx: RunContext, word: str) -> str:
    ran.append("consult")
    return (await Agent(scripted([])).run(word, usage=ctx.usage)).output


async def nap(word: str) -> str:
    await current_context().wait(timedelta(days=1))
    return word


async def refund(word: str) -> str:
    ran.append("refund")
    return f"refunded {word}"


async def fail(word: str) -> str:
    ran.append("fail")
    raise LookupError(word)


async def check(ctx: RunContext, word: str) -> None:
    if not word:
        raise ModelRetry("empty")


async def ask(ctx, requests, callback_id):
    ran.append("ask")


async def listen(ctx, events):
    async for _ in events:
        pass


class Audit(AbstractCapability):
    id = "audit"

    @durable_operation("note")
    async def note(self, text: str) -> str:
        ran.append("note")
        return text

    async def on_tool_execute_error(self, ctx, *, error, **_):
        return await self.note(repr(error))


plain = Agent(
    scripted(ran),
    name="plain",
    tools=[Tool(consult, args_validator=check), Tool(nap, durable=False), fail],
    toolsets=[MCPToolset(server, id="words", include_instructions=True)],
    capabilities=[Audit(), Durability(tool_options={"retry": Retry.NEVER})],
)
streamed = Agent(
    scripted(ran),
    name="streamed",
    tools=[Tool(refund, requires_approval=True)],
    capabilities=[HandleDeferredToolCalls(ask, name="approval"), Durability(event_stream_handler=listen)],
)


@durable_execution
async def handler(event, ctx):
    first = await plain.run("consult:a flip:bc nap:d fail:e")
    second = await streamed.run("refund:f")
    return [first.output, first.usage.requests, second.output]


FUNCTIONS = {"agent": handler}
