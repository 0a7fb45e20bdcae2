"""A support chat on pydantic-ai. It takes messages, publishes its state, and goes on for as long as it is used."""

import asyncio
import re
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RunContext,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.models.function import AgentInfo, FunctionModel

from durable_execution import Continuation, DurableContext, durable_execution
from durable_execution.integrations.pydantic_ai import Durability

IDLE = timedelta(days=30)
"""A chat that hears nothing for this long ends."""
REMEMBERED_TURNS = 10
LONGEST_TEXT = 2000
"""With `REMEMBERED_TURNS`, it keeps the state within what a successor's input may be."""


@dataclass(frozen=True)
class Chat:
    """The input, the published state and the result. It is all that a successor knows."""

    recent: tuple[tuple[str, str], ...] = ()
    """Questions and replies. pydantic-ai's messages have timestamps, which differ on each replay."""
    turns: int = 0
    state: Literal["listening", "answering", "ended"] = "listening"
    turns_per_execution: int | None = None
    """Hands over sooner than history calls for, so that a short chat can show it."""

    def __post_init__(self) -> None:
        if self.turns_per_execution is not None and self.turns_per_execution < 1:
            raise ValueError(f"turns_per_execution is {self.turns_per_execution}. Give 1 or more, or leave it out.")

    def messages(self) -> list[ModelMessage]:
        return [
            message
            for question, reply in self.recent
            for message in (ModelRequest([UserPromptPart(question)]), ModelResponse([TextPart(reply)]))
        ]


@dataclass
class Say:
    text: str


@dataclass
class Leave:
    reason: str


async def scripted_model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Stands in for a model, so that no key is needed. It acts on the orders that were named last."""
    if results := [str(part.content) for part in messages[-1].parts if isinstance(part, ToolReturnPart)]:
        return ModelResponse([TextPart(" ".join(results))])
    said = [str(part.content) for message in messages for part in message.parts if isinstance(part, UserPromptPart)]
    orders = next((found for text in reversed(said) if (found := re.findall(r"[A-Z]-\d+", text))), None)
    if orders is None:
        return ModelResponse([TextPart("Which order is it about?")])
    tool = "refund" if "refund" in said[-1].lower() else "track"
    return ModelResponse([ToolCallPart(tool, {"order": order}, f"{tool}-{order}") for order in dict.fromkeys(orders)])


async def ask_a_manager(run: RunContext[None], requests: DeferredToolRequests, callback_id: str) -> None:
    """A step. A real one would send the manager a link with the callback's id."""


agent = Agent(
    FunctionModel(scripted_model),
    name="support",
    deps_type=type(None),
    capabilities=[HandleDeferredToolCalls(ask_a_manager, name="approval", timeout=timedelta(days=7)), Durability()],
)


@agent.tool_plain
async def track(order: str) -> str:
    return f"{order} has shipped."


@agent.tool_plain(requires_approval=True)
async def refund(order: str) -> str:
    return f"{order} is refunded."


@durable_execution(cancellable=True)
async def chat(state: Chat, ctx: DurableContext) -> Chat | Continuation:
    """Each `Say` gets the agent's answer as its reply."""
    inbox = ctx.inbox(Say | Leave)
    last_turn = state.turns_per_execution and state.turns + state.turns_per_execution
    while not ctx.should_continue_as_new and state.turns != last_turn:
        ctx.publish(state)
        try:
            async with asyncio.timeout(IDLE.total_seconds()):
                message = await inbox.receive()
        except TimeoutError:
            break
        if isinstance(message.body, Leave):
            break
        ctx.publish(replace(state, state="answering"))
        question = message.body.text[:LONGEST_TEXT]
        reply = (await agent.run(question, message_history=state.messages())).output
        message.reply(reply)
        recent = (*state.recent, (question, reply[:LONGEST_TEXT]))[-REMEMBERED_TURNS:]
        state = replace(state, recent=recent, turns=state.turns + 1)
    else:
        ctx.publish(state)
        return ctx.continue_as_new(state)
    ctx.publish(state := replace(state, state="ended"))
    return state
