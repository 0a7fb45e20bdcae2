"""What is particular to the Strands adapter. test_strands_and_langgraph.py has the rest."""

import copy
import threading

import pytest
from pydantic import BaseModel

from durable_execution import Retry, durable_execution
from durable_execution.testing import LocalRunner
from tests.libraries.model import serving

from .loopback_bedrock import Bedrock
from .scripted_model import model_fixture  # noqa: F401
from .two_frameworks import Strands, order_server, run_twice, step_names


@pytest.fixture
def strands(model):
    return Strands()


async def test_bedrock_streams_in_a_step_and_is_retried_without_polling(strands):
    from strands import Agent
    from strands.models import BedrockModel

    tokens = []

    async def workflow(ctx):
        agent = Agent(model, callback_handler=None, plugins=[durability])
        events = [event async for event in agent.stream_async("Hi")]
        return [event["data"] for event in events if "data" in event], agent.messages

    with serving(Bedrock()) as bedrock:
        model = BedrockModel(model_id="m", endpoint_url=bedrock.url)
        durability = strands.shown.Durability(on_token=lambda step, text: tokens.append((step.attempt, text)))
        execution, (texts, messages) = await run_twice(workflow)

    assert (texts, tokens, bedrock.requests) == (["Hello"], [(3, letter) for letter in "Hello"], 3)
    assert messages[1]["content"][0]["reasoningContent"]["reasoningText"]["text"] == "Hm"
    assert messages[1]["metadata"]["usage"]["totalTokens"] == 10
    assert (len(execution.operations), execution.elapsed.seconds >= 360) == (2, True)


async def test_an_mcp_tool_is_a_step(strands):
    from mcp.client._memory import InMemoryTransport
    from strands.tools.mcp import MCPClient

    server, calls = order_server()
    with MCPClient(lambda: InMemoryTransport(server)) as client:
        execution = await strands.runner(client.list_tools_sync()).run(["track:a track:b"])

    assert (execution.result, sorted(calls)) == (["re: a is here, b is here"], ["a", "b"])
    assert step_names(execution) == ["model", "track", "track", "model"]


async def test_a_hooks_interrupt_is_a_callback(strands):
    from strands.hooks import BeforeToolCallEvent

    def check(event: BeforeToolCallEvent):
        if not event.interrupt("review", reason=event.tool_use["input"])["approved"]:
            event.cancel_tool = "denied"

    runner = strands.runner([strands.shown.look_up], settings={"hooks": [check]})
    runner.mock_callback("review", {"approved": False}, {"approved": True}, after=3600)

    execution = await runner.run(["look_up:a", "look_up:b"])

    assert (execution.result, step_names(execution).count("look_up")) == (["re: denied", "re: b is lost"], 1)


async def test_an_agent_as_a_tool_makes_its_own_steps_and_no_timers(strands, model):
    async def workflow(ctx):
        clerk = strands.agent([strands.shown.refund], {"name": "clerk"})
        return await strands.chat([clerk.as_tool()])("clerk:refund:a")

    execution, reply = await run_twice(workflow, approval="yes")

    assert (reply, len(model.requests)) == ("re: re: a is refunded", 4)
    assert step_names(execution) == ["model", "clerk.model", "refund", "refund", "clerk.model", "model"]
    assert len(execution.operations) == 6 + 3 + 1


async def test_the_failure_of_an_inner_agents_approval_ends_the_outer_run(strands, model):
    async def workflow(ctx):
        clerk = strands.agent([strands.shown.refund], {"name": "clerk"}, interrupt_timeout=60)
        return await strands.chat([clerk.as_tool()])("clerk:refund:a")

    assert ((await run_twice(workflow))[0].error.type, len(model.requests)) == ("CallbackTimeoutError", 2)


async def test_what_a_tool_does_to_the_state_is_replayed(strands):
    async def note(order: str, tool_context):
        tool_context.agent.state.set(order, tool_context.invocation_state["durable_step"].attempt)
        tool_context.agent.state.delete("old")
        tool_context.agent.cancel(after_current_tools=True)

    async def workflow(ctx):
        agent = strands.agent([note], {"state": {"old": 0, "kept": 0}})
        return (await agent.invoke_async("note:a note:b")).stop_reason, agent.state.get()

    assert (await run_twice(workflow))[1] == ("cancelled", {"kept": 0, "a": 1, "b": 1})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda given, _: given.agent.messages.clear(), "changed the agent's 'messages'"),
        (lambda given, _: given.invocation_state.update(total=1), "changed the agent's 'total'"),
        (lambda given, _: given.invocation_state["request_state"].update(a=1), "changed the agent's 'request_state'"),
        (lambda given, _: setattr(given.agent, "system_prompt", "Be rude"), "set agent.system_prompt"),
        (lambda given, _: given.agent.tool_registry, "used agent.tool_registry"),
        (lambda _, strands: strands.agent(), "used a durable agent"),
    ],
)
async def test_a_change_that_a_replay_would_lose_is_refused(strands, model, change, message):
    async def meddle(order: str, tool_context):
        change(tool_context, strands)

    execution = await strands.runner([meddle]).run(["meddle:a"])

    assert (message in execution.error.message, len(model.requests)) == (True, 1)


async def test_a_tool_is_retried_if_asked_and_the_model_sees_its_last_error(strands):
    async def flaky(order: str, tool_context):
        raise OSError(f"attempt {tool_context.invocation_state['durable_step'].attempt}")

    execution = await strands.runner([flaky], tool_options={"retry": Retry(attempts=2)}).run(["flaky:a"])

    assert execution.result == ["re: Error: OSError - attempt 2"]


async def test_structured_output_is_replayed(strands, model):
    class Ticket(BaseModel):
        order: str

    async def workflow(ctx):
        return (await strands.agent().invoke_async("Ticket:a", structured_output_model=Ticket)).structured_output

    assert ((await run_twice(workflow))[1], len(model.requests)) == (Ticket(order="a"), 1)


async def test_an_overflow_is_not_retried_but_shortens_the_conversation(strands, model):
    model.refusals = {2: (400, {}, "context_length_exceeded")}

    execution = await strands.runner(model_options={"retry": Retry()}).run(["one", "two", "three"])

    assert execution.result == ["re: one", "re: two", "re: three"]
    assert [len(request["messages"]) for request in model.requests] == [1, 3, 5, 3]


async def test_the_state_of_a_model_is_replayed(strands):
    class Remembering(strands.shown.OpenAIModel):
        async def stream(self, *args, model_state, **options):
            model_state["turn"] = model_state.get("turn", 0) + 1
            yield {"contentBlockDelta": {"delta": {"text": f"turn {model_state['turn']}"}}}
            yield {"contentBlockStop": {}}

    async def workflow(ctx):
        agent = strands.agent()
        agent.model = Remembering(model_id="m")
        await agent.invoke_async("one")
        await ctx.wait(60)
        return str(await agent.invoke_async("two"))

    assert (await run_twice(workflow))[1] == "turn 2\n"


async def test_later_middleware_cannot_swap_in_a_model_that_is_not_durable(strands, model):
    from strands.middleware import InvokeModelStage

    async def workflow(ctx):
        agent = strands.agent()

        async def swap(call, proceed):
            async for event in proceed(call.replace(model=copy.copy(agent.model))):
                yield event

        agent.add_middleware(InvokeModelStage, swap)
        return str(await agent.invoke_async("hello"))

    assert ((await run_twice(workflow))[1], len(model.requests)) == ("re: hello\n", 1)


@pytest.mark.filterwarnings("ignore:The conversation_manager parameter is deprecated")
async def test_what_cannot_be_durable_is_refused_before_any_call(strands, model):
    from strands import Agent
    from strands.agent.conversation_manager import SummarizingConversationManager
    from strands.retry import ModelRetryStrategy
    from strands.session import SnapshotSessionManager
    from strands.storage import InMemoryStorage

    def with_settings(**settings):
        return lambda: strands.agent(settings=settings).invoke_async("hello")

    def native_count():
        agent = strands.agent()
        agent.model.config["use_native_token_count"] = True
        return agent.invoke_async("hello")

    attempts = {
        "session_manager=": with_settings(session_manager=SnapshotSessionManager("s", storage=InMemoryStorage())),
        "context_manager=": with_settings(context_manager="auto"),
        "SummarizingConversationManager": with_settings(conversation_manager=SummarizingConversationManager()),
        "background_tasks=": with_settings(background_tasks=True),
        "retry_strategy=": with_settings(retry_strategy=ModelRetryStrategy(max_attempts=3)),
        "use_native_token_count=": native_count,
        "cancel_signal=": lambda: strands.agent().invoke_async("hello", cancel_signal=threading.Event()),
        "on a thread": lambda: strands.agent()("hello"),
        "agent.tool": lambda: strands.agent([strands.shown.look_up]).tool.look_up(order="a"),
    }

    @durable_execution
    async def handler(name, ctx):
        await attempts[name]()

    for name in attempts:
        assert name in (await LocalRunner(handler).run(name)).error.message
    assert model.requests == []

    plain = Agent(strands.shown.OpenAIModel(model_id="m"), name="clerk")
    assert "needs Durability() too" in (await strands.runner([plain.as_tool()]).run(["clerk:a"])).error.message
    assert len(model.requests) == 1
