"""What surrounds an OpenAI agent's run: MCP, guardrails, sessions and tracing, and what is refused."""

from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, PrivateAttr

from durable_execution import Retry, SerializationError, durable_execution
from durable_execution.testing import LocalRunner

from .openai_kit import kit_fixture, mcp_server, server_fixture, steps  # noqa: F401


@pytest.mark.parametrize(("cached", "listings"), [(False, 2), (True, 1)])
async def test_mcp_listings_and_calls_are_steps_that_connect_by_themselves(kit, cached, listings):
    server = mcp_server(kit, cache_tools_list=cached)
    execution = await kit.runner(kit.durable(kit.Agent("a", mcp_servers=[server])), "stock:mug stock:hat").run()

    assert (execution.result, kit.repeated()) == ("re: 3 mugs 3 hats", [])
    assert Counter(steps(execution)) == {"a.list_tools": listings, "a.model": 2, "stock": 2}
    assert (server.connections, server.session) == (listings + 1, None)  # the calls share one, and a replay needs none


async def test_an_mcp_tool_may_need_approval(kit):
    server = mcp_server(kit)
    config = {"tool_needs_approval": lambda context, asked, tool: asked is server}
    runner = kit.runner(kit.durable(kit.Agent("a", mcp_servers=[server], mcp_config=config)), "stock:mug")
    runner.mock_callback("stock.approval", True, after=86_400)
    execution = await runner.run()

    assert (execution.result, execution.elapsed.days, kit.repeated()) == ("re: 3 mugs", 1, [])


async def test_an_mcp_server_that_cannot_be_reached_is_tried_again(kit):
    server = mcp_server(kit)
    working, failures = server.create_streams, [OSError("down")]

    def create_streams():
        if failures:
            raise failures.pop()
        return working()

    server.create_streams = create_streams
    execution = await kit.runner(kit.durable(kit.Agent("a", mcp_servers=[server])), "hello").run()

    assert (execution.result, execution.operation("a.list_tools").attempts) == ("re: hello", 2)


async def test_guardrails_of_every_kind_are_steps(kit):
    def passes(name):
        kit.effects[name] += 1
        return kit.GuardrailFunctionOutput(None, False)

    @kit.input_guardrail
    async def on_topic(context, agent, text):
        await kit.Runner.run(kit.Agent("judge", model=kit.model()), "judge this")
        return passes("input")

    @kit.tool_input_guardrail
    def no_secrets(data):
        kit.effects[data.context.tool_arguments] += 1
        return kit.ToolGuardrailFunctionOutput.reject_content("blocked")

    polite = kit.OutputGuardrail(lambda *_: passes("output"), name="polite")
    agent = kit.Agent("a", tools=[kit.tool("look", tool_input_guardrails=[no_secrets])], input_guardrails=[on_topic])
    config = kit.RunConfig(output_guardrails=[polite])
    execution = await kit.runner(kit.durable(agent), "look:x", run_config=config).run()

    assert (execution.result, kit.repeated()) == ("re: blocked", [])
    assert set(steps(execution)) == {"a.model", "on_topic.guardrail", "no_secrets.guardrail", "polite.guardrail"}


async def test_a_tripwire_trips_alike_on_replay(kit):
    wire = kit.InputGuardrail(lambda *_: kit.GuardrailFunctionOutput({"why": "rude"}, True), name="wire")

    @durable_execution
    async def handler(event, ctx):
        try:
            await kit.Runner.run(kit.durable(kit.Agent("a", input_guardrails=[wire])), "hello")
        except kit.InputGuardrailTripwireTriggered as tripped:
            await ctx.wait(60)
            return tripped.guardrail_result.output.output_info

    assert (await LocalRunner(handler, strict=True).run()).result == {"why": "rude"}


async def test_a_session_is_read_and_written_once(kit, tmp_path):
    session = kit.SQLiteSession("chat", tmp_path / "chat.db")
    agent = kit.durable(kit.Agent("a", tools=[kit.tool("pay", needs_approval=True)]))

    @durable_execution
    async def handler(event, ctx):
        for text in ("pay:x", "thanks"):
            await kit.Runner.run(agent, text, session=session)
            await ctx.wait(60)

    runner = LocalRunner(handler, strict=True)
    runner.mock_callback("pay.approval", True, after=3600)
    execution = await runner.run()
    kinds = [item.get("role") or item["type"] for item in await session.get_items()]
    session.close()

    assert (execution.error, kit.repeated()) == (None, [])
    assert kinds == ["user", "function_call", "function_call_output", "assistant", "user", "assistant"]
    assert len(kit.server.requests[-1]["input"]) == 5


async def test_a_conversation_that_the_server_keeps_goes_on_after_an_approval(kit):
    agent = kit.durable(kit.Agent("a", tools=[kit.tool("pay", needs_approval=True)]))
    runner = kit.runner(agent, "pay:x", previous_response_id="earlier")
    runner.mock_callback("pay.approval", True, after=3600)
    scripted = kit.server.reply_to
    kit.server.reply_to = lambda request: scripted(request) if len(kit.server.requests) == 1 else "done"
    try:
        assert (await runner.run()).result == "done"
    finally:
        del kit.server.reply_to

    sent = [(each["previous_response_id"], len(each["input"])) for each in kit.server.requests]
    assert sent == [("earlier", 1), ("resp", 1)]


@pytest.mark.parametrize("disabled", [False, True])
async def test_each_call_is_traced_once(kit, disabled):
    spans, groups = [], set()

    class Recorder(kit.TracingProcessor):
        on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None

        def on_trace_start(self, trace):
            groups.add(trace.group_id)

        def on_span_end(self, span):
            spans.append(span.span_data.type)

    clerk = kit.Agent("clerk", tools=[kit.tool("look")])
    agent = kit.durable(kit.Agent("a", tools=[clerk.as_tool("ask", "")]))
    kit.set_trace_processors([Recorder()])
    try:
        await kit.runner(agent, "ask:look:x", run_config={"group_id": "g", "tracing_disabled": disabled}).run()
    finally:
        kit.set_trace_processors([])

    assert (Counter(spans), groups) == (({}, set()) if disabled else ({"response": 4, "function": 1}, {"g"}))


class ListSession:
    session_id = "list"

    def __init__(self):
        self.items = []

    async def get_items(self, limit=None):
        return list(self.items)

    async def add_items(self, items):
        self.items += items


def attempts_that_are_refused(kit):
    from agents.sandbox import SandboxAgent

    def run(question="hello", options=None, tools=(), durable=None, **fields):
        agent = kit.durable(kit.Agent("a", tools=list(tools), **fields), **(durable or {}))
        return kit.Runner.run(agent, question, **(options or {}))

    @kit.function_tool
    def keep(context: kit.RunContextWrapper) -> None:
        context.context["kept"] = True

    streaming = kit.Agent("b").as_tool("ask", "", on_stream=lambda event: None)
    shell = kit.Agent("b", tools=[kit.ShellTool(executor=lambda request: "")])
    connected = mcp_server(kit)
    connected.session = object()
    return {
        r"Run durable\(agent\)": lambda: kit.Runner.run(kit.Agent("a"), "hello"),
        "on_event=handler": lambda: kit.Runner.run_streamed(kit.durable(kit.Agent("a")), "hello"),
        r"as_tool\(on_stream=\)": lambda: run("ask:x", tools=[streaming]),
        "ShellTool cannot be durable": lambda: run(handoffs=[shell]),
        "state of this machine": lambda: run("ask:x", tools=[shell.as_tool("ask", "")]),
        "SandboxAgent 'box'": lambda: run(handoffs=[SandboxAgent("box")]),
        "connected already": lambda: run(mcp_servers=[connected]),
        "ListSession keeps its items in memory": lambda: run(options={"session": ListSession()}),
        "no conversation_id": lambda: run(options={"session": kit.OpenAIConversationsSession()}),
        "ModelSettings.retry": lambda: run(model_settings=kit.ModelSettings(retry={"max_retries": 2})),
        "'keep' changed the run's context": lambda: run(
            "keep:", {"context": {}}, [keep], {"options_by_tool": {"keep": {"retry": Retry()}}}
        ),
        "only an `async def`": lambda: run("keep:", None, [keep], {"workflow_tools": ["keep"]}),
        r"names \['kep'\]": lambda: run(tools=[keep], durable={"workflow_tools": ["kep"]}),
        "The timeout in": lambda: run("keep:", None, [keep], {"options_by_tool": {"keep": {"timeout": "soon"}}}),
        "retry=": lambda: run(tools=[keep], durable={"options_by_tool": {"keep": {"retry": 3}}}),
        "both steps": lambda: run(durable={"options_by_tool": {"keep": {}}, "workflow_tools": ["keep"]}),
        "has 'retries'": lambda: run(durable={"model_options": {"retries": 3}}),
        "not started by the adapter's runner": lambda: kit.run.AgentRunner().run(kit.durable(kit.Agent("a")), "hello"),
    }


async def test_what_cannot_be_durable_is_refused_and_the_model_is_not_told(kit):
    @durable_execution
    async def handler(message, ctx):
        with pytest.raises(Exception, match=message):
            await attempts[message]()

    attempts = attempts_that_are_refused(kit)

    for message in attempts:
        assert (message, (await LocalRunner(handler).run(message)).error) == (message, None)
    assert {results for _, results in kit.server.asked} == {0}


async def test_a_sqlite_session_in_memory_is_refused(kit):
    session = kit.SQLiteSession("chat")
    execution = await kit.runner(kit.durable(kit.Agent("a")), "hello", session=session).run()
    session.close()

    assert "empty again in the next invocation" in execution.error.message


async def test_a_runner_of_the_users_still_runs(kit):
    inner, runs = kit.run.get_default_agent_runner(), []

    class Counting(kit.run.AgentRunner):
        async def run(self, agent, *args, **kwargs):
            runs.append(agent.name)
            return await inner.run(agent, *args, **kwargs)

    kit.run.set_default_agent_runner(Counting())
    try:
        execution = await kit.runner(kit.durable(kit.Agent("a")), "hello").run()
    finally:
        kit.run.set_default_agent_runner(inner)

    assert (execution.result, steps(execution), runs) == ("re: hello", ["a.model"], ["a", "a"])


class Profile(BaseModel):
    name: str | None = None
    _notes: list[str] = PrivateAttr(default_factory=list)


@dataclass(frozen=True, slots=True)
class Frozen:
    parts: tuple[set[str], Profile]


class Plain:
    def __init__(self):
        self.count, self.client, self.data = 0, None, SimpleNamespace(inner=Frozen((set(), Profile())))


@pytest.mark.parametrize(
    ("change", "noticed"),
    [
        (lambda it: setattr(it, "count", 1), True),
        (lambda it: setattr(it, "new", []), True),
        (lambda it: it.data.inner.parts[0].add("x"), True),
        (lambda it: setattr(it.data.inner.parts[1], "name", "Ada"), True),
        (lambda it: it.data.inner.parts[1]._notes.append("x"), True),
        (lambda it: setattr(it, "count", 0), False),
        (lambda it: setattr(it, "client", object()), False),
    ],
)
def test_a_change_to_the_context_is_noticed_at_any_depth(change, noticed):
    agents = pytest.importorskip("agents")
    from durable_execution.integrations.openai_agents.run_context import read_only

    original, refused = Plain(), False
    try:
        with read_only(agents.RunContextWrapper(original), "tool", "") as own:
            change(own.context)
    except SerializationError:
        refused = True

    assert (refused, vars(original)) == (noticed, vars(Plain()))
