"""Model calls, through the real OpenAI client on loopback."""

import asyncio
import gc
import json
import random
import threading
from datetime import timedelta

import pytest

from durable_execution import HttpRetry, Retry, durable_execution
from durable_execution.testing import LocalRunner, explore


async def shout(word: str) -> str:
    return word.upper()


async def test_outside_a_workflow_the_agent_works_as_usual(kit, server):
    tokens = []
    handler = kit.token_handler(lambda text, origin: tokens.append(text))

    result = await kit.agent(kit.over_http(server), shout, event_stream_handler=handler).run("shout:a")

    assert (result.output, tokens) == ("re: A", ["re:", " A"])


@pytest.mark.parametrize("given", ["name", "object", "client"])
async def test_an_agent_at_module_level_outlives_each_invocations_loop(given, kit, server):
    from pydantic_ai.models.openai import OpenAIChatModel

    agent = kit.agent({"name": "openai-chat:m", "object": OpenAIChatModel("m"), "client": kit.over_http(server)}[given])

    @durable_execution
    async def workflow(event, ctx):
        for prompt in "abc":
            await agent.run(prompt)
            await ctx.wait(60)

    execution = await LocalRunner(workflow, strict=True).run()

    assert (execution.status, server.asked) == ("SUCCEEDED", {(prompt, 0): 1 for prompt in "abc"})
    assert [each.attempts for each in execution.operations if each.name == "a.model"] == [1, 1, 1]


async def test_a_400_is_sent_once_and_is_caught_alike_on_replay(kit, server):
    server.refusals.append((400, {}))
    agent, caught = kit.agent(kit.over_http(server)), []

    @durable_execution
    async def workflow(event, ctx):
        try:
            await agent.run("hi")
        except kit.ModelHTTPError as error:
            caught.append(error.status_code)
        await ctx.wait(60)

    await LocalRunner(workflow).run()

    assert (caught, server.asked.total()) == ([400, 400], 1)


async def test_a_429_is_waited_out_with_no_function_running(kit, server):
    server.refusals.append((429, {"Retry-After": "600"}))

    execution = await kit.runner(kit.agent(kit.over_http(server))).run("hi")

    assert (execution.result, server.asked.total(), execution.invocations) == ("re: hi", 2, 3)
    assert execution.elapsed >= timedelta(seconds=660)


@pytest.mark.parametrize(("statuses", "ending", "requests"), [((400, 401), "FAILED", 2), ((400, 503), "SUCCEEDED", 3)])
async def test_a_fallback_is_retried_only_if_one_of_its_models_may_answer(statuses, ending, requests, kit, server):
    server.refusals += [(status, {}) for status in statuses]

    execution = await kit.runner(kit.agent(kit.FallbackModel(kit.over_http(server), kit.over_http(server)))).run("hi")

    assert (execution.status, server.asked.total()) == (ending, requests)


@pytest.mark.parametrize(("settings", "requests"), [(None, 1), ({"max_retries": 1}, 2)])
async def test_the_client_adds_no_retries_unless_the_settings_ask(settings, requests, kit, server):
    server.refusals += [(429, {"Retry-After-Ms": "1"})] * 2
    agent = kit.agent(kit.over_http(server), model_options={"retry": Retry.NEVER})
    agent.model_settings = settings

    execution = await kit.runner(agent).run("hi")

    assert (execution.status, server.asked.total()) == ("FAILED", requests)


@pytest.mark.parametrize("ending", ["break", "end"])
async def test_tokens_come_once_and_a_broken_stream_starts_again_as_another_attempt(ending, kit, server):
    server.endings.append(ending)
    tokens = []
    handler = kit.token_handler(lambda text, origin: tokens.append((origin.execution_attempt, text)))

    execution = await kit.runner(kit.agent(kit.over_http(server), event_stream_handler=handler)).run("hi")

    assert (execution.result, tokens) == ("re: hi", [(1, "re:"), (2, "re:"), (2, " hi")])


async def test_a_long_stream_that_breaks_for_good_gives_its_own_error(kit):
    async def stream(messages, info):
        yield "x" * 50_000
        raise kit.ModelHTTPError(500, "m")

    options = {"event_stream_handler": kit.token_handler(lambda *_: None), "model_options": {"retry": HttpRetry(2)}}

    execution = await kit.runner(kit.agent(kit.FunctionModel(stream_function=stream), **options)).run("hi")

    assert (execution.error.type, execution.operation("a.model").attempts) == ("ModelHTTPError", 2)


async def test_run_stream_gives_the_stored_response(kit, server):
    agent = kit.agent(kit.over_http(server), shout)

    @durable_execution
    async def workflow(event, ctx):
        async with agent.run_stream("shout:a") as stream:
            text = "".join([piece async for piece in stream.stream_text(delta=True, debounce_by=None)])
        await ctx.wait(60)
        return text

    execution = await LocalRunner(workflow, strict=True).run()

    assert (execution.result, server.asked.total()) == ("re: A", 2)


async def test_a_cancel_cuts_a_stream_whose_first_token_came_live(kit, server):
    server.endings.append("stall")
    heard = threading.Event()
    handler = kit.token_handler(lambda *_: heard.set())
    agent = kit.agent(kit.over_http(server), capabilities=[kit.Forgiving()], event_stream_handler=handler)
    runner = kit.runner(agent, cancellable=True, poll_interval=0.05)

    execution = await runner.start("hi")
    assert await asyncio.to_thread(heard.wait, 20)
    await execution.cancel("enough")
    await execution.wait()

    assert (execution.error.type, execution.error.message) == ("ExecutionCanceled", "enough")
    assert (execution.operation("a.model").status, server.asked.total()) == ("STARTED", 1)
    assert await asyncio.to_thread(server.hung_up.wait, 20)


async def test_no_crash_in_a_chat_with_a_three_day_approval_repeats_a_stored_call(kit, server):
    draw, executions, calls = random.Random(0), [], []

    def collect():
        if draw.random() < 0.5:
            gc.collect(1)

    def is_stored(execution, step, mark):
        return any(each.name == step and mark in (each.payload or "") for each in execution.operations)

    def called(step, mark):
        """`mark` is text that only this call's result has."""
        collect()
        calls[-1].append((step, mark, is_stored(executions[-1], step, mark)))
        return mark

    async def look_up(word: str) -> str:
        return called("a.tool.look_up", word.upper())

    def refund(word: str) -> str:
        return called("a.tool.refund", f"refunded {word}")

    async def ask(ctx, requests, callback_id):
        called("a.approval.ask", "null")

    def reply_to(request, reply_to=server.reply_to):
        reply = reply_to(request)
        called("a.model", reply["content"] or json.loads(reply["tool_calls"][0]["function"]["arguments"])["word"])
        return reply

    @durable_execution
    async def chat(event, ctx):
        history, replies = [], []
        streamed = kit.token_handler(lambda *_: collect())
        for prompt, handler in (("look_up:owl look_up:fox", None), ("look_up:yak refund:gnu", streamed)):
            agent = kit.agent(
                kit.over_http(server),
                *(look_up, kit.Tool(refund, requires_approval=True)),
                capabilities=[kit.HandleDeferredToolCalls(ask, name="approval", timeout=timedelta(days=7))],
            )
            agent.instructions(collect)
            result = await agent.run(prompt, message_history=history, event_stream_handler=handler)
            history = result.all_messages()
            replies.append(result.output)
        return replies

    def setup(runner):
        calls.append([])
        runner.mock_callback("a.approval", {"approvals": {"call_1": True}}, after=timedelta(days=3))

    async def drive(execution):
        executions.append(execution)

    server.reply_to = reply_to
    unstored = ["a.model", "a.tool.look_up", "a.tool.refund", "a.approval.ask"]  # a crash can lose their results

    report = await explore(chat, setup=setup, drive=drive, idempotent=unstored, timings=4)

    assert report, str(report)
    assert (executions[0].result, executions[0].elapsed.days) == (["re: OWL FOX", "re: YAK refunded gnu"], 3)
    assert len(calls[0]) == 9
    assert all(is_stored(executions[0], step, mark) for step, mark, _ in calls[0])
    assert [call for run in calls for call in run if call[2]] == []
    assert max(map(len, calls)) > 9
