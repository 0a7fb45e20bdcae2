"""An agent's tool loop: ask a model, run the tools that it wants side by side, and ask again."""

import asyncio
from typing import Literal

from pydantic import BaseModel

from durable_execution import CancellationToken, Completion, DurableContext, Retry, StepContext, durable_execution

MAX_TURNS = 10
RETRY = Retry(attempts=3, delay=30, jitter=False, on=ConnectionError)


class ToolCall(BaseModel):
    tool: str
    argument: str


class Message(BaseModel):
    role: Literal["user", "model", "tool"]
    text: str = ""
    calls: list[ToolCall] = []


@durable_execution(cancellable=True)
async def handler(question: str, ctx: DurableContext) -> str:
    return await ctx.run_in_child_context(converse, question)


async def converse(ctx: DurableContext, token: CancellationToken, question: str) -> str:
    messages = [Message(role="user", text=question)]
    for _ in range(MAX_TURNS):
        reply = await ctx.step(ask_model, messages, retry=RETRY)
        if not reply.calls:
            return reply.text
        # Completion() keeps a tool's failure for the model to read. A cancel is no failure: it raises from here.
        batch = await ctx.map(reply.calls, use_tool, max_concurrency=4, completion=Completion())
        texts = [item.result if item.error is None else f"error: {item.error}" for item in batch.items]
        messages = [*messages, reply, *(Message(role="tool", text=text or "") for text in texts)]
    raise RuntimeError(f"The model gave no answer in {MAX_TURNS} turns.")


async def use_tool(ctx: DurableContext, token: CancellationToken, call: ToolCall) -> str:
    return await ctx.step(call_tool, call, name=call.tool, retry=RETRY)


async def ask_model(step: StepContext, token: CancellationToken, messages: list[Message]) -> Message:
    return await model(messages)


async def call_tool(step: StepContext, token: CancellationToken, call: ToolCall) -> str:
    return await TOOLS[call.tool](call.argument)


# Scripted stand-ins for a model and its tools.


async def model(messages: list[Message]) -> Message:
    await asyncio.sleep(5)
    if results := [message.text for message in messages if message.role == "tool"]:
        return Message(role="model", text="; ".join(results))
    return Message(role="model", calls=[ToolCall(tool=tool, argument=messages[0].text) for tool in TOOLS])


async def weather(city: str) -> str:
    await asyncio.sleep(2)
    return f"sunny in {city}"


async def flights(city: str) -> str:
    await asyncio.sleep(20)
    return f"3 flights to {city}"


TOOLS = {"weather": weather, "flights": flights}
