"""What is particular to the LangGraph adapter. test_strands_and_langgraph.py has the rest."""

import asyncio
import contextlib

import pytest
from pydantic import BaseModel

from durable_execution import Retry, current_context, durable_execution
from durable_execution.testing import LocalRunner, OpenCallback

from .scripted_model import model_fixture  # noqa: F401
from .two_frameworks import LangGraph, order_server, run_twice, step_names


@pytest.fixture
def langgraph(model):
    return LangGraph()


@pytest.fixture
def shown(langgraph):
    return langgraph.shown


def side_by_side(shown, *nodes, **options):
    builder = shown.StateGraph(shown.MessagesState)
    for index, node in enumerate(nodes):
        builder.add_node(f"n{index}", node, **options).add_edge(shown.START, f"n{index}")
    return builder


def asking(shown, graph, question="hello", **options):
    async def workflow(ctx):
        state = await shown.DurableGraph(graph, **options).ainvoke({"messages": [question]})
        return [message.content for message in state["messages"][1:]]

    return workflow


def as_handler(workflow):
    async def handler(event, ctx):
        return await workflow(ctx)

    return handler


def chat_model(shown):
    return shown.durable_model(shown.ChatOpenAI(model="m", max_retries=0))


@pytest.mark.parametrize("nested", [False, True], ids=["graph", "subgraph"])
async def test_nodes_that_are_resumed_repeat_no_call(shown, model, nested):
    def node(word):
        async def draft(state):
            text = (await chat_model(shown).ainvoke(word)).content
            call = {"name": "look_up", "args": {"order": word}, "id": "1", "type": "tool_call"}
            found = (await shown.DurableToolNode([shown.look_up]).ainvoke([call]))["messages"][0].content
            return {"messages": [f"{text}, {found}, {shown.interrupt(word)}, {shown.interrupt(word * 2)}"]}

        return draft

    graph = side_by_side(shown, node("a"), node("b")).compile()
    asked = {}
    workflow = asking(
        shown,
        side_by_side(shown, graph).compile() if nested else graph,
        on_interrupt=lambda callback_id, step, token, word: asked.update({word: callback_id}),
    )
    execution = await LocalRunner(durable_execution(as_handler(workflow)), strict=True).start()
    for word in ("b", "a", "aa", "bb"):
        await execution.callback("interrupt")
        await OpenCallback(execution, asked[word]).succeed(word.upper())

    assert (await execution.wait()).result == ["re: a, a is lost, A, AA", "re: b, b is lost, B, BB"]
    assert (sorted(step_names(execution)), len(model.requests)) == (["look_up", "look_up", "n0.model", "n1.model"], 2)


@pytest.mark.parametrize("asks", ["itself", "in a subgraph"])
async def test_a_nodes_own_step_before_an_interrupt_is_refused(shown, asks):
    charges = []

    async def charge(state):
        await current_context().step(lambda step, token: charges.append(1))

    async def confirm(state):
        return {"messages": [shown.interrupt("sure?")]}

    async def hasty(state):
        await asyncio.create_task(charge(state))
        return await (confirm(state) if asks == "itself" else side_by_side(shown, confirm).compile().ainvoke(state))

    async def careful(state):
        answer = await confirm(state)
        await charge(state)
        return answer

    _, error = await run_twice(asking(shown, side_by_side(shown, hasty).compile()), interrupt="yes")
    assert ("'n0' called ctx.step() before an interrupt" in error.message, charges) == (True, [1])

    graph = side_by_side(shown, charge, careful).compile()
    _, contents = await run_twice(
        asking(shown, graph if asks == "itself" else side_by_side(shown, graph).compile()), interrupt="yes"
    )
    assert (contents, charges) == (["yes"], [1, 1, 1])


async def test_a_subgraphs_interrupts_come_in_the_same_order_on_each_replay(shown):
    def node(index):
        async def confirm(state):
            return {"messages": [shown.interrupt(index)]}

        return confirm

    asked = []
    graph = side_by_side(shown, side_by_side(shown, *map(node, range(8))).compile()).compile()
    workflow = asking(shown, graph, on_interrupt=lambda callback_id, step, token, index: asked.append(index))

    execution, contents = await run_twice(workflow, interrupt="yes")

    assert (contents, sorted(asked)) == (["yes"] * 8, list(range(8))), execution


async def test_a_tool_may_ask_twice_and_from_a_graph_of_its_own(shown, langgraph):
    async def confirm(state):
        return {"messages": [shown.interrupt("sure?")]}

    async def cautious(order: str):
        first = shown.interrupt(order)
        inner = await side_by_side(shown, confirm).compile().ainvoke({"messages": []})
        return f"{first} {inner['messages'][0].content}"

    runner = langgraph.runner([cautious])
    runner.mock_callback("cautious.interrupt", "one", "two", after=3600)

    assert (await runner.run(["cautious:a"])).result == ["re: one two"]


async def test_an_edge_that_is_a_plain_def_repeats_no_call(shown, model):
    from langgraph.prebuilt import tools_condition

    builder = shown.StateGraph(shown.MessagesState).add_node(shown.chat).add_edge(shown.START, "chat")
    builder.add_node(shown.DurableToolNode([shown.look_up])).add_edge("tools", "chat")
    graph = builder.add_conditional_edges("chat", tools_condition).compile()

    _, contents = await run_twice(asking(shown, graph, "look_up:a"))

    assert (contents, len(model.requests)) == (["", "a is lost", "re: a is lost"], 2)


async def test_an_mcp_tool_is_a_step(langgraph):
    from langchain_core.tools import StructuredTool
    from mcp import Client

    server, calls = order_server()

    async def track(**arguments):
        async with Client(server) as client:
            result = await client.call_tool("track", arguments)
        return result.content[0].text, result.structured_content

    schema = (await server.list_tools())[0].input_schema
    tool = StructuredTool(name="track", args_schema=schema, coroutine=track, response_format="content_and_artifact")

    execution = await langgraph.runner([tool]).run(["track:a track:b"])

    assert (execution.result, sorted(calls)) == (["re: a is here, b is here"], ["a", "b"])
    assert step_names(execution) == ["chat.model", "track", "track", "chat.model"]


async def test_a_tool_changes_state_only_by_its_command(shown, langgraph, model):
    from langchain_core.messages import ToolMessage
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import Command

    async def note(order: str, runtime: ToolRuntime):
        runtime.state["messages"][1].content = "changed in place"
        text = (await chat_model(shown).ainvoke(order)).content
        return Command(update={"messages": [ToolMessage(text, tool_call_id=runtime.tool_call_id)]})

    execution, contents = await run_twice(asking(shown, langgraph.graph([note]), "note:a"))

    assert (contents, len(model.requests)) == (["", "re: a", "re: re: a"], 3)
    assert step_names(execution) == ["chat.model", "note", "chat.model"]


async def test_a_tool_is_retried_if_asked(langgraph):
    from langchain_core.runnables import RunnableConfig

    async def flaky(order: str, config: RunnableConfig):
        raise OSError(f"attempt {config['configurable']['durable_step'].attempt}")

    runner = langgraph.runner([flaky], tool_options={"retry": Retry(attempts=2)}, handle_tool_errors=False)

    assert (await runner.run(["flaky:a"])).error.message == "attempt 2"


async def test_structured_output_is_replayed(shown, model):
    class Ticket(BaseModel):
        order: str

    async def extract(state):
        return {"messages": [(await chat_model(shown).with_structured_output(Ticket).ainvoke("Ticket:a")).order]}

    _, contents = await run_twice(asking(shown, side_by_side(shown, extract).compile()))

    assert (contents, len(model.requests)) == (["a"], 1)


async def test_any_model_may_be_called_in_a_step_of_the_nodes_own(shown, model):
    async def own(state):
        async def call(step, token):
            return (await shown.ChatOpenAI(model="m").ainvoke("hello")).content

        return {"messages": [await current_context().step(call)]}

    _, contents = await run_twice(asking(shown, side_by_side(shown, own).compile()))

    assert (contents, len(model.requests)) == (["re: hello"], 1)


async def test_an_error_handler_cannot_swallow_a_cancel(shown):
    async def patient(state):
        await current_context().wait(600)

    async def recover(state):
        return {"messages": ["recovered"]}

    workflow = asking(shown, side_by_side(shown, patient, error_handler=recover).compile())
    execution = await LocalRunner(durable_execution(as_handler(workflow), cancellable=True)).start()
    await execution.cancel()

    assert (await execution.wait()).error.type == "ExecutionCanceled"


@pytest.mark.filterwarnings("ignore::durable_execution.DeterminismWarning")  # for the plain `def`
async def test_a_call_that_is_no_step_is_refused_even_if_the_node_catches_that(shown, model):
    async def bare_model(state):
        with contextlib.suppress(RuntimeError):
            await shown.ChatOpenAI(model="m").ainvoke("hello")

    async def bare_tool(state):
        await shown.look_up.ainvoke({"order": "a"})

    def on_a_thread(state):
        chat_model(shown).invoke("hello")

    for node, remedy in ((bare_model, "durable_model()"), (bare_tool, "DurableToolNode"), (on_a_thread, "`async def`")):
        workflow = asking(shown, side_by_side(shown, node).compile())
        assert remedy in (await LocalRunner(durable_execution(as_handler(workflow))).run()).error.message

    _, error = await run_twice(lambda ctx: shown.graph.ainvoke({"messages": ["hello"]}))
    assert ("DurableGraph" in error.message, model.requests) == (True, [])


def test_a_setting_that_a_replay_cannot_repeat_is_refused(shown):
    from langgraph.cache.memory import InMemoryCache
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.store.memory import InMemoryStore
    from langgraph.types import RetryPolicy

    builder = side_by_side(shown, shown.chat)
    graphs = {
        "checkpointer=": builder.compile(InMemorySaver()),
        "store=": side_by_side(shown, builder.compile(store=InMemoryStore())).compile(),
        "cache=": builder.compile(cache=InMemoryCache()),
        "interrupt_before=": builder.compile(interrupt_before=["n0"]),
        "timeout=": side_by_side(shown, shown.chat, timeout=5).compile(),
        "jitter=False": side_by_side(shown, shown.chat, retry_policy=RetryPolicy()).compile(),
    }

    for message, graph in graphs.items():
        with pytest.raises(ValueError, match=message):
            shown.DurableGraph(graph)
    with pytest.raises(TypeError, match="compiled graph"):
        shown.DurableGraph(builder)
    with pytest.raises(TypeError, match="Bind tools to its result"):
        shown.durable_model(shown.ChatOpenAI(model="m").bind_tools([shown.look_up]))
