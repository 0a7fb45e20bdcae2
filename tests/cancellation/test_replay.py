"""Wherever a cancel comes from, every replay sees it at the same point."""

import asyncio
import contextlib
import threading

import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError, durable_execution
from durable_execution.testing import LocalRunner

from . import service
from .stories import SOON, Story, cancel_in, every_kind, forever, note, observe, operate


async def test_a_cancel_by_workflow_code_writes_nothing():
    async def scenario(ctx):
        source = CancellationTokenSource()
        loser = asyncio.create_task(ctx.step(forever, token=source.token))
        await note(ctx, [], "winner")
        source.cancel("lost")
        return source.token.reason, await observe(loser)

    story = Story(scenario)
    assert await story.outcome() == ("lost", "cancelled: lost")
    assert {update.get("Name") for update in story.updates} == {"forever", "winner", "replay"}


def fire(origin, ctx, source):
    async def on_the_loop(token):
        source.cancel("stop")
        return "value"

    def on_a_thread(token):
        source.cancel("stop")

    def on_its_own_thread(token):
        thread = threading.Thread(target=source.cancel, args=["stop"])
        thread.start()
        thread.join()

    kind, body = {
        "blocking step": ("step", on_a_thread),
        "thread": ("step", on_its_own_thread),
    }.get(origin, (origin, on_the_loop))
    return operate(kind, ctx, body, name="canceller")


every_origin = pytest.mark.parametrize("origin", ["step", "blocking step", "thread", "check", "submitter", "context"])


@every_origin
@pytest.mark.parametrize("crash", [None, "before", "after"])
@pytest.mark.parametrize("latency", [0, 0.05])
async def test_a_cancel_from_elsewhere_is_recorded_no_later_than_its_cancellers_outcome(origin, crash, latency):
    async def scenario(ctx):
        source = CancellationTokenSource()
        victim = asyncio.create_task(observe(ctx.step(forever, token=source.token)))
        before = source.token.is_cancelled
        await fire(origin, ctx, source)
        return before, source.token.reason, await victim

    story = Story(scenario, latency=latency)
    if crash:
        story.runner.crash(**{crash: "canceller"})
    assert await story.outcome() == (False, "stop", "cancelled: stop")
    assert len(story.cancel_records) == 1
    assert story.failures == []


@every_origin
async def test_a_cancel_survives_the_pruning_of_the_context_that_made_it(origin):
    async def scenario(ctx):
        source = CancellationTokenSource()
        await ctx.run_in_child_context(lambda child, token: fire(origin, child, source), name="pruned")
        return await observe(ctx.wait(60, token=source.token))

    story = Story(scenario)
    assert await story.outcome() == "cancelled: stop"
    assert [record.parent_id for record in story.cancel_records] == [None]


async def test_the_record_sits_under_the_context_that_made_the_source():
    async def owner(child, token):
        source = CancellationTokenSource()
        await fire("context", child, source)
        await child.wait(5)
        return source.token.reason

    story = Story(lambda ctx: ctx.run_in_child_context(owner))
    assert await story.outcome() == "stop"
    assert [record.parent_id for record in story.cancel_records] == [story.execution.operation("owner").id]


async def test_bodies_hear_a_cancel_at_once_and_workflow_code_once_it_is_stored():
    events = []

    async def scenario(ctx):
        source = CancellationTokenSource()

        async def canceller(step, token):
            await asyncio.sleep(SOON)
            source.cancel("stop")
            events.append(("body", source.token.is_cancelled))
            await asyncio.sleep(5)

        task = asyncio.create_task(ctx.step(canceller))
        await source.token.wait()
        events.append(("workflow", len(story.cancel_records)))
        await task

    story = Story(scenario, latency=0.02)
    await story.outcome()
    assert events == [("body", True), ("workflow", 1), ("workflow", 1)]


@every_kind
@pytest.mark.parametrize("linked", [False, True])
async def test_an_outside_token_is_recorded_so_that_a_new_process_agrees(kind, linked):
    sources = [CancellationTokenSource()]

    async def body(token):
        if len(sources) == 1:
            thread = threading.Thread(target=sources[0].cancel, args=["shutdown"])
            thread.start()
            thread.join()
            sources.append(CancellationTokenSource())
        await forever()

    def scenario(ctx):
        token = sources[-1].token
        return operate(kind, ctx, body, token=CancellationTokenSource(token).token if linked else token)

    story = Story(scenario)
    assert await story.outcome() == "cancelled: shutdown"
    assert len(story.cancel_records) == 1


async def test_an_outside_token_that_fires_during_a_suspension_does_not_rewrite_the_past():
    outside, effects = CancellationTokenSource(), []

    async def scenario(ctx):
        token = CancellationTokenSource(outside.token).token
        await note(ctx, effects, "first", token=token)
        early = token.is_cancelled
        await ctx.wait(30)
        return early, await observe(note(ctx, effects, "second", token=token))

    story = Story(scenario)
    await story.start()
    outside.cancel("shutdown")
    assert await story.outcome() == (False, "cancelled: shutdown")
    assert effects == ["first"]


@pytest.mark.parametrize("seconds", [0, SOON, 30, 86_400])
async def test_cancel_after_is_durable(seconds):
    def scenario(ctx):
        source = CancellationTokenSource()
        source.cancel_after(seconds)
        return ctx.wait(7 * 86_400, token=source.token)

    story = Story(scenario)
    assert await story.outcome() == f"cancelled: timed out after {seconds} s"
    assert story.seconds == pytest.approx(seconds, abs=1.1)


async def test_cancel_after_counts_across_suspensions_and_can_be_replaced():
    async def scenario(ctx):
        source, rounds = CancellationTokenSource(), 0
        source.cancel_after(5)
        source.cancel_after(35)
        with contextlib.suppress(OperationCanceledError):
            while rounds < 10:
                await ctx.wait(10, token=source.token)
                rounds += 1
        return rounds

    assert await Story(scenario).outcome() == 3


async def test_leaving_a_source_drops_its_timer_at_no_cost():
    async def scenario(ctx):
        with CancellationTokenSource() as source:
            source.cancel_after(5)
            await note(ctx, [], "quick", token=source.token)
        await ctx.wait(10, name="pause")
        return source.token.is_cancelled

    story = Story(scenario)
    assert await story.outcome() is False
    assert [operation.name for operation in story.execution.operations] == ["quick", "pause", "replay"]


@pytest.mark.parametrize("origin", ["workflow", "step"])
async def test_cancel_errors_come_in_position_order_however_slowly_bodies_stop(origin):
    async def slow_to_stop(step, token, seconds):
        try:
            await forever()
        finally:
            await asyncio.sleep(seconds)

    async def scenario(ctx):
        source, order = CancellationTokenSource(), []

        async def track(label, awaitable):
            await observe(awaitable)
            order.append(label)

        async def cancel():
            await asyncio.sleep(SOON)
            if origin == "workflow":
                source.cancel()
            else:
                await fire(origin, ctx, source)

        await asyncio.gather(
            track("a", ctx.step(slow_to_stop, 3, token=source.token)),
            track("b", ctx.wait(60, token=source.token)),
            track("c", ctx.step(slow_to_stop, 2, token=source.token)),
            track("d", ctx.step(slow_to_stop, 0, token=source.token)),
            track("unrelated", ctx.step(lambda step, token: asyncio.sleep(1), name="unrelated")),
            cancel(),
        )
        return order

    assert await Story(scenario).outcome() == ["a", "b", "c", "d", "unrelated"]


@every_kind
@pytest.mark.parametrize("offset", [-0.06, -0.02, -0.001, 0, 0.001, 0.02, 0.06])
async def test_a_cancel_that_arrives_with_the_result_is_settled_as_history_says(kind, offset):
    async def body(token):
        await asyncio.sleep(SOON + offset)
        return "value"

    story = Story(lambda ctx: operate(kind, ctx, body, token=cancel_in(SOON, CancellationTokenSource())), latency=0.03)
    outcome = await story.outcome()
    assert outcome == ("value" if "SUCCEED" in story.actions("subject") else "cancelled: stop")


async def test_a_cancel_whose_record_is_refused_is_never_seen_by_workflow_code():
    calls = []

    async def scenario(ctx):
        source = CancellationTokenSource()

        async def canceller(step, token):
            calls.append(1)
            if len(calls) == 1:
                source.cancel("first run only")

        await ctx.step(canceller)
        return source.token.is_cancelled

    story = Story(scenario)
    service.on_update(story.runner, None, "SUCCEED", service.refuse)
    assert await story.outcome() is False
    assert calls == [1, 1]


@pytest.mark.parametrize("reason", [None, "", "é\n" * 5, "x" * 300_000], ids=["none", "empty", "text", "huge"])
async def test_any_reason_can_be_recorded(reason):
    async def scenario(ctx):
        source = CancellationTokenSource()
        await ctx.step(lambda step, token: source.cancel(reason), name="canceller")
        return source.token.is_cancelled, source.token.reason

    assert await Story(scenario).outcome() == (True, reason and reason[:1024])


async def test_an_escaping_cancel_error_fails_the_execution_as_what_it_is():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(60, token=cancel_in(5, CancellationTokenSource(), "too slow"))

    error = (await LocalRunner(handler).run()).error
    assert (error.type, error.exception.reason) == ("OperationCanceledError", "too slow")
