"""What the tests take from pydantic-ai, and small agents made of it."""

# ruff: noqa: F401
import json

from pydantic_ai import (
    Agent,
    CustomEvent,
    DeferredToolRequests,
    FunctionToolset,
    ModelHTTPError,
    ModelResponse,
    ModelRetry,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolReturnPart,
    UserError,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, SetToolMetadata
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset

from durable_execution import durable_execution
from durable_execution.integrations.pydantic_ai import Durability
from durable_execution.testing import LocalRunner

from .script import answer


def scripted(asked):
    """The loopback model's script with no HTTP. It appends the prompt and the tools' results to `asked`."""

    def say(messages):
        parts = [part for message in messages for part in message.parts]
        last = max(index for index, part in enumerate(parts) if isinstance(part, UserPromptPart))
        results = [str(part.content) for part in parts[last:] if isinstance(part, ToolReturnPart)]
        asked.append((parts[last].content, *results))
        return answer(parts[last].content, results)

    async def respond(messages, info):
        if isinstance(said := say(messages), str):
            return ModelResponse([TextPart(said)])
        return ModelResponse([ToolCallPart(tool, args, id) for id, tool, args in said])

    async def stream(messages, info):
        if isinstance(said := say(messages), str):
            yield said
        else:
            yield {n: DeltaToolCall(tool, json.dumps(args), tool_call_id=id) for n, (id, tool, args) in enumerate(said)}

    return FunctionModel(respond, stream_function=stream)


def over_http(server):
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(base_url=server.url, api_key="none")
    return OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))


def agent(model, *tools, capabilities=(), toolsets=(), **options):
    capabilities = [*capabilities, Durability(**options)]
    return Agent(model, name="a", tools=tools, toolsets=toolsets, capabilities=capabilities)


def runner(agent, **options):
    """Its workflow waits after the run, so that all of the run is replayed."""

    async def workflow(prompt, ctx):
        result = await agent.run(prompt)
        await ctx.wait(60)
        return result.output

    return LocalRunner(durable_execution(workflow, **options), strict=True)


def steps(execution):
    return [each.name for each in execution.operations if each.subtype == "Step"]


def token_handler(on_token):
    async def handler(ctx, events):
        async for event in events:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                on_token(event.part.content, event.origin)
            elif isinstance(event, PartDeltaEvent) and hasattr(event.delta, "content_delta"):
                on_token(event.delta.content_delta, event.origin)

    return handler


class Forgiving(AbstractCapability):
    """Makes a result of every error, as an application might."""

    async def on_tool_execute_error(self, ctx, *, error, **_):
        return f"failed: {error!r}"

    async def on_model_request_error(self, ctx, **_):
        return ModelResponse([TextPart("Sorry")])
