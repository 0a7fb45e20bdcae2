"""Tools as steps and as workflow code, and what must not run in a workflow at all."""

import asyncio
import logging
import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta

import pytest

from durable_execution import DeterminismWarning, Retry, current_context, durable_execution
from durable_execution.testing import LocalRunner
from tests.integrations.s3_bucket import LARGE, bucket_fixture  # noqa: F401


async def shout(word: str) -> str:
    return word.upper()


async def nap(word: str) -> str:
    await current_context().wait(timedelta(days=1), name="nap")
    return f"slept on {word}"


async def test_tools_run_side_by_side(kit):
    async def slow(word: str) -> str:
        await asyncio.sleep(100)
        return word

    execution = await kit.runner(kit.agent(kit.scripted([]), slow)).run("slow:a slow:b slow:c")

    assert kit.steps(execution) == ["a.model", *["a.tool.slow"] * 3, "a.model"]
    assert execution.result == "re: a b c"
    assert execution.elapsed < timedelta(seconds=200)


async def test_a_calls_id_may_come_again_in_a_later_response_or_run(kit):
    ran = []

    async def respond(messages, info):
        if len(messages) > 4:
            return kit.ModelResponse([kit.TextPart("".join(p.content for m in messages[2::2] for p in m.parts))])
        return kit.ModelResponse([kit.ToolCallPart("count", {}, "same")])

    async def count() -> str:
        ran.append(len(ran))
        return str(ran[-1])

    agent = kit.agent(kit.FunctionModel(respond), count)

    @durable_execution
    async def workflow(event, ctx):
        outputs = [(await agent.run("go", run_id=run_id)).output for run_id in (None, "mine", "mine")]
        await ctx.wait(60)
        return outputs

    assert (await LocalRunner(workflow, strict=True).run()).result == ["01", "23", "45"]


async def test_an_id_that_workflow_code_made_up_is_no_key(kit):
    class Forcing(kit.AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            return kit.ModelResponse([kit.ToolCallPart("shout", {"word": "x"})]) if ctx.run_step == 1 else response

    execution = await kit.runner(kit.agent(kit.scripted([]), shout, capabilities=[Forcing()])).run("hi")

    assert execution.result == "re: X"


async def test_runs_that_change_places_are_refused(kit):
    agent, prompts = kit.agent(kit.scripted([])), ["a", "b"]

    @durable_execution
    async def workflow(event, ctx):
        prompts.reverse()
        await asyncio.gather(*map(agent.run, prompts))
        await ctx.wait(60)

    with pytest.warns(DeterminismWarning, match="other arguments"):
        execution = await LocalRunner(workflow).run()

    assert execution.error.type == "NonDeterminismError"


async def test_a_tool_that_is_workflow_code_waits_and_the_model_sees_no_suspension(kit, caplog):
    asked = []
    agent = kit.agent(kit.scripted(asked), shout, kit.Tool(nap, durable=False), capabilities=[kit.Forgiving()])

    execution = await kit.runner(agent).run("nap:a shout:b nap:c")

    assert (execution.elapsed.days, execution.invocations) == (1, 3)
    assert asked == [("nap:a shout:b nap:c",), ("nap:a shout:b nap:c", "slept on a", "B", "slept on c")]
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


@pytest.mark.parametrize("prompt", ["hang:a hang:b", "nap:a", "nap:a hang:b", "guarded:a"])
async def test_a_cancel_is_no_tools_error_whatever_a_hook_makes_of_it(prompt, kit):
    asked, results = [], []

    async def hang(word: str) -> str:
        await asyncio.sleep(600)

    async def ask(ctx, requests, callback_id): ...

    async def listen(ctx, events):
        results.extend([event async for event in events if event.event_kind == "function_tool_result"])

    tools = hang, kit.Tool(nap, durable=False), kit.Tool(shout, name="guarded", requires_approval=True)
    agent = kit.agent(kit.scripted(asked), *tools, capabilities=[kit.Forgiving(), kit.HandleDeferredToolCalls(ask)])

    @durable_execution(cancellable=True)
    async def workflow(event, ctx):
        return (await agent.run(prompt, event_stream_handler=listen)).output

    execution = await LocalRunner(workflow).start()
    await execution.advance(5)
    await execution.cancel("enough")
    await execution.wait()

    assert (execution.error.type, asked, results) == ("ExecutionCanceled", [(prompt,)], [])
    assert [each.name for each in execution.operations if each.error] == []


async def test_an_agent_runs_in_the_cleanup_of_a_cancel(kit):
    asked = []
    agent = kit.agent(kit.scripted(asked), kit.Tool(nap, durable=False), shout)

    @durable_execution(cancellable=True)
    async def workflow(event, ctx):
        try:
            await agent.run("nap:a")
        finally:
            async with ctx.shield():
                await agent.run("shout:bye")

    execution = await LocalRunner(workflow).start()
    await execution.cancel()
    await execution.wait()

    assert (execution.error.type, asked[-1]) == ("ExecutionCanceled", ("shout:bye", "BYE"))


async def test_a_tools_options_replace_the_agents(kit):
    async def fail(word: str) -> str:
        raise ConnectionError(word)

    once = kit.Tool(fail, name="once", metadata={"durable_execution": {"retry": Retry.NEVER}})
    slow = kit.Tool(lambda word: asyncio.sleep(99), name="slow", metadata={"durable_execution": {"timeout": 1}})
    options = {"capabilities": [kit.Forgiving()], "tool_options": {"retry": Retry(attempts=2)}}

    execution = await kit.runner(kit.agent(kit.scripted([]), fail, once, slow, **options)).run("fail:a once:b slow:c")

    assert [execution.operation(f"a.tool.{name}").attempts for name in ("fail", "once", "slow")] == [2, 1, 2]
    assert execution.result.startswith("re: failed: ConnectionError('a') failed: ConnectionError('b') failed: StepTime")


async def test_an_at_most_once_tool_is_not_run_again_after_a_crash(kit):
    options = {"durable_execution": {"at_most_once": True, "retry": Retry.NEVER}}
    runner = kit.runner(kit.agent(kit.scripted([]), kit.Tool(shout, metadata=options)))

    assert (await runner.crash(before="a.tool.shout").run("shout:a")).error.type == "StepInterruptedError"


@pytest.mark.parametrize(
    ("options", "durable", "said"),
    [({"retries": 1}, None, "has 'retries'"), ({"timeout": "1"}, None, "timeout"), ({}, False, "either a step")],
)
async def test_wrong_options_are_refused(options, durable, said, kit):
    tool = kit.Tool(shout, durable=durable, metadata={"durable_execution": options})

    error = (await kit.runner(kit.agent(kit.scripted([]), tool)).run("shout:a")).error

    assert (error.type, said in error.message) == ("UserError", True)
    with pytest.raises(TypeError, match="model_options= has 'key'"):
        kit.Durability(model_options={"key": "k"})


@pytest.mark.parametrize(("value", "said"), [(LARGE, "S3Offload"), (object(), "as JSON")], ids=["large", "no JSON"])
async def test_a_result_that_cannot_be_stored_fails_once(value, said, kit):
    execution = await kit.runner(kit.agent(kit.scripted([]), kit.Tool(lambda word: value, name="get"))).run("get:a")

    assert (execution.error.type, said in execution.error.message) == ("SerializationError", True)
    assert execution.operation("a.tool.get").attempts == 1


@pytest.mark.parametrize("where", ["handler", "agent"])
async def test_large_results_go_through_s3(where, kit, bucket):
    offload, asked = {"serializer": bucket.offload()}, []
    options = {"model_options": offload, "tool_options": offload} if where == "agent" else {}
    agent = kit.agent(kit.scripted(asked), kit.Tool(lambda word: LARGE, name="get"), **options)

    execution = await kit.runner(agent, **({} if options else offload)).run("get:a")

    assert (execution.result, len(asked), bucket.calls.count("PutObject")) == (f"re: {LARGE}", 2, 2)


async def test_what_a_delegate_used_counts_on_replay_too(kit):
    asked, requests = [], []
    delegate = kit.agent(kit.scripted(asked), shout)

    async def consult(ctx: kit.RunContext, word: str) -> str:
        return (await delegate.run(f"shout:{word}", usage=ctx.usage)).output

    agent = kit.agent(kit.scripted(asked), consult)

    @durable_execution
    async def workflow(event, ctx):
        requests.append((await agent.run("consult:a consult:b")).usage.requests)
        await ctx.wait(60)

    execution = await LocalRunner(workflow, strict=True).run()

    assert (requests, len(asked), len(kit.steps(execution))) == ([6, 6], 6, 4)


async def test_a_tools_events_come_with_its_result_so_that_a_crash_cannot_move_them(kit):
    @dataclass(kw_only=True)
    class Progress(kit.CustomEvent, name="test_progress"): ...

    async def work(ctx: kit.RunContext, word: str) -> str:
        await ctx.emit(Progress())
        await asyncio.sleep(5)
        return word

    heard = []

    async def listen(ctx, events):
        heard.extend([event async for event in events if isinstance(event, Progress)])

    runner = kit.runner(kit.agent(kit.scripted([]), work, event_stream_handler=listen))

    execution = await runner.crash(before="a.tool.work").run("work:a")

    assert (execution.result, len(heard)) == ("re: a", 1)


async def test_a_runs_timeout_is_on_the_workflows_clock(kit):
    agent = kit.agent(kit.scripted([]), shout, kit.Tool(nap, durable=False))

    @durable_execution
    async def workflow(event, ctx):
        await agent.run("shout:a nap:b", timeout=3600)

    execution = await LocalRunner(workflow, strict=True).run()

    assert (execution.error.type, execution.elapsed.seconds // 60) == ("RunTimedOut", 60)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
async def test_mcp_calls_are_steps_and_a_replay_connects_to_nothing(dynamic, kit):
    from fastmcp import FastMCP
    from pydantic_ai.mcp import MCPToolset

    server, ran, entries = FastMCP("words"), [], []

    @server.tool
    async def flip(word: str) -> str:
        ran.append(word)
        return word[::-1]

    class Watched(MCPToolset):
        async def __aenter__(self):
            entries.append(current_context())
            return await super().__aenter__()

    toolset = kit.DynamicToolset(lambda ctx: Watched(server), id="w", per_run_step=False)
    options = kit.SetToolMetadata(durable_execution={"at_most_once": True})
    agent = kit.agent(
        kit.scripted([]), toolsets=[toolset if dynamic else Watched(server, id="w")], capabilities=[options]
    )

    execution = await kit.runner(agent).crash(after="a.model").run("flip:ab flip:cd")

    assert (execution.result, sorted(ran), set(entries)) == ("re: ba dc", ["ab", "cd"], {None})
    assert kit.steps(execution)[:4] == ["a.list_tools.w", "a.model", "a.tool.flip", "a.tool.flip"]


async def test_a_def_hook_is_workflow_code_and_a_def_tool_has_a_thread(kit):
    def where(word: str) -> str:
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        return word

    agent, contexts = kit.agent(kit.scripted([]), where), []
    agent.instructions(lambda: contexts.append(current_context()))

    assert (await kit.runner(agent).run("where:a")).result == "re: a"
    assert contexts and None not in contexts


@pytest.mark.parametrize("how", ["run_sync", "thread", "toolset of a run", "own toolset"])
async def test_what_would_not_be_stored_is_refused_before_any_call(how, kit):
    class Own(kit.AbstractToolset):
        id = "own"
        get_tools = call_tool = None

    asked = []
    agent = kit.agent(kit.scripted(asked), toolsets=[Own()] if how == "own toolset" else [])

    def on_a_thread():
        return asyncio.run(agent.run("hi"))

    @durable_execution
    async def workflow(event, ctx):
        if how == "run_sync":
            agent.run_sync("hi")
        elif how == "thread":
            await asyncio.to_thread(on_a_thread)
        await agent.run("hi", toolsets=[kit.FunctionToolset([shout])] if how == "toolset of a run" else [])

    error = (await LocalRunner(workflow).run()).error

    said = {"run_sync": "await agent.run", "thread": "on a thread", "own toolset": "DynamicToolset"}
    assert said.get(how, "cannot be added at runtime") in error.message
    assert asked == []


async def test_in_a_step_the_whole_run_is_that_step(kit):
    agent = kit.agent(kit.scripted([]), shout)

    def whole(step, token):
        return asyncio.run(agent.run("shout:a")).output

    @durable_execution
    async def workflow(event, ctx):
        return await ctx.step(whole)

    execution = await LocalRunner(workflow).run()

    assert (execution.result, kit.steps(execution)) == ("re: A", ["whole"])


def test_without_the_library_the_error_names_the_extra():
    script = "import sys; sys.modules['pydantic_ai'] = None; import durable_execution.integrations.pydantic_ai"

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert "pip install 'lambda-durable-asyncio[pydantic-ai]'" in done.stderr
