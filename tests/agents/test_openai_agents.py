"""Models, tools, hand-offs and approvals of the OpenAI Agents SDK, on the real library and a model on loopback."""

import asyncio
import gc
import json
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from durable_execution import Retry, current_context, durable_execution
from durable_execution.testing import LocalRunner, explore
from tests.integrations.s3_bucket import bucket_fixture  # noqa: F401

from .openai_kit import each_api, kit_fixture, server_fixture, steps  # noqa: F401


async def test_a_chat_with_parallel_tools_and_a_three_day_approval_survives_exploring(kit, monkeypatch):
    turns = [("look:a look:b", "chat"), ("refund:c", "responses")]
    model_calls = [("look:a look:b", 0), ("look:a look:b", 2), ("refund:c", 0), ("refund:c", 1)]
    executions, calls = [], Counter()

    def stored():
        succeeded = [event for event in executions[-1].history if event["EventType"] == "StepSucceeded"]
        return [(event.get("Name"), event["StepSucceededDetails"]["Result"]["Payload"]) for event in succeeded]

    def reply_to(request, scripted=kit.server.reply_to):
        kit.server.asked.clear()
        reply = scripted(request)
        number = model_calls.index(*kit.server.asked)
        calls["repeated" if [name for name, _ in stored()].count("support.model") > number else "new"] += 1
        return reply

    async def shout(context: kit.RunContextWrapper, input: str) -> str:
        calls["repeated" if (context.tool_name, f'"{input.upper()}"') in stored() else "new"] += 1
        return input.upper()

    class Collecting(kit.RunHooks):
        async def on_llm_end(self, *_):
            gc.collect(1)

    tools = [kit.function_tool(shout, name_override=name, needs_approval=name != "look") for name in ("look", "refund")]
    monkeypatch.setattr(kit.server, "reply_to", reply_to)

    @durable_execution
    async def chat(event, ctx):
        items, replies = [], []
        for text, api in turns:
            agent = kit.Agent("support", model=kit.model(api), tools=tools)
            agent = kit.durable(agent, on_event=(lambda *_: None) if api == "chat" else None)
            result = await kit.Runner.run(agent, [*items, {"role": "user", "content": text}], hooks=Collecting())
            items = result.to_input_list()
            replies.append(result.final_output)
        return replies

    async def remember(execution):
        executions.append(execution)

    report = await explore(
        chat,
        setup=lambda runner: runner.mock_callback("refund.approval", True, after=timedelta(days=3)),
        drive=remember,
        idempotent=["support.model", "look", "refund", "refund.approval"],  # a crash may come before one is stored
        timings=2,
    )

    assert report, report
    assert {(*each.result, each.elapsed.days) for each in executions} == {("re: A B", "re: C", 3)}
    assert (calls["repeated"], report.runs > 15, calls["new"] >= 7 * report.runs) == (0, True, True)


async def test_tools_run_at_the_same_time(kit):
    here = []

    @kit.function_tool
    async def meet(input: str) -> str:
        here.append(asyncio.Event())
        if len(here) == 1:
            await here[0].wait()
        here[0].set()
        return input

    execution = await kit.runner(kit.durable(kit.Agent("a", tools=[meet])), "meet:x meet:y").run()

    assert (execution.result, len(here)) == ("re: x y", 2)


async def test_a_call_id_that_comes_again_within_a_run_is_never_given_the_earlier_result(kit):
    kit.server.reuses_ids = True
    execution = await kit.runner(kit.durable(kit.Agent("a", tools=[kit.tool("look")])), "look:x | look:y").run()

    assert (execution.error.type, kit.effects) == ("ModelBehaviorError", {"x": 1})  # the library's own rule


async def test_a_call_id_may_come_again_in_a_later_run_or_in_one_alongside(kit):
    agent = kit.durable(kit.Agent("a", tools=[kit.tool("look")]))

    @durable_execution
    async def handler(event, ctx):
        results = await asyncio.gather(*(kit.Runner.run(agent, f"look:{word}") for word in "xy"))
        results.append(await kit.Runner.run(agent, "look:z"))
        await ctx.wait(60)
        return [result.final_output for result in results]

    assert (await LocalRunner(handler, strict=True).run()).result == ["re: X", "re: Y", "re: Z"]
    assert kit.repeated() == []


@pytest.mark.parametrize("where", ["name", "default", "config name", "config model"])
async def test_every_way_to_choose_a_model_is_durable_and_sends_what_the_library_would(kit, where):
    agent = kit.Agent("a", model="gpt-5" if where == "name" else None, tools=[kit.tool("look")])

    def config():
        model = {"config name": "gpt-5-mini", "config model": kit.model("chat")}.get(where)
        return kit.RunConfig(model=model, model_provider=kit.OpenAIProvider(openai_client=kit.model()._client))

    await kit.Runner.run(agent, "look:x", run_config=config())
    usual = kit.server.requests
    kit.server.reset()

    execution = await kit.runner(kit.durable(agent), "look:x", run_config=config()).run()

    assert (execution.result, steps(execution)) == ("re: X", ["a.model", "look", "a.model"])
    assert kit.server.requests == usual


@pytest.mark.parametrize("api", [None, "responses", "chat"])
async def test_a_model_that_outlives_an_invocation_uses_none_of_its_connections(kit, api):
    agent = kit.durable(kit.Agent("a", model=kit.model(api) if api else "m"), model_options={"retry": Retry.NEVER})

    @durable_execution
    async def handler(event, ctx):
        await kit.Runner.run(agent, "one")
        await ctx.wait(60)
        return (await kit.Runner.run(agent, "two")).final_output

    assert (await LocalRunner(handler, strict=True).run()).result == "re: two"


@pytest.mark.parametrize("explicit", [False, True])
async def test_hand_offs_may_form_a_cycle_and_the_users_agents_stay_as_they_were(kit, explicit):
    triage, billing = kit.Agent("triage"), kit.Agent("billing", tools=[kit.tool("pay", needs_approval=True)])
    link = kit.handoff if explicit else lambda agent: agent
    triage.handoffs.append(link(billing))
    billing.handoffs.append(link(triage))

    def state():
        owners = [triage, billing, *billing.tools, *triage.handoffs]
        return [
            (type(each), name, id(value), list(map(id, value)) if isinstance(value, list) else None)
            for each in owners
            for name, value in vars(each).items()
        ]

    before = state()

    @durable_execution
    async def handler(event, ctx):
        there = "transfer_to_billing:"
        first = await kit.Runner.run(kit.durable(triage), f"{there} | pay:x | transfer_to_triage: | {there}")
        second = await kit.Runner.run(first.last_agent, "pay:y")
        await ctx.wait(60)
        return second.final_output

    runner = LocalRunner(handler, strict=True)
    runner.mock_callback("pay.approval", True)
    execution = await runner.run()

    assert execution.result == "re: Y"
    assert [name.removesuffix(".model") for name in steps(execution)] == [
        *("triage", "billing", "pay", "billing", "triage", "billing"),
        *("billing", "pay", "billing"),
    ]
    assert (kit.repeated(), state()) == ([], before)


async def test_an_agent_used_as_a_tool_has_steps_and_approvals_of_its_own(kit):
    clerk = kit.Agent("clerk", tools=[kit.tool("pay", needs_approval=True)])
    boss = kit.Agent("boss", tools=[clerk.as_tool("ask", "Asks the clerk")])

    @durable_execution
    async def handler(event, ctx):
        result = await kit.Runner.run(kit.durable(boss), "ask:pay:x ask:pay:y")
        await ctx.wait(60)
        return result.final_output, result.context_wrapper.usage.requests

    runner = LocalRunner(handler, strict=True)
    runner.mock_callback("pay.approval", True, after=3600)
    execution = await runner.run()

    assert execution.result == ["re: re: X re: Y", 6]
    assert sorted(steps(execution)) == ["boss.model"] * 2 + ["clerk.model"] * 4 + ["pay"] * 2
    assert kit.repeated() == []


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (True, "X"),
        ({"approved": True}, "X"),
        ({"approved": False, "message": "Too much"}, "Too much"),
        (RuntimeError("No way"), "No way"),
        (False, "Tool execution was not approved."),
        ("no", "Tool execution was not approved."),
        ({"approved": "false"}, "Tool execution was not approved."),
        (TimeoutError, "Nobody approved this call in time."),
    ],
)
async def test_only_a_clear_yes_approves(kit, answer, told):
    asked = []

    def ask(callback_id, step, token, request):
        asked.append((callback_id, request.name, json.loads(request.arguments)))

    agent = kit.Agent("a", tools=[kit.tool("pay", needs_approval=True)])
    execution = await kit.runner(kit.durable(agent, on_approval=ask, approval_timeout=3600), "pay:x").start()
    callback = await execution.callback("pay.approval")
    if isinstance(answer, Exception):
        await callback.fail(str(answer))
    elif answer is not TimeoutError:
        await callback.succeed(answer)

    assert (await execution.wait()).result == f"re: {told}"
    assert (asked, kit.effects["x"]) == ([(callback.id, "pay", {"input": "x"})], told == "X")


async def test_a_function_may_decide_which_calls_need_approval(kit):
    async def is_large(context, arguments, call_id):
        return arguments["input"] == "large"

    agent = kit.durable(kit.Agent("a", tools=[kit.tool("pay", needs_approval=is_large)]))
    execution = await kit.runner(agent, "pay:small pay:large").start()
    callback = await execution.callback("pay.approval")
    assert kit.effects == {"small": 1}
    await callback.succeed(True)

    assert (await execution.wait()).result == "re: SMALL LARGE"


@dataclass
class Basket:
    items: list[str] = field(default_factory=list)
    tools_ended: int = 0


@pytest.mark.parametrize("timeout", [None, 7200])
async def test_a_tool_may_be_workflow_code_and_change_the_context(kit, timeout, caplog):
    failures = []

    def tell(context, error):
        failures.append(error)
        return "failed"

    @kit.function_tool(needs_approval=True, failure_error_function=tell, timeout=timeout)
    async def order(context: kit.RunContextWrapper, input: str) -> str:
        ctx = current_context()
        context.context.items.append(await ctx.invoke("shop:live", input))
        await ctx.wait(3600)
        return "ordered"

    class Counting(kit.RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            context.context.tools_ended += 1
            results.add(result)

    agent, results = kit.durable(kit.Agent("a", tools=[order]), workflow_tools=["order"]), set()

    @durable_execution
    async def handler(event, ctx):
        await kit.Runner.run(agent, "order:mug", context=(basket := Basket()), hooks=Counting())
        await ctx.wait(60)
        return basket

    runner = LocalRunner(handler, strict=True)
    runner.mock_callback("order.approval", True)
    shop = runner.mock_invoke("shop:live", "mug-1")

    assert (await runner.run()).result == {"items": ["mug-1"], "tools_ended": 1}
    assert (len(shop.calls), kit.repeated()) == (1, [])
    assert (failures, results) == ([], {"ordered"})  # no suspension was taken for the tool's failure
    gc.collect()
    assert [record.getMessage() for record in caplog.records if record.levelname in ("WARNING", "ERROR")] == []


async def test_a_step_may_read_a_context_that_a_hook_changes_meanwhile(kit):
    @kit.function_tool
    async def count(context: kit.RunContextWrapper, input: str) -> int:
        await asyncio.sleep(int(input))
        return len(context.context.items)

    class Counting(kit.RunHooks):
        async def on_tool_end(self, context, *_):
            context.context.tools_ended += 1

    agent = kit.durable(kit.Agent("a", tools=[count]))
    runner = kit.runner(agent, "count:0 count:5", context=Basket(["mug"]), hooks=Counting())

    assert (await runner.run()).result == "re: 1 1"


async def test_a_tools_failure_is_stored_and_told_to_the_model_and_options_may_retry_it(kit):
    attempts = []

    def flaky(input: str) -> str:
        step = kit.current_step()
        attempts.append((input, step.idempotency_key))
        if step.attempt == 1:
            raise KeyError(input)
        return "fine"

    def tool(name):
        return kit.function_tool(flaky, name_override=name, failure_error_function=lambda _, error: repr(error))

    agent = kit.durable(
        kit.Agent("a", tools=[tool("once"), tool("again")]), options_by_tool={"again": {"retry": Retry()}}
    )
    execution = await kit.runner(agent, "once:x again:y").run()

    assert (execution.result, execution.operation("once").status) == ("re: KeyError('x') fine", "FAILED")
    assert (len(attempts), len(set(attempts))) == (3, 2)


async def test_tools_made_by_hand_and_custom_tools_are_steps(kit):
    async def invoke(context, arguments):
        kit.effects[context.tool_name] += 1
        return {"$output": 1} if context.tool_name == "plain" else "custom"

    schema = {"type": "object", "properties": {}}
    tools = [kit.FunctionTool("plain", "", schema, invoke), kit.CustomTool("free", "", invoke), kit.WebSearchTool()]
    execution = await kit.runner(kit.durable(kit.Agent("a", tools=tools)), "plain: | free:").run()

    assert (execution.result, kit.effects) == ("re: {'$output': 1} custom", {"plain": 1, "free": 1})


async def test_what_a_hook_adds_to_the_agent_is_durable_too(kit):
    late = kit.tool("late")

    class Adding(kit.AgentHooks):
        async def on_start(self, context, agent):
            agent.tools.append(late)
            agent.model = kit.model("chat")

    agent = kit.Agent("a", hooks=Adding())
    execution = await kit.runner(kit.durable(agent).clone(name="b"), "late:x").run()

    assert (execution.result, steps(execution), agent.tools) == ("re: X", ["b.model", "late", "b.model"], [])


@each_api
async def test_a_400_is_sent_once_and_a_429_waits_as_long_as_it_asks(kit, api):
    kit.server.refusals = [(429, {"Retry-After": "600"}), (400, {})]

    @durable_execution
    async def handler(event, ctx):
        await kit.Runner.run(kit.durable(kit.Agent("a", model=kit.model(api))), "hi")

    execution = await LocalRunner(handler).run()

    assert (execution.error.type, len(kit.server.requests)) == ("BadRequestError", 2)
    assert execution.elapsed.seconds // 10 == 60


@each_api
async def test_tokens_arrive_inside_the_step_and_a_replay_gives_none(kit, api):
    tokens = []

    async def show(event, step, agent):
        if event.type == "response.output_text.delta":
            tokens.append((event.delta, step.attempt, agent.name, current_context()))

    agent = kit.durable(kit.Agent("a", model=kit.model(api), tools=[kit.tool("look")]), on_event=show)

    @durable_execution
    async def handler(event, ctx):
        result = await kit.Runner.run(agent, "look:x")
        await ctx.wait(60)
        return result.final_output, result.context_wrapper.usage.total_tokens

    assert (await LocalRunner(handler, strict=True).run()).result == ["re: X", 10]
    assert (tokens, kit.repeated()) == ([("re:", 1, "a", None), (" X", 1, "a", None)], [])


@each_api
async def test_a_stream_that_is_cut_short_is_tried_again(kit, api):
    kit.server.cuts = 1
    agent = kit.durable(kit.Agent("a", model=kit.model(api)), on_event=lambda *_: None)

    assert (await kit.runner(agent, "hello").run()).result == "re: hello"


async def test_a_tools_own_options_replace_those_of_all_tools(kit):
    def tool(name):
        async def failing(input: str) -> str:
            kit.effects[name] += 1
            raise OSError

        return kit.function_tool(failing, name_override=name)

    options = {"tool_options": {"retry": Retry(2)}, "options_by_tool": {"own": {"retry": Retry(3)}}}
    await kit.runner(kit.durable(kit.Agent("a", tools=[tool("own"), tool("other")]), **options), "own:x other:y").run()

    assert kit.effects == {"own": 3, "other": 2}


async def test_a_handler_that_fails_costs_no_second_call(kit):
    agent = kit.durable(kit.Agent("a"), on_event=lambda *_: 1 / 0)

    assert ((await kit.runner(agent, "hello").run()).result, kit.repeated()) == ("re: hello", [])


@pytest.mark.parametrize("question", ["hello", "ask:hello", "slow:", "nap:", "pay:x", "hooked:x"])
async def test_a_cancel_ends_the_execution_and_is_no_failure(kit, question):
    seen, loop, reached = [], asyncio.get_running_loop(), asyncio.Event()
    tell = {"failure_error_function": lambda _, error: seen.append(error) or "failed"}

    def arrive(*_):
        loop.call_soon_threadsafe(reached.set)

    def stall(event, step, agent):
        if event.type == "response.output_text.delta":
            arrive()

    @kit.function_tool(**tell)
    async def slow() -> str:
        arrive()
        await asyncio.sleep(600)

    @kit.function_tool(**tell)
    async def nap() -> str:
        arrive()
        await current_context().wait(86_400)

    class Stalling(kit.AgentHooks):
        async def on_llm_start(self, context, agent, prompt, items):
            kit.server.stalls = int(items[-1].get("content") == "hello")

        async def on_tool_start(self, context, agent, tool):
            if tool.name == "hooked":
                arrive()
                await current_context().wait(86_400)

    clerk = kit.Agent("clerk", hooks=Stalling())
    tools = [slow, nap, kit.tool("hooked"), kit.tool("pay", needs_approval=True), clerk.as_tool("ask", "", **tell)]
    agent = kit.Agent("a", tools=tools, hooks=Stalling())
    agent = kit.durable(agent, workflow_tools=["nap"], on_event=stall, on_approval=arrive)
    execution = await kit.runner(agent, question, handler={"cancellable": True, "poll_interval": 0.05}).start()
    await asyncio.wait_for(reached.wait(), 20)
    await execution.cancel("enough")
    await execution.wait()

    assert (execution.error.type, execution.error.message, seen) == ("ExecutionCanceled", "enough", [])
    assert [event for event in execution.history if event["EventType"] == "StepFailed"] == []
    assert {results for _, results in kit.server.asked} == {0}
    assert "hello" not in question or await asyncio.to_thread(kit.server.hung_up.wait, 20)


@pytest.mark.parametrize("question", ["slow:", "pay:x"])
async def test_a_timeout_around_a_run_stops_it_alike_on_replay(kit, question):
    @kit.function_tool
    async def slow() -> None:
        await asyncio.sleep(600)

    agent = kit.durable(kit.Agent("a", tools=[slow, kit.tool("pay", needs_approval=True)]))

    @durable_execution
    async def handler(event, ctx):
        try:
            await asyncio.wait_for(kit.Runner.run(agent, question), 30)
        except TimeoutError:
            await ctx.wait(60)
            return "late"

    assert ((await LocalRunner(handler, strict=True).run()).result, len(kit.server.requests)) == ("late", 1)


async def test_a_durable_call_in_a_step_is_not_shown_to_the_model(kit):
    @durable_execution
    async def handler(event, ctx):
        @kit.function_tool
        async def nap() -> None:
            await ctx.wait(60)

        await kit.Runner.run(kit.durable(kit.Agent("a", tools=[nap])), "nap:")

    assert ((await LocalRunner(handler).run()).error.type, len(kit.server.requests)) == ("NonDeterminismError", 1)


async def test_an_oversized_result_names_s3offload_and_works_with_it(kit, bucket):
    @kit.function_tool
    async def dump() -> str:
        return "x" * 300_000

    @durable_execution(serializer=bucket.offload())
    async def offloading(event, ctx):
        result = await kit.Runner.run(agent, "dump:")
        await ctx.wait(60)
        return len(result.final_output)

    agent = kit.durable(kit.Agent("a", tools=[dump]))
    error = (await kit.runner(agent, "dump:").run()).error
    assert (error.type, "S3Offload" in error.message, len(kit.server.requests)) == ("SerializationError", True, 1)

    assert (await LocalRunner(offloading).run()).result == 300_004
    assert len(bucket.objects()) == 2  # the tool's result, and the model's


async def test_outside_a_workflow_and_inside_a_step_the_agent_works_as_usual(kit):
    tools = [kit.tool("look"), kit.tool("pay", needs_approval=True)]
    agent = kit.durable(kit.Agent("a", model=kit.model(), tools=tools))
    streamed = kit.Runner.run_streamed(agent, "look:x")

    assert "raw_response_event" in [event.type async for event in streamed.stream_events()]
    assert streamed.final_output == "re: X"
    assert [each.name for each in (await kit.Runner.run(agent, "pay:x")).interruptions] == ["pay"]

    async def whole(step, token):
        return (await kit.Runner.run(agent.clone(model=kit.model()), "look:y")).final_output

    @durable_execution
    async def handler(event, ctx):
        return await ctx.step(whole)

    execution = await LocalRunner(handler).run()
    assert (execution.result, steps(execution)) == ("re: Y", ["whole"])


def test_a_missing_library_names_the_extra():
    script = "import sys; sys.modules['agents'] = None; import durable_execution.integrations.openai_agents"

    assert "[openai-agents]" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
