"""Fixtures for the OpenAI Agents tests. The library takes seconds to import, so only they import it."""

import asyncio
import gc
import warnings
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner
from tests.libraries.model import serving

from .loopback import clients_reach
from .openai_model import ScriptedModel

each_api = pytest.mark.parametrize("api", ["chat", "responses"])


class Kit:
    """Stands for the `agents` module too. No client that it makes is ever closed."""

    def __init__(self, server):
        import agents

        from durable_execution.integrations import openai_agents

        self._agents, self.server, self.effects = agents, server, Counter()
        self.durable, self.current_step = openai_agents.durable, openai_agents.current_step

    def __getattr__(self, name):
        return getattr(self._agents, name)

    def model(self, api="responses"):
        from openai import AsyncOpenAI

        kind = self.OpenAIResponsesModel if api == "responses" else self.OpenAIChatCompletionsModel
        return kind("m", AsyncOpenAI(base_url=self.server.url, api_key="none"))

    def tool(self, name, **options):
        async def shout(input: str) -> str:
            self.effects[input] += 1
            return input.upper()

        return self.function_tool(shout, name_override=name, **options)

    def runner(self, agent, question, *, handler=None, **options):
        """Its workflow runs the agent, and is then replayed. `handler` has options for the decorator."""

        @durable_execution(**(handler or {}))
        async def workflow(event, ctx):
            result = await self.Runner.run(agent, question, **options)
            await ctx.wait(60)
            return result.final_output

        return LocalRunner(workflow, strict=True)

    def repeated(self):
        return [what for what, times in (self.server.asked + self.effects).items() if times > 1]


def mcp_server(kit, **options):
    """The library's own client, connected in memory to a real MCP server."""
    from agents.mcp import MCPServerStdio
    from mcp.server.mcpserver import MCPServer
    from mcp.shared.memory import create_client_server_memory_streams

    shop = MCPServer("shop", log_level="ERROR")

    @shop.tool()
    async def stock(input: str) -> str:
        kit.effects[input] += 1
        return f"3 {input}s"

    class InMemory(MCPServerStdio):
        connections = 0

        @asynccontextmanager
        async def create_streams(self):
            self.connections += 1
            inner = shop._lowlevel_server
            async with create_client_server_memory_streams() as (ours, theirs):
                serving = asyncio.create_task(inner.run(*theirs, inner.create_initialization_options()))
                try:
                    yield ours
                finally:
                    serving.cancel()
                    await asyncio.wait([serving])

    return InMemory({"command": "unused"}, **options)


def steps(execution):
    started = [event for event in execution.history if event["EventType"] == "StepStarted"]
    return list({event["Id"]: event["Name"] for event in started if "Name" in event}.values())


@pytest.fixture(scope="module", name="scripted_server")
def server_fixture():
    agents = pytest.importorskip("agents")
    agents.set_trace_processors([])  # nothing is exported
    gc.freeze()
    with serving(ScriptedModel()) as server:
        yield server
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        gc.collect()  # what the last test's event loop held


@pytest.fixture(name="kit")
def kit_fixture(scripted_server, monkeypatch, tmp_path):
    scripted_server.reset()
    with clients_reach(scripted_server, monkeypatch, tmp_path):
        yield Kit(scripted_server)
