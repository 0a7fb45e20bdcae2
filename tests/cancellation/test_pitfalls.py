"""Situations in which cancellation and suspension commonly go wrong."""

import asyncio
import contextlib
import gc

import pytest

from durable_execution import CancellationTokenSource, NonDeterminismError, durable_execution
from durable_execution.testing import LocalRunner

from ..operations.harness import updates_sent
from . import service
from .stories import SOON, Story, cancel_in, every_kind, forever, logs, note, observe, operate, running_kinds


@pytest.mark.parametrize("first", ["step", "at most once", "callback", "wait"])
@pytest.mark.parametrize("how", ["token", "task"])
async def test_a_cancel_before_start_is_acknowledged_stops_what_follows(first, how):
    async def sequence(ctx, token):
        if first == "callback":
            await ctx.create_callback(name="first", token=token)
        elif first == "wait":
            await ctx.wait(5, name="first", token=token)
        else:
            await ctx.step(forever, name="first", token=token, at_most_once=first != "step")
        await ctx.wait(5, name="second", token=token)

    async def scenario(ctx):
        source = CancellationTokenSource()
        task = asyncio.create_task(sequence(ctx, source.token))
        if how == "token":
            sources.append(source)
        else:
            asyncio.get_running_loop().call_later(0.05, task.cancel)
        await asyncio.wait([task])
        return task.cancelled() or type(task.exception()).__name__

    def cancel_in_flight(send):
        for source in sources:
            source.cancel("stop")
        return send()

    sources, story = [], Story(scenario, latency=SOON)
    service.on_update(story.runner, "first", "START", cancel_in_flight)
    assert await story.outcome() == ("OperationCanceledError" if how == "token" else True)
    assert story.actions("first")[0] == "START"
    assert story.actions("second") == []


@pytest.mark.parametrize("suspends", [False, True])
async def test_work_that_beats_its_timeout_does_not_wait_for_the_timer(suspends, caplog):
    @durable_execution
    async def handler(event, ctx):
        async with asyncio.timeout(3600):
            await (ctx.wait(5) if suspends else note(ctx, [], "quick"))

    execution = await LocalRunner(handler).run()
    gc.collect()
    assert execution.status == "SUCCEEDED"
    assert execution.elapsed.total_seconds() < 6
    assert caplog.records == []


async def test_cancelling_four_steps_is_quiet_and_leaves_an_enclosing_timeout_working(capsys, caplog):
    async def scenario(ctx):
        async with asyncio.timeout(10):
            steps = asyncio.gather(*(ctx.step(forever, name=f"step {index}") for index in range(4)))
            await asyncio.sleep(1)
            steps.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await steps
            await ctx.wait(3600)

    story = Story(scenario)
    assert await story.outcome() == "TimeoutError"
    sent = [(update["Id"], update["Action"]) for update in story.updates]
    assert len(sent) == len(set(sent))
    assert logs(capsys, "WARNING", "ERROR") == caplog.records == []


async def test_cancelling_one_waiter_leaves_a_callback_to_the_other():
    async def scenario(ctx):
        callback = await ctx.create_callback()
        first, second = (asyncio.create_task(callback.result()) for _ in range(2))
        await ctx.wait(5)
        first.cancel()
        return await second, first.cancelled()

    assert await Story(scenario).outcome() == ("value", True)


@running_kinds
async def test_a_bodys_cleanup_runs_once_and_to_its_end(kind):
    effects = []

    async def body(token):
        try:
            await forever()
        except asyncio.CancelledError:
            await asyncio.sleep(1)
            effects.append(token.reason)
            raise

    async def scenario(ctx):
        async with asyncio.timeout(0.4):  # a second cancellation, during the cleanup
            await operate(kind, ctx, body, token=cancel_in(SOON, CancellationTokenSource()))

    story = Story(scenario)
    assert await story.outcome() == "cancelled: stop"
    assert effects == ["stop"]
    assert story.failures == []


async def test_a_step_in_finally_runs_once_after_the_work_and_never_from_the_collector():
    effects, unwound = [], []

    async def scenario(ctx):
        try:
            await ctx.wait(30)
            await note(ctx, effects, "use")
        finally:
            unwound.append(1)
            await note(ctx, effects, "release")

    story = Story(scenario)
    await story.start()
    assert (effects, unwound) == ([], [1])
    await story.outcome()
    gc.collect()
    assert (effects, unwound) == (["use", "release"], [1, 1, 1])


@pytest.mark.parametrize("kind", ["context", "check"])
async def test_a_service_outage_does_not_fail_the_operation_that_it_passes_through(kind):
    runs = []

    async def body(token):
        runs.append(1)
        try:
            await asyncio.sleep(10 if kind == "check" else SOON)
        except BaseException as error:
            raise RuntimeError("wrapped") from error
        return "value"

    def scenario(ctx):
        invocations.append(1)
        return operate(kind, ctx, body)

    invocations, story = [], Story(scenario)
    service.fail_calls(story.runner, lambda: len(invocations) == 1)
    assert await story.outcome() == "value"
    assert runs == [1, 1]
    assert story.failures == []


@every_kind
@pytest.mark.parametrize("wrapped", [False, True])
async def test_non_determinism_fails_the_execution_but_not_the_operation(kind, wrapped):
    async def body(token):
        error = NonDeterminismError("diverged")
        if wrapped:
            raise RuntimeError("wrapped") from error
        raise error

    story = Story(lambda ctx: operate(kind, ctx, body))
    execution = await (await story.start()).wait()
    assert execution.error.type == "NonDeterminismError"
    assert story.failures == story.outcomes == []


@running_kinds
async def test_a_stopped_execution_fires_all_tokens_at_the_first_refused_checkpoint(kind):
    effects = []

    async def body(token):
        try:
            await forever()
        finally:
            effects.append(token.reason)

    async def chain(ctx):
        await ctx.step(lambda step, token: asyncio.sleep(5), name="short")
        await note(ctx, effects, "never")

    execution = await Story(lambda ctx: asyncio.gather(operate(kind, ctx, body), chain(ctx))).start()
    await execution.stop()
    await execution.advance(6)
    assert execution.status == "STOPPED"
    assert effects == ["checkpoint failed"]


@pytest.mark.parametrize("at_most_once", [False, True])
async def test_a_step_that_lost_to_a_timeout_never_starts_again(at_most_once):
    starts = []

    async def slow(step, token):
        starts.append(1)
        await asyncio.sleep(20)

    async def scenario(ctx):
        outcome = await observe(asyncio.wait_for(ctx.step(slow, at_most_once=at_most_once), 0.1))
        for _ in range(3):
            await ctx.wait(5)
        return outcome

    story = Story(scenario)
    assert await story.outcome() == "TimeoutError"
    assert starts == [1]
    assert story.failures == []


async def test_a_callback_beats_a_busy_step_within_one_poll():
    async def scenario(ctx):
        callback = await ctx.create_callback()
        busy = ctx.step(lambda step, token: token.sleep(20), name="busy")
        tasks = [asyncio.create_task(callback.result()), asyncio.create_task(busy)]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        pending.pop().cancel()
        return done.pop().result()

    story = Story(scenario)
    execution = await story.start()
    await (await execution.callback()).succeed("answer")
    assert await story.outcome() == "answer"
    assert story.seconds < 1.3


@pytest.mark.parametrize("ending", ["returns", "suspends"])
@pytest.mark.parametrize("blocking", [False, True])
async def test_a_step_in_flight_has_no_effect_after_the_reply(ending, blocking):
    effects = []

    def plain(step, token):
        for _ in range(100):
            token.sleep(1)
            effects.append(1)

    async def coroutine(step, token):
        for _ in range(100):
            await asyncio.sleep(1)
            effects.append(1)

    @durable_execution(suspend_grace=0)
    async def handler(event, ctx):
        task = asyncio.create_task(ctx.step(plain if blocking else coroutine))
        await ctx.step(lambda step, token: asyncio.sleep(2.5), name="main")
        if ending == "suspends":
            await ctx.wait(3600)
        return task.done()

    runner = LocalRunner(handler)
    updates = updates_sent(runner)
    execution = await runner.start()
    await execution.advance(2.6)
    at_reply = list(updates)
    await execution.advance(200)
    assert effects == [1, 1]
    assert updates == at_reply
