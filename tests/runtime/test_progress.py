"""A workflow moves on, or fails with the reason. It never hangs."""

import asyncio
import contextlib
import itertools
import socket
import threading

import pytest

from durable_execution import Retry, durable_execution
from durable_execution.testing import LocalRunner
from tests.runtime.support import decision, echo, run, took, watch


async def test_an_open_callback_is_polled_each_second_while_a_step_runs():
    @durable_execution
    async def handler(event, ctx):
        callback = await ctx.create_callback()
        await asyncio.gather(callback.result(), ctx.step(echo, 1, 5.5))

    runner = LocalRunner(handler)
    calls = watch(runner)
    await (await runner.start()).advance(60)

    assert [call["at"] for call in calls if not call["Updates"]] == pytest.approx([1, 2, 3, 4, 5], abs=0.05)


async def test_a_step_alone_is_not_polled_for():
    runner = LocalRunner(durable_execution(slow_step))
    calls = watch(runner)
    await runner.run()

    assert [len(call["Updates"]) for call in calls] == [1, 1]


async def slow_step(event, ctx):
    await ctx.step(echo, 1, 30)


async def test_a_wait_ends_on_time_beside_a_busy_step():
    async def workflow(event, ctx):
        busy = asyncio.create_task(ctx.step(echo, 1, 600))
        await ctx.wait(3)
        busy.cancel()

    execution = await run(workflow)

    assert execution.invocations == 1
    assert took(execution, 3)


async def test_a_retry_starts_on_time_beside_a_busy_step():
    async def flaky(step, token):
        if step.attempt == 1:
            raise ConnectionError

    async def workflow(event, ctx):
        busy = asyncio.create_task(ctx.step(echo, 1, 600))
        await ctx.step(flaky, retry=Retry(delay=4, jitter=False))
        busy.cancel()

    execution = await run(workflow)

    assert (execution.status, execution.invocations) == ("SUCCEEDED", 1)
    assert took(execution, 4)


async def test_a_deadlock_fails_and_names_what_is_awaited():
    async def consumer():
        await asyncio.Queue().get()

    async def workflow(event, ctx):
        await ctx.step(echo, 1)
        with contextlib.suppress(Exception):
            await asyncio.gather(consumer(), asyncio.Event().wait())

    execution = await run(workflow)

    assert execution.error.type.endswith("DeadlockError")
    assert "consumer (test_progress.py:" in execution.error.message
    assert "Queue.get" in execution.error.message
    assert took(execution, 0)


async def test_a_callback_that_nobody_awaits_does_not_hide_a_deadlock():
    async def workflow(event, ctx):
        await ctx.create_callback()
        await asyncio.Event().wait()

    assert "Event.wait" in (await run(workflow)).error.message


async def test_an_event_that_only_a_skipped_body_sets_is_explained():
    async def workflow(event, ctx):
        ready = asyncio.Event()

        async def prepare(step, token):
            ready.set()

        await ctx.step(prepare)
        await ready.wait()
        await ctx.wait(5)

    execution = await run(workflow)

    assert execution.invocations == 2
    assert "skipped on replay" in execution.error.message


async def test_a_busy_loop_fails_and_names_its_line(monkeypatch):
    monkeypatch.setattr("durable_execution.runtime.loop.queues.SPIN_LIMIT", 1000)
    unwound = []

    async def workflow(event, ctx):
        task = asyncio.create_task(ctx.step(echo, 1))
        try:
            while not task.done():
                await asyncio.sleep(0)
        finally:
            unwound.append(True)

    execution = await run(workflow)

    assert execution.error.type.endswith("DeadlockError")
    assert "workflow (test_progress.py:" in execution.error.message
    assert "asyncio.sleep(0)" in execution.error.message
    assert unwound == [True]


async def test_polling_a_task_with_short_sleeps_replays():
    async def decide(ctx):
        task, polls = asyncio.create_task(ctx.step(echo, 1, 0.95)), itertools.count()
        while not task.done():
            next(polls)
            await asyncio.sleep(0.1)
        return next(polls)

    assert await decision(decide) == 10


@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.parametrize("call", [lambda ctx: ctx.step(echo, 1), lambda ctx: ctx.wait(1), lambda ctx: ctx.now()])
async def test_a_durable_call_from_a_body_fails_the_execution_at_once(call, blocking):
    attempts = []

    async def workflow(event, ctx):
        def on_thread(step, token):
            attempts.append(step.attempt)
            with contextlib.suppress(Exception):
                call(ctx)

        async def on_loop(step, token):
            on_thread(step, token)

        await ctx.step(on_thread if blocking else on_loop, name="outer")

    execution = await run(workflow)

    assert execution.error.type.endswith("NonDeterminismError")
    assert "inside the step 'outer'" in execution.error.message
    assert "run_in_child_context" in execution.error.message
    assert attempts == [1]


async def test_an_operation_made_by_workflow_code_cannot_be_awaited_in_a_body():
    async def workflow(event, ctx):
        inner = ctx.step(echo, 1, name="inner")

        async def outer(step, token):
            return await inner

        return await ctx.step(outer)

    execution = await run(workflow)

    assert execution.status == "FAILED"
    assert "inside the step 'outer'" in execution.error.message


async def test_a_durable_call_from_a_thread_fails_the_execution():
    async def workflow(event, ctx):
        await asyncio.to_thread(ctx.wait, 1)

    execution = await run(workflow)

    assert execution.error.type.endswith("NonDeterminismError")
    assert "in a thread" in execution.error.message


async def test_a_context_kept_from_an_earlier_invocation_is_refused():
    kept = []

    async def workflow(event, ctx):
        kept.append(ctx)
        await ctx.wait(5)
        await kept[0].step(echo, 1)

    assert "earlier invocation" in (await run(workflow)).error.message


async def test_a_thread_in_workflow_code_runs_on_every_replay_with_a_warning(capsys):
    async def decide(ctx):
        return await ctx.step(echo, await asyncio.to_thread(sum, [1, 2]))

    assert await decision(decide) == 3
    assert "a thread, which is not durable" in capsys.readouterr().out


async def test_a_thread_that_waits_for_a_step_does_not_hang():
    async def workflow(event, ctx):
        stepped = threading.Event()

        async def release(step, token):
            stepped.set()

        return await asyncio.gather(asyncio.to_thread(stepped.wait, 30), ctx.step(release))

    assert (await run(workflow)).result == [True, None]


async def test_a_loopback_socket_in_workflow_code_does_not_hang():
    async def greet(reader, writer):
        writer.write(await reader.readline())
        writer.close()
        await writer.wait_closed()

    async def decide(ctx):
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"hello\n")
        line = await reader.readline()
        writer.close()
        await writer.wait_closed()
        return await ctx.step(echo, line.decode())

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        assert await decision(decide) == "hello\n"


async def test_a_silent_socket_in_workflow_code_does_not_prevent_suspension(monkeypatch):
    monkeypatch.setattr("durable_execution.runtime.suspension._SOCKET_SECONDS", 0.05)

    async def workflow(event, ctx):
        ours, theirs = socket.socketpair()
        with theirs:
            _, writer = await asyncio.open_connection(sock=ours)
            try:
                await ctx.wait(3600)
            finally:
                writer.close()

    execution = await run(workflow)

    assert (execution.status, execution.invocations) == ("SUCCEEDED", 2)
