"""What both adapters promise, on the real libraries and a model on loopback."""

import asyncio
import gc
import json
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from durable_execution import Retry, current_context, durable_execution
from durable_execution.testing import LocalRunner, OpenCallback, explore, replay
from tests.compatibility.loading import load
from tests.integrations.s3_bucket import bucket_fixture  # noqa: F401

from .scripted_model import model_fixture, text_of  # noqa: F401
from .two_frameworks import LangGraph, Strands, step_names, steps

CHAT = ["look_up:a look_up:b", "look_up:c refund:d"]
REPLIES = ["re: a is lost, b is lost", "re: c is lost, d is refunded"]
DAYS = timedelta(days=3)


@pytest.fixture(params=[Strands, LangGraph], ids=["strands", "langgraph"])
def framework(request, model):
    framework = request.param()
    framework.shown.screen.clear()
    return framework


async def test_the_manuals_chat_waits_three_days_and_makes_each_call_once(framework, model):
    execution = await LocalRunner(framework.handler, strict=True).start(CHAT)
    request = await execution.callback(framework.approval)
    await execution.advance(DAYS)
    await request.succeed("yes")
    await execution.wait()

    asks = framework.model_step
    assert (execution.result, execution.invocations, len(model.requests)) == (REPLIES, 2, 4)
    assert step_names(execution) == [asks, "look_up", "look_up", asks, asks, "look_up", "refund", "refund", asks]
    assert len(execution.operations) == 9 + 3 + 1  # the approval and the cancel request, and no timer
    assert framework.shown.requests["d"] == request.id
    assert framework.shown.screen == [piece for reply in REPLIES for piece in (reply[:3], reply[3:])]
    assert text_of(model.requests[-1]["messages"][0]) == CHAT[0]


async def test_no_crash_or_collection_repeats_a_stored_call(framework, model, monkeypatch):
    current, repeated = [], []

    def stored(name):
        return [each.payload for each in current[0].operations if (each.name, each.status) == (name, "SUCCEEDED")]

    def on_request(request):
        replies = sum(message["role"] == "assistant" for message in request["messages"])
        if len(stored(framework.model_step)) != replies:
            repeated.append(request)

    def watch(name):
        tool = getattr(framework.shown, name)
        function = getattr(tool, framework.function_attribute)

        async def watched(order, **others):
            gc.collect(1)
            repeated.extend(payload for payload in stored(name) if f"{order} is" in payload)
            return await function(order, **others)

        monkeypatch.setattr(tool, framework.function_attribute, watched)

    async def drive(execution):
        current[:] = [execution]

    model.on_request = on_request
    watch("look_up")
    watch("refund")

    report = await explore(
        framework.handler,
        CHAT,
        setup=lambda runner: runner.mock_callback(framework.approval, "yes", after=DAYS),
        drive=drive,
        outcome=lambda execution: (execution.result == REPLIES or execution.error, sorted(steps(execution))),
        idempotent=[framework.model_step, "look_up", "refund", framework.approval],  # if a crash lost the outcome
        timings=2,
    )

    assert report, str(report)
    assert (repeated, current[0].result, current[0].elapsed >= DAYS) == ([], REPLIES, True)
    assert report.runs > 20


async def test_a_frozen_history_is_replayed_and_resumed(framework, model):
    """Each was saved from the manual's chat as it waited for its approval. They must never be made anew."""
    path = Path(__file__).parent / "frozen" / f"{type(framework).__name__.lower()}.json"
    events = json.loads(path.read_text(encoding="utf-8"))["Events"]

    report = await replay(framework.handler, path, deep=True)
    assert (report.ok, report.warnings, model.requests) == (True, (), [])

    async with load(SimpleNamespace(FUNCTIONS={"chat": framework.handler}), "chat", events, CHAT) as stage:
        await (await stage.execution.callback(framework.approval)).succeed("yes")
        assert ((await stage.execution.wait()).result, len(model.requests)) == (REPLIES, 1)


async def test_tools_run_side_by_side_and_may_be_workflow_code(framework):
    both = asyncio.Barrier(2)

    async def meet(order: str):
        await both.wait()
        return "met"

    def blocking(order: str):
        return f"{current_context()}"

    async def remind(days: int):
        await current_context().wait(timedelta(days=days))
        return await current_context().invoke("mail:live", days)

    runner = framework.runner([meet, blocking, remind], workflow_tools=["remind"])
    mail = runner.mock_invoke("mail", "sent")

    execution = await runner.run(["meet:a meet:b blocking:a", "remind:1 remind:2"])

    assert (execution.result, mail.calls) == (["re: met, met, None", "re: sent, sent"], [1, 2])
    assert execution.elapsed.days == 2


async def test_parallel_approvals_each_get_their_own_answer(framework):
    execution = await LocalRunner(framework.handler, strict=True).start(["refund:a refund:b"])
    await execution.callback(framework.approval)
    for order, answer in (("b", '"yes"'), ("a", "no")):
        await OpenCallback(execution, framework.shown.requests[order]).succeed(answer)

    assert (await execution.wait()).result == ["re: refused, b is refunded"]


@pytest.mark.parametrize(
    ("answer", "error"),
    [(None, "CallbackTimeoutError"), (PermissionError(), "CallbackRejectedError"), ("", "ValueError")],
)
async def test_an_approval_with_no_answer_ends_the_run(framework, model, answer, error):
    runner = framework.runner([framework.shown.refund], interrupt_timeout=DAYS)
    if answer is not None:
        runner.mock_callback(framework.approval, answer)

    assert ((await runner.run(["refund:a"])).error.type, len(model.requests)) == (error, 1)


async def test_a_cancel_cuts_a_streaming_call(framework, model):
    seen = threading.Event()
    model.stalls_at = 1  # after a tool, where Strands wraps errors in its own
    runner = framework.runner([framework.shown.look_up], on_token=lambda step, text: seen.set())

    execution = await runner.start(["look_up:a"])
    assert await asyncio.to_thread(seen.wait, 20)
    await execution.cancel()

    assert (await execution.wait()).error.type == "ExecutionCanceled"
    assert [status for _, status in steps(execution)] == ["SUCCEEDED", "SUCCEEDED", "STARTED"]
    assert await asyncio.to_thread(model.hung_up.wait, 20)


@pytest.mark.parametrize("workflow_tools", [[], ["slow"]], ids=["step", "workflow"])
async def test_a_cancel_is_no_error_of_a_tool(framework, model, workflow_tools):
    begun = threading.Semaphore(0)

    async def slow(seconds: int):
        begun.release()
        await (current_context().wait(seconds) if workflow_tools else asyncio.Event().wait())

    execution = await framework.runner([slow], workflow_tools=workflow_tools).start(["slow:600 slow:600"])
    assert await asyncio.to_thread(lambda: begun.acquire(timeout=20) and begun.acquire(timeout=20))
    await execution.cancel()

    assert ((await execution.wait()).error.type, len(model.requests)) == ("ExecutionCanceled", 1)
    assert [status for _, status in steps(execution)] == ["SUCCEEDED", *["STARTED"] * (0 if workflow_tools else 2)]


async def test_a_mismatch_with_history_is_not_shown_to_the_model(framework, model):
    names = iter(["first", "second"])

    async def fickle(order: str):
        await current_context().wait(60, name=next(names))

    execution = await framework.runner([fickle], workflow_tools=["fickle"]).run(["fickle:a"])

    assert (execution.error.type, len(model.requests)) == ("NonDeterminismError", 1)


async def test_a_tools_error_is_stored_and_shown_to_the_model(framework):
    calls = []

    async def broken(order: str):
        calls.append(order)
        raise KeyError("no such order")

    [reply] = (await framework.runner([broken]).run(["broken:a missing:b"])).result

    assert (calls, "no such order" in reply, "missing" in reply) == (["a"], True, True)


async def test_retry_after_is_honoured_and_a_400_is_sent_once(framework, model):
    model.refusals = {0: (429, {"Retry-After": "600"}), 1: (400, {})}

    execution = await framework.runner().run(["hello"])

    assert ("400" in execution.error.message, len(model.requests), execution.elapsed.seconds) == (True, 2, 600)
    assert len(execution.operations) == 2  # with the cancel request


async def test_a_model_that_outlives_an_invocation_uses_none_of_its_connections(framework, model):
    lasting = framework.lasting_model()

    @durable_execution
    async def handler(event, ctx):
        ask = framework.chat(llm=lasting, model_options={"retry": Retry.NEVER})
        for question in "abc":
            await ask(question)
            await ctx.wait(60)

    executions = await asyncio.gather(*(LocalRunner(handler).run() for _ in range(2)))  # so two loops are open at once

    assert ([each.error for each in executions], len(model.requests)) == ([None, None], 6)


@pytest.mark.parametrize(("events", "requests"), [(1, 2), (3, 1)], ids=["after a token", "after the finish reason"])
async def test_a_stream_that_ends_cleanly_but_early_is_tried_again(framework, model, events, requests):
    model.keeps = {0: events}

    execution = await framework.runner(on_token=lambda step, text: None).run(["hello"])

    assert (execution.result, len(model.requests)) == (["re: hello"], requests)


async def test_an_on_token_that_fails_costs_no_second_call(framework, model):
    execution = await framework.runner(on_token=lambda step, text: 1 / 0).run(["hello"])

    assert (execution.result, len(model.requests)) == (["re: hello"], 1)


async def test_a_tool_sleeps_on_the_virtual_clock_and_takes_a_steps_options(framework):
    async def nap(seconds: int):
        await asyncio.sleep(seconds)
        return "rested"

    @durable_execution
    async def handler(question, ctx):
        return await framework.chat([nap], tool_options={"timeout": 400})(question)

    rested, late = [await LocalRunner(handler).run(question) for question in ("nap:300", "nap:500")]

    assert (rested.result, rested.elapsed.seconds) == ("re: rested", 300)
    assert late.operation("nap").status == "FAILED"


async def test_neither_the_framework_nor_its_client_adds_retries(framework, model):
    model.refusals = {0: (429, {})}

    execution = await framework.runner(model_options={"retry": Retry.NEVER}).run(["hello"])

    assert (execution.status, len(model.requests), len(execution.operations)) == ("FAILED", 1, 2)


@pytest.mark.parametrize("question", ["ramble", "export:a"])
async def test_an_oversized_result_names_s3offload_and_works_with_it(framework, model, bucket, question):
    async def export(order: str):
        return "x" * 300_000

    refused = await framework.runner([export]).run([question])
    assert (refused.error.type, "S3Offload" in refused.error.message) == ("SerializationError", True)
    assert len(model.requests) == 1

    offloaded = await framework.runner([export], serializer=bucket.offload()).run([question])
    assert offloaded.result[0].endswith("x" * 290)
    assert bucket.calls == ["PutObject", "GetObject"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workflow_tools": ["plain"]}, "must be an `async def`"),
        ({"workflow_tools": ["refund"]}, "Use current_context().wait_for_callback()"),
        ({"workflow_tools": ["refnud"]}, "names ['refnud']"),
        ({"workflow_tools": "plain"}, "must be a list"),
        ({"on_interrupt": lambda value: None}, "on_interrupt="),
        ({"on_token": lambda text: None}, "on_token="),
        ({"tool_options": {"retries": 1}}, "has 'retries'"),
        ({"interrupt_timeout": "soon"}, "interrupt_timeout="),
    ],
)
async def test_a_bad_option_is_refused(framework, model, options, message):
    def plain(order: str): ...

    execution = await framework.runner([plain, framework.shown.refund], **options).run(["plain:a refund:b"])

    assert message in execution.error.message
    assert len(model.requests) <= 1


async def test_a_conversation_belongs_to_the_context_that_made_it(framework, model):
    @durable_execution
    async def handler(event, ctx):
        ask = framework.chat()
        await ctx.run_in_child_context(lambda ctx, token: ask("hello"))

    assert "context that made it" in (await LocalRunner(handler).run()).error.message
    with pytest.raises(RuntimeError, match="in workflow code"):
        framework.chat()
    assert model.requests == []


async def test_conversations_side_by_side_may_share_call_ids(framework, model):
    @durable_execution
    async def handler(orders, ctx):
        replies = await asyncio.gather(*(framework.chat([framework.shown.look_up])(f"look_up:{o}") for o in orders))
        await ctx.wait(60)
        return replies

    execution = await LocalRunner(handler, strict=True).run(["a", "b"])

    assert (execution.result, len(model.requests)) == (["re: a is lost", "re: b is lost"], 4)


@pytest.mark.parametrize("name", ["strands", "langgraph"])
def test_a_missing_library_names_its_extra(name):
    script = f"import sys; sys.modules[{name!r}] = None; import durable_execution.integrations.{name}"

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)

    assert f"pip install 'lambda-durable-asyncio[{name}]'" in done.stderr.splitlines()[-1]
