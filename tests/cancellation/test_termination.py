"""The end of an invocation reaches every body, and is invisible in history."""

import asyncio
import contextlib

import pytest

from durable_execution import CancellationTokenSource, Retry, TerminationReason, durable_execution
from durable_execution.testing import LocalRunner

from ..operations.harness import updates_sent
from . import service
from .stories import SOON, Story, every_kind, forever, note, operate, running_kinds


class Watched:
    """A body that runs until it is stopped the first time, and returns at once when it runs again."""

    def __init__(self):
        self.reasons = []

    def body(self, kind, blocking):
        def plain(token):
            if not self.reasons:
                try:
                    token.sleep(600)
                finally:
                    self.reasons.append(token.reason)
            return "value"

        async def coroutine(token):
            if not self.reasons:
                try:
                    await asyncio.Event().wait()
                finally:
                    self.reasons.append(token.reason)
            return "value"

        return plain if blocking and kind != "context" else coroutine


async def fails_once(step, token):
    if step.attempt == 1:
        raise KeyError


async def answered(ctx):
    return await (await ctx.create_callback()).result()


async def slow_function(event, context):
    await asyncio.sleep(30)


SUSPENDERS = {
    TerminationReason.WAIT_SCHEDULED: lambda ctx: ctx.wait(30),
    TerminationReason.CALLBACK_PENDING: answered,
    TerminationReason.RETRY_SCHEDULED: lambda ctx: ctx.step(fails_once, retry=Retry(delay=30, jitter=False)),
    TerminationReason.INVOKE_PENDING: lambda ctx: ctx.invoke("slow"),
}
BODIES = [(kind, blocking) for kind in ("step", "check", "submitter") for blocking in (False, True)]


@pytest.mark.parametrize("reason", SUSPENDERS)
@pytest.mark.parametrize("grace", [0, 3])
@pytest.mark.parametrize(("kind", "blocking"), [*BODIES[:4], ("context", False)])
async def test_a_suspension_tears_a_body_down_to_run_again_on_resume(kind, blocking, grace, reason):
    watched = Watched()

    async def scenario(ctx):
        return (await asyncio.gather(operate(kind, ctx, watched.body(kind, blocking)), SUSPENDERS[reason](ctx)))[0]

    story = Story(scenario, suspend_grace=grace, functions={"slow": slow_function})
    execution = await story.start()
    if grace and kind != "context":
        await execution.advance(grace - 0.5)
        assert watched.reasons == []
        await execution.advance(1)
    assert watched.reasons == [reason]
    assert watched.reasons[0] is reason
    assert await story.outcome() == "value"
    assert story.actions("subject") == ["START", "SUCCEED"]


@pytest.mark.parametrize(("kind", "blocking"), [*BODIES, ("context", False)])
@pytest.mark.parametrize(
    ("reason", "fault"),
    [
        (TerminationReason.CHECKPOINT_FAILED, lambda story, send: service.refuse(send)),
        (TerminationReason.CHECKPOINT_TOKEN_WITHHELD, service.pause),
    ],
)
async def test_a_checkpoint_fault_reaches_a_body(kind, blocking, reason, fault):
    watched = Watched()

    async def other(ctx):
        await asyncio.sleep(SOON)
        await note(ctx, [], "other")
        await ctx.wait(1)

    async def scenario(ctx):
        return (await asyncio.gather(operate(kind, ctx, watched.body(kind, blocking)), other(ctx)))[0]

    story = Story(scenario)
    service.on_update(story.runner, "other", "SUCCEED", lambda send: fault(story, send))
    assert await story.outcome() == "value"
    assert watched.reasons == [reason]
    assert story.failures == []


@pytest.mark.parametrize(("kind", "blocking"), [*BODIES, ("context", False)])
@pytest.mark.parametrize("ending", ["returns", "raises", "misuses the context"])
async def test_the_handlers_end_reaches_a_body(kind, blocking, ending):
    watched = Watched()

    @durable_execution
    async def handler(event, ctx):
        task = asyncio.create_task(operate(kind, ctx, watched.body(kind, blocking)))
        await asyncio.sleep(SOON)
        if ending == "raises":
            raise KeyError
        if ending == "misuses the context":
            await ctx.step(lambda step, token: ctx.wait(1), name="nested")
        return task.done()

    runner = LocalRunner(handler)
    updates = updates_sent(runner)
    execution = await runner.run()
    assert execution.status == ("SUCCEEDED" if ending == "returns" else "FAILED")
    fault = ending == "misuses the context"
    assert watched.reasons == [TerminationReason.WORKFLOW_FAULT if fault else TerminationReason.HANDLER_FINISHED]
    assert not {"FAIL", "RETRY"} & {update["Action"] for update in updates}
    assert execution.elapsed.total_seconds() < 1


@pytest.mark.parametrize(
    ("kind", "grace"),
    [("submitter", 0), ("submitter", 3), ("at most once", 0), ("at most once", 3), ("step", None), ("check", None)],
)
async def test_a_suspension_waits_for_protected_bodies_and_by_default_for_all(kind, grace):
    events = []

    async def body(*args):
        events.append("began")
        await asyncio.sleep(10)
        events.append(args[-1].reason)
        return "value"

    async def scenario(ctx):
        work = ctx.step(body, at_most_once=True) if kind == "at most once" else operate(kind, ctx, body)
        return (await asyncio.gather(work, ctx.wait(60)))[0]

    assert await Story(scenario, suspend_grace=grace).outcome() == "value"
    assert events == ["began", None]


@running_kinds
async def test_suspend_grace_counts_only_while_something_is_awaited_from_the_service(kind):
    calls = []

    async def body(token):
        calls.append(1)
        await asyncio.sleep(10)
        return "value"

    async def scenario(ctx):
        return (await asyncio.gather(operate(kind, ctx, body), ctx.wait(1)))[0]

    assert await Story(scenario, suspend_grace=3).outcome() == "value"
    assert calls == [1]


async def test_work_that_finishes_during_teardown_is_stored():
    calls = []

    async def body(step, token):
        calls.append(1)
        await token.wait()
        return "value"

    async def scenario(ctx):
        return (await asyncio.gather(ctx.step(body, interrupt=False), ctx.wait(30)))[0]

    assert await Story(scenario, suspend_grace=0).outcome() == "value"
    assert calls == [1]


async def test_a_completion_in_the_last_flush_makes_lambda_invoke_again():
    async def body(step, token):
        await token.wait()

    async def scenario(ctx):
        callback = await ctx.create_callback()
        ids.append(callback.id)
        return (await asyncio.gather(callback.result(), ctx.step(body, interrupt=False)))[0]

    def answer_first(send):
        service.answer(story.runner, ids[0], "just in time")
        return send()

    ids, story = [], Story(scenario, suspend_grace=0)
    service.on_update(story.runner, "body", "SUCCEED", answer_first)
    assert await story.outcome() == "just in time"
    first = next(event for event in story.execution.history if event["EventType"] == "InvocationCompleted")
    assert not first["InvocationCompletedDetails"].get("Error")
    assert [operation.subtype for operation in story.execution.operations].count("Resume") == 1


async def test_a_step_that_finishes_during_teardown_is_stored_and_seen_on_resume():
    runs = []

    async def body(step, token):
        runs.append(step.attempt)
        await token.wait()
        return "step"

    async def scenario(ctx):
        tasks = [asyncio.create_task(ctx.step(body, interrupt=False)), asyncio.create_task(ctx.wait(3600))]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()

    story = Story(scenario, suspend_grace=0)
    assert await story.outcome() == "step"
    assert runs == [1]


CLEANUPS = {
    "step": lambda ctx: note(ctx, [], "cleanup"),
    "wait": lambda ctx: ctx.wait(1, name="cleanup"),
    "callback": lambda ctx: ctx.create_callback(name="cleanup"),
    "invoke": lambda ctx: ctx.invoke("slow", name="cleanup"),
    "context": lambda ctx: ctx.run_in_child_context(lambda child, token: 1, name="cleanup"),
    "submitter": lambda ctx: ctx.wait_for_callback(lambda *_: None, name="cleanup"),
    "check": lambda ctx: ctx.wait_for_condition(lambda *_: True, name="cleanup"),
    "timer": lambda ctx: asyncio.sleep(5),
}


@pytest.mark.parametrize("cleanup", CLEANUPS.values(), ids=CLEANUPS)
async def test_a_durable_call_in_finally_raises_and_writes_nothing_at_a_suspension(cleanup):
    raised = []

    async def scenario(ctx):
        try:
            await ctx.wait(30, name="pause")
        finally:
            try:
                await cleanup(ctx)
            except asyncio.CancelledError:
                raised.append(ctx.token.reason)
                raise

    story = Story(scenario, functions={"slow": slow_function})
    await story.start()
    assert raised == [TerminationReason.WAIT_SCHEDULED]
    assert [update.get("Name") for update in story.updates] == ["pause"]
    await story.outcome()


@pytest.mark.parametrize("then", ["returns", "raises"])
@pytest.mark.parametrize("where", ["context", "handler"])
async def test_swallowing_a_suspension_records_nothing(where, then):
    async def swallow(ctx, token=None):
        try:
            await ctx.wait(30)
        except asyncio.CancelledError:
            if then == "raises":
                raise KeyError from None
            return "swallowed"
        return "waited"

    @durable_execution
    async def handler(event, ctx):
        return await (ctx.run_in_child_context(swallow) if where == "context" else swallow(ctx))

    execution = await LocalRunner(handler).run()
    assert (execution.result, execution.invocations) == ("waited", 2)


async def test_a_loop_that_swallows_every_suspension_cannot_hold_the_invocation():
    @durable_execution
    async def handler(event, ctx):
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                return await ctx.wait(30)

    execution = await LocalRunner(handler).run()
    assert (execution.status, execution.invocations) == ("SUCCEEDED", 2)


@pytest.mark.parametrize("suspend", SUSPENDERS.values(), ids=SUSPENDERS)
async def test_except_exception_never_runs_at_a_suspension(suspend):
    caught = []

    async def guarded(awaitable):
        try:
            return await awaitable
        except Exception as error:
            caught.append(error)

    async def child(ctx, token):
        async with asyncio.TaskGroup() as group:
            group.create_task(guarded(suspend(ctx)))

    async def scenario(ctx):
        await guarded(ctx.run_in_child_context(child, token=CancellationTokenSource(ctx.token).token))

    await Story(scenario, functions={"slow": slow_function}).outcome()
    assert caught == []


async def test_a_suspension_does_not_wake_workflow_code_that_waits_for_a_token():
    woken = []

    async def watch(token):
        await token.wait()
        woken.append(token.reason)

    async def scenario(ctx):
        watcher = asyncio.create_task(watch(ctx.token))
        await ctx.wait(30)
        return watcher.done()

    assert await Story(scenario).outcome() is False
    assert woken == []


@every_kind
async def test_a_cancel_made_while_being_torn_down_does_not_count(kind):
    async def scenario(ctx):
        source = CancellationTokenSource()

        async def body(token):
            try:
                await (asyncio.sleep(0) if runs else forever())
            except asyncio.CancelledError:
                runs.append(1)
                source.cancel("torn down")
                raise
            return "value"

        async def interfere():
            await asyncio.sleep(SOON)
            await note(ctx, [], "other")

        await asyncio.gather(operate(kind, ctx, body), interfere())
        return source.token.is_cancelled

    runs, story = [], Story(scenario)
    service.on_update(story.runner, "other", "SUCCEED", service.refuse)
    assert await story.outcome() is False
    assert runs == [1]
