"""Strands and LangGraph behind one face. Importing this loads neither."""

import gc
import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner

PAGE = Path(__file__).parents[2] / "docs" / "agents.md"


@cache
def example(handler):
    """The manual's example that defines this handler, as a module."""
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```$", PAGE.read_text(encoding="utf-8"))
    [source] = [block for block in blocks if f"async def {handler}(" in block]
    sys.modules[f"manual_{handler}"] = module = ModuleType(f"manual_{handler}")
    exec(compile(source, str(PAGE), "exec"), vars(module))
    import openai.resources.chat  # noqa: F401

    gc.freeze()  # or each collection would search all that the libraries have just loaded
    return module


def steps(execution):
    return [(each.name, each.status) for each in execution.operations if each.type == "STEP" and each.name]


def step_names(execution):
    return [name for name, _ in steps(execution)]


class Framework:
    def __init__(self):
        self.shown = example(self.handler_name)
        self.handler = getattr(self.shown, self.handler_name)

    def runner(self, tools=(), serializer=None, **options):
        """Its handler asks each question of its input, and then waits, so that all is replayed."""

        @durable_execution(cancellable=True, poll_interval=0.05, serializer=serializer)
        async def handler(questions, ctx):
            ask = self.chat(tools, **options)
            replies = [await ask(question) for question in questions]
            await ctx.wait(60)
            return [reply[:300] for reply in replies]

        return LocalRunner(handler, strict=True)


class Strands(Framework):
    handler_name, model_step, approval, function_attribute = "support", "model", "approval", "_tool_func"

    def agent(self, tools=(), settings=None, llm=None, **options):
        from strands import Agent, tool
        from strands.types.tools import AgentTool

        return Agent(
            llm or self.shown.OpenAIModel(model_id="m"),
            tools=[each if isinstance(each, AgentTool) else tool(context=True)(each) for each in tools],
            **{"callback_handler": None, "plugins": [self.shown.Durability(**options)], **(settings or {})},
        )

    def lasting_model(self):
        from openai import AsyncOpenAI

        return self.shown.OpenAIModel(model_id="m", client=AsyncOpenAI())

    def chat(self, tools=(), **options):
        agent = self.agent(tools, **options)

        async def ask(question):
            return str(await agent.invoke_async(question)).strip()

        return ask


class LangGraph(Framework):
    handler_name, model_step, approval, function_attribute = "helpdesk", "chat.model", "refund.interrupt", "coroutine"

    def graph(
        self, tools=(), llm=None, model_options=None, tool_options=None, workflow_tools=(), handle_tool_errors=True
    ):
        """Its ToolNode shows the model every error that it can catch, as Strands does."""
        shown = self.shown
        tools = [each if hasattr(each, "ainvoke") else shown.tool(each, description="A tool") for each in tools]
        node = shown.DurableToolNode(
            tools, workflow_tools=workflow_tools, tool_options=tool_options, handle_tool_errors=handle_tool_errors
        )

        async def chat(state):
            model = shown.durable_model(llm or shown.ChatOpenAI(model="m"), model_options=model_options)
            return {"messages": [await model.bind_tools(tools).ainvoke(state["messages"])]}

        builder = shown.StateGraph(shown.MessagesState).add_node(chat).add_node(node).add_edge(shown.START, "chat")
        return builder.add_conditional_edges("chat", shown.route).add_edge("tools", "chat").compile()

    def lasting_model(self):
        return self.shown.ChatOpenAI(model="m")

    def chat(self, tools=(), on_token=None, on_interrupt=None, interrupt_timeout=None, **options):
        thread = self.shown.DurableGraph(
            self.graph(tools, **options),
            on_token=on_token,
            on_interrupt=on_interrupt,
            interrupt_timeout=interrupt_timeout,
        )

        async def ask(question):
            return (await thread.ainvoke({"messages": [question]}))["messages"][-1].content

        return ask


async def run_twice(workflow, **answers):
    """Runs `workflow(ctx)`, and gives the execution and the value, which a replay must arrive at too."""
    values = []

    @durable_execution
    async def handler(event, ctx):
        values.append(await workflow(ctx))
        await ctx.wait(60)

    runner = LocalRunner(handler, strict=True)
    for name, answer in answers.items():
        runner.mock_callback(name, answer, after=3600)
    execution = await runner.run()
    if execution.status != "SUCCEEDED":
        return execution, execution.error
    assert values == [values[0]] * 2
    return execution, values[0]


def order_server():
    """An MCP server, and the list of its calls."""
    from mcp.server import MCPServer

    server, calls = MCPServer("orders", log_level="ERROR"), []

    @server.tool()
    async def track(order: str) -> str:
        calls.append(order)
        return f"{order} is here"

    return server, calls
