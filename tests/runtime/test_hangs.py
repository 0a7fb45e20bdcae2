"""Code that swallows or sends cancels, and faults in the SDK itself, all end in a reply."""

import asyncio
import gc
import subprocess
import sys

import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError, Retry
from durable_execution.operations import child
from durable_execution.operations.batch import Batch
from durable_execution.operations.child import ChildContext
from durable_execution.operations.execution import HandlerRun
from durable_execution.runtime.aio.timers import Timer
from durable_execution.runtime.work.attempts import Attempt
from tests.runtime.support import decision, echo, invocation_errors, run


async def limited(ctx):
    async with asyncio.timeout(600):
        await ctx.wait(60)


async def stubborn(attempt, ctx):
    while True:
        try:
            return await attempt(ctx)
        except:  # noqa: E722
            continue


ATTEMPTS = {
    "wait": lambda ctx: ctx.wait(60),
    "keyed": lambda ctx: ctx.wait(60, key="pause"),
    "sleep": lambda ctx: asyncio.sleep(60),
    "timeout": limited,
    "gather": lambda ctx: asyncio.gather(ctx.wait(60), ctx.wait(60)),
    "nested": lambda ctx: stubborn(limited, ctx),
    "child": lambda ctx: ctx.run_in_child_context(lambda child, token: child.wait(60)),
    "in a child": lambda ctx: ctx.run_in_child_context(lambda child, token: stubborn(limited, child)),
}


@pytest.mark.parametrize("kind", ATTEMPTS)
async def test_a_loop_that_catches_everything_does_not_hang_a_suspension(kind, capsys):
    async def workflow(event, ctx):
        await stubborn(ATTEMPTS[kind], ctx)
        return "done"

    execution = await run(workflow)
    gc.collect()

    assert (execution.result, execution.invocations) == ("done", 2)
    assert "Write `except Exception:`" in capsys.readouterr().out


async def test_a_body_that_catches_everything_does_not_hang_either():
    async def workflow(event, ctx):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ctx.step(lambda *_: stubborn(asyncio.sleep, 600)), 1)

    assert (await run(workflow)).status == "SUCCEEDED"
    gc.collect()


async def test_a_loop_that_catches_a_refusal_ends_in_that_refusal():
    async def workflow(event, ctx):
        for each in asyncio.as_completed([stubborn(ATTEMPTS["wait"], ctx)]):
            await each

    assert (await run(workflow)).error.type == "NonDeterminismError"


async def test_a_loop_that_outlives_its_context_fails_the_execution():
    async def child(ctx, token):
        async def beat():
            while True:
                await stubborn(ATTEMPTS["wait"], ctx)

        asyncio.create_task(beat())  # noqa: RUF006
        await ctx.wait(5)

    async def workflow(event, ctx):
        await ctx.run_in_child_context(child)

    error = (await run(workflow)).error

    assert error.type == "DeadlockError"
    assert "swallowed" in error.message and __file__ in error.message


async def test_a_long_cleanup_is_no_such_loop():
    async def child(ctx, token):
        async def lease():
            try:
                await ctx.wait(600)
            finally:
                for number in range(150):
                    await ctx.step(echo, number)

        asyncio.create_task(lease())  # noqa: RUF006
        await ctx.wait(5)

    async def workflow(event, ctx):
        await ctx.run_in_child_context(child)

    assert (await run(workflow)).status == "SUCCEEDED"


def test_such_a_loop_does_not_hang_the_end_of_the_process():
    script = (
        "import asyncio\n"
        "from tests.runtime.test_hangs import limited, run, stubborn\n"
        "async def workflow(event, ctx): await stubborn(limited, ctx)\n"
        "print(asyncio.run(run(workflow)).status)"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).endswith("SUCCEEDED\n")


@pytest.mark.parametrize("awaits_them", [False, True])
async def test_cancelling_all_tasks_reaches_only_workflow_code(awaits_them):
    async def decide(ctx):
        for operation in (ctx.wait(100), ctx.step(echo, 1, 100), ctx.step(echo, 1, 1)):
            asyncio.create_task(operation)  # noqa: RUF006
        await ctx.step(echo, 1, 1)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        if awaits_them:
            await asyncio.gather(*others, return_exceptions=True)
        return len(others), await ctx.step(echo, "after")

    assert await decision(decide, latency=0.01) == (2, "after")


async def test_a_body_that_cancels_all_tasks_fails_the_execution():
    async def tidy_up(step, token):
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    async def workflow(event, ctx):
        await ctx.step(tidy_up)

    assert (await run(workflow)).error.type == "CancelledError"


def deep_group(*_):
    error = ValueError()
    for _ in range(3000):
        error = ExceptionGroup("again", [error])
    raise error


@pytest.mark.parametrize(
    "raise_it",
    [lambda ctx: ctx.step(deep_group, retry=Retry.NEVER), lambda ctx: ctx.run_in_child_context(deep_group), deep_group],
    ids=["step", "context", "handler"],
)
async def test_a_group_of_any_depth_is_an_ordinary_failure(raise_it):
    async def workflow(event, ctx):
        await raise_it(ctx)

    execution = await run(workflow)

    assert (execution.error.type, execution.invocations) == ("ExceptionGroup", 1)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (Attempt, "_judge"),
        (child, "round_trip"),
        (ChildContext, "_close"),
        (Batch, "_count"),
        (Timer, "deliver"),
        (HandlerRun, "_was_cancelled"),
    ],
    ids=lambda part: getattr(part, "__name__", part),
)
async def test_an_error_inside_the_sdk_ends_the_invocation(owner, name, monkeypatch):
    original = getattr(owner, name)

    def broken(*_):
        setattr(owner, name, original)
        raise MemoryError("once")

    async def flaky(step, token):
        if step.attempt == 1:
            raise ConnectionError

    async def workflow(event, ctx):
        await ctx.map([1], lambda child, *_: child.step(flaky))
        await asyncio.sleep(0.1)
        return "done"

    monkeypatch.setattr(owner, name, broken)
    execution = await run(workflow)

    assert (execution.result, [error["ErrorType"] for error in invocation_errors(execution)]) == (
        "done",
        ["MemoryError"],
    )


@pytest.mark.parametrize("levels", [30, 400])
async def test_a_token_can_be_handed_down_any_number_of_levels(levels):
    async def level(ctx, token, left):
        return await (ctx.run_in_child_context(level, left - 1, token=token) if left else ctx.wait(600))

    async def workflow(event, ctx):
        source = CancellationTokenSource()
        source.cancel_after(5)
        with pytest.raises(OperationCanceledError):
            await level(ctx, source.token, levels)

    assert (await run(workflow)).status == "SUCCEEDED"
