"""The adapter's names, keys and payloads are a stored format. The history here is frozen: never record it again.

It stops at an approval, after every kind of record that the adapter writes.
"""

import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from durable_execution import current_context, durable_execution
from durable_execution.testing import replay
from tests.compatibility.goldens import read
from tests.compatibility.loading import load

from .openai_kit import kit_fixture, mcp_server, server_fixture, steps  # noqa: F401

HISTORY = Path(__file__).with_name("openai_agents_golden.json")
QUESTION = "look:a stock:mug ask:hello nap: | transfer_to_billing: | pay:b"


def workflows(kit):
    class Session:
        session_id = "golden"

        async def get_items(self, limit=None):
            kit.effects["read"] += 1
            return [{"role": "user", "content": "earlier"}]

        async def add_items(self, items):
            pass

    @kit.function_tool
    async def nap() -> str:
        await current_context().wait(60, name="nap")
        return "rested"

    def check(*_):
        kit.effects["check"] += 1
        return kit.GuardrailFunctionOutput("fine", False)

    allow = kit.ToolInputGuardrail(lambda data: kit.ToolGuardrailFunctionOutput.allow(), name="allow")

    @durable_execution
    async def support(event, ctx):
        clerk = kit.Agent("clerk", model=kit.model("chat"))
        agent = kit.Agent(
            "triage",
            tools=[kit.tool("look", tool_input_guardrails=[allow]), clerk.as_tool("ask", ""), nap],
            mcp_servers=[mcp_server(kit, cache_tools_list=True, custom_data_extractor=lambda _: {"shelf": 4})],
            input_guardrails=[kit.InputGuardrail(check, name="check", run_in_parallel=False)],
            handoffs=[kit.Agent("billing", tools=[kit.tool("pay", needs_approval=True)])],
        )
        result = await kit.Runner.run(kit.durable(agent, workflow_tools=["nap"]), QUESTION, session=Session())
        custom = [data for item in result.new_items if (data := getattr(item, "custom_data", None))]
        return result.final_output, result.context_wrapper.usage.total_tokens, custom

    return SimpleNamespace(FUNCTIONS={"support": support})


async def test_the_frozen_history_is_replayed_with_no_call(kit):
    assert await replay(workflows(kit).FUNCTIONS["support"], HISTORY, deep=True)
    assert (kit.server.requests, kit.effects) == ([], {})


async def test_the_frozen_history_is_resumed_with_only_the_calls_that_it_lacks(kit):
    async with load(workflows(kit), "support", read(HISTORY)["Events"]) as stage:
        await (await stage.execution.callback("pay.approval")).succeed(True)
        await stage.execution.wait()

        handed_off = json.dumps({"assistant": "billing"})
        assert stage.execution.result == [f"re: A 3 mugs re: hello rested {handed_off} B", 25, [{"shelf": 4}]]
        new_reads = steps(stage.execution).count("session.get_items") - 1
    assert (kit.server.asked, kit.effects) == ({(QUESTION, 6): 1}, Counter(b=1, read=new_reads))
