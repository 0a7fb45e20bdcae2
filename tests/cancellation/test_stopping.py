"""How bodies and contexts are stopped, and what happens to those that do not stop."""

import asyncio
import contextlib
import threading

import pytest

from durable_execution import CancellationToken, CancellationTokenSource, OperationCanceledError, Retry

from .stories import SOON, Story, cancel_in, forever, logs, note, observe, operate, running_kinds


@running_kinds
async def test_no_body_starts_until_a_cancelled_one_has_stopped(kind):
    effects = []

    async def body(token):
        try:
            await forever()
        finally:
            await asyncio.sleep(3)
            effects.append("stopped")

    async def scenario(ctx):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SOON):
                await operate(kind, ctx, body)
        await note(ctx, effects, "next")

    await Story(scenario).outcome()
    assert effects == ["stopped", "next"]


@running_kinds
@pytest.mark.parametrize(("options", "grace"), [({}, 5), ({"cancel_grace": 2}, 2), ({"cancel_grace": 0}, 0)])
async def test_a_body_that_outlasts_the_grace_is_abandoned_and_writes_nothing(kind, options, grace, capsys):
    effects = []

    def deaf(token):
        CancellationToken().sleep(20)
        effects.append("returned")
        return "late"

    async def outlast(step, token):
        effects.append("next")
        await asyncio.sleep(30)

    async def scenario(ctx):
        outcome = await observe(operate(kind, ctx, deaf, token=cancel_in(SOON, CancellationTokenSource())))
        await ctx.step(outlast)
        return outcome

    story = Story(scenario, **options)
    assert await story.outcome() == "cancelled: stop"
    assert story.body_actions(kind) == ["START"]
    assert effects[0] == "next"
    assert story.seconds == pytest.approx(SOON + grace + 30, abs=0.3)
    [line] = logs(capsys, "WARNING", "ERROR")
    assert "Abandoned" in line["message"]
    assert "'subject'" in line["message"]


async def test_interrupt_false_leaves_a_coroutine_to_stop_by_itself():
    effects = []

    async def body(step, token):
        await asyncio.sleep(2)
        effects.append("finished its write")
        token.raise_if_cancelled()

    story = Story(lambda ctx: ctx.step(body, interrupt=False, token=cancel_in(SOON, CancellationTokenSource())))
    assert await story.outcome() == "cancelled: stop"
    assert effects == ["finished its write"]


async def test_interrupt_true_breaks_a_busy_thread():
    over, effects = threading.Event(), []

    # In a function of its own, as CPython may skip a `finally` that is in the same function as the loop.
    def keep_busy():
        while not over.is_set():
            pass

    async def scenario(ctx):
        source = CancellationTokenSource()

        def spin(step, token):
            try:
                source.cancel("stop")
                keep_busy()
            except Exception:
                effects.append("caught as an Exception")
            finally:
                left.set()

        await ctx.step(spin, interrupt=True, token=source.token)

    left, story = threading.Event(), Story(scenario)
    try:
        assert await story.outcome() == "cancelled: stop"
        assert left.wait(10)
    finally:
        over.set()
    assert effects == story.failures == []


async def test_a_thread_stuck_in_a_c_call_is_abandoned_and_never_runs_its_next_line(capsys):
    lock, left, effects = threading.Lock(), threading.Event(), []
    lock.acquire()

    def stuck(step, token):
        try:
            lock.acquire()
            effects.append("next line")
        finally:
            left.set()

    story = Story(lambda ctx: ctx.step(stuck, interrupt=True, token=cancel_in(SOON, CancellationTokenSource())))
    try:
        assert await story.outcome() == "cancelled: stop"
    finally:
        lock.release()
    assert left.wait(10)
    assert effects == []
    assert story.seconds < 4
    assert "Abandoned the step 'stuck'" in logs(capsys, "WARNING")[0]["message"]


BLOCKS = {
    "sleep": lambda: asyncio.sleep(3600),
    "event": lambda: asyncio.Event().wait(),
    "queue": lambda: asyncio.Queue().get(),
    "gather": lambda: asyncio.gather(asyncio.sleep(3600), asyncio.Event().wait()),
}


@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
@pytest.mark.parametrize("after", [SOON, 30])
async def test_a_blocked_context_has_its_task_cancelled(block, after):
    async def body(child, token):
        await block()

    story = Story(lambda ctx: ctx.run_in_child_context(body, token=cancel_in(after, CancellationTokenSource())))
    assert await story.outcome() == "cancelled: stop"
    assert story.seconds == pytest.approx(after, abs=1.1)


async def test_a_context_that_blocks_after_catching_the_cancel_is_cancelled_again():
    async def body(child, token):
        with contextlib.suppress(OperationCanceledError):
            await child.wait(3600)
        await asyncio.sleep(3600)

    story = Story(lambda ctx: ctx.run_in_child_context(body, token=cancel_in(SOON, CancellationTokenSource())))
    assert await story.outcome() == "cancelled: stop"
    assert story.seconds < 1


async def test_a_context_cancelled_as_a_task_may_clean_up_durably_beyond_the_grace():
    effects = []

    async def body(child, token):
        try:
            await child.wait(3600)
        finally:
            await child.wait(60)
            await note(child, effects, "release")

    async def scenario(ctx):
        async with asyncio.timeout(30):
            await ctx.run_in_child_context(body)

    story = Story(scenario)
    assert await story.outcome() == "TimeoutError"
    assert effects == ["release"]
    assert story.seconds == pytest.approx(90, abs=1.1)


async def test_a_failed_cleanup_is_not_hidden_by_the_cancellation():
    async def release(step, token):
        raise KeyError

    async def body(child, token):
        try:
            await child.wait(3600)
        finally:
            await child.step(release, retry=Retry.NEVER)

    async def scenario(ctx):
        async with asyncio.timeout(30):
            await ctx.run_in_child_context(body)

    story = Story(scenario)
    assert await story.outcome() == "KeyError"
    assert story.actions("body") == ["START", "FAIL"]


async def after_ten_seconds(event, context):
    await asyncio.sleep(10)
    return "done"


@pytest.mark.parametrize("kind", ["wait", "callback", "wait_for_callback", "invoke"])
@pytest.mark.parametrize("cancel_at", [0, 5, 15])
@pytest.mark.parametrize("held_open", [False, True])
async def test_of_a_completion_and_a_token_the_first_wins(kind, cancel_at, held_open):
    async def work(ctx, token):
        if kind == "wait":
            return await ctx.wait(10, token=token, name="subject") or "done"
        if kind == "invoke":
            return await ctx.invoke("slow", token=token, name="subject")
        if kind == "wait_for_callback":
            return await ctx.wait_for_callback(lambda *_: None, token=token, name="subject")
        return await (await ctx.create_callback(token=token, name="subject")).result()

    async def scenario(ctx):
        source = CancellationTokenSource()
        if cancel_at:
            cancel_in(cancel_at, source)
        else:
            source.cancel("stop")
        pause = ctx.step(lambda step, token: asyncio.sleep(20), name="busy") if held_open else ctx.wait(20)
        return (await asyncio.gather(observe(work(ctx, source.token)), pause))[0]

    story = Story(scenario, functions={"slow": after_ten_seconds})
    execution = await story.start()
    if cancel_at and "callback" in kind:
        callback = await execution.callback()
        await execution.advance(10)
        await callback.succeed("done")
    assert await story.outcome() == ("done" if cancel_at > 10 else "cancelled: stop")
    assert bool(story.actions("subject")) == bool(cancel_at)
    assert story.failures == []
