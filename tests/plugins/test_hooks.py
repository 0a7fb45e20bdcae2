import asyncio
import contextlib
import json
from contextvars import ContextVar
from datetime import timedelta

import pytest

from durable_execution import (
    CallbackError,
    CallbackHeartbeatError,
    CallbackRejectedError,
    CallbackTimeoutError,
    InvokeError,
    Retry,
    StepTimeoutError,
    TerminationReason,
    durable_execution,
)
from durable_execution.plugins import Plugin
from durable_execution.testing import LocalRunner, replay

from .stories import Declined, cancelled_soon, done, endless, eventful, failing, patient, stubborn

HOOKS = [name for name in vars(Plugin) if name.startswith("on_")]


def plugin_calling(function):
    plugin = Plugin()
    for hook in HOOKS:
        setattr(plugin, hook, lambda info, hook=hook: function(hook.removeprefix("on_"), info))
    return plugin


class Watch:
    def __init__(self, workflow, functions=None, **options):
        self.calls = []
        plugin = plugin_calling(lambda *call: self.calls.append(call))
        self.handler = durable_execution(workflow, plugins=[plugin], **options)
        self.runner = LocalRunner(self.handler, functions or {"echo": lambda event, context: event})

    def of(self, hook, name=None):
        infos = [info for called, info in self.calls if called == hook]
        return [info for info in infos if name is None or getattr(info, "operation", info).name == name]


async def watch(workflow, **options):
    seen = Watch(workflow, **options)
    seen.execution = await seen.runner.run()
    return seen


async def answer(ctx, **options):
    return await (await ctx.create_callback(name="it", **options)).result()


def poll(ctx, **options):
    return ctx.wait_for_condition(
        lambda n, step, token: n + 1, initial_state=0, until=lambda n: n == 2, poll=lambda *_: 9, name="it", **options
    )


def nap(ctx, token, *_):
    return ctx.wait(9)


KINDS = {
    ("STEP", "Step"): lambda ctx, **o: ctx.step(lambda *_: asyncio.sleep(9, "ok"), name="it", **o),
    ("STEP", "WaitForCondition"): poll,
    ("WAIT", "Wait"): lambda ctx, **o: ctx.wait(9, name="it", **o),
    ("CALLBACK", "Callback"): answer,
    ("CHAINED_INVOKE", "ChainedInvoke"): lambda ctx, **o: ctx.invoke("slow", 7, name="it", **o),
    ("CONTEXT", "RunInChildContext"): lambda ctx, **o: ctx.run_in_child_context(nap, name="it", **o),
    ("CONTEXT", "WaitForCallback"): lambda ctx, **o: ctx.wait_for_callback(lambda *_: None, name="it", **o),
    ("CONTEXT", "Map"): lambda ctx, **o: ctx.map([1, 2], nap, name="it", **o),
    ("CONTEXT", "Parallel"): lambda ctx, **o: ctx.parallel([nap, nap], name="it", flat=True, **o),
}
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind[1])


async def watch_kind(kind, run):
    async def slow(event, context):
        return await asyncio.sleep(9, event)

    async def workflow(event, ctx):
        await run(ctx)
        await ctx.wait(60)

    seen = Watch(workflow, {"slow": slow})
    seen.runner.mock_callback("it", "yes", after=9)
    seen.execution = await seen.runner.run()
    assert seen.execution.status == "SUCCEEDED"
    return seen


@each_kind
async def test_an_operation_is_new_once_and_then_replayed_with_the_same_facts(kind):
    seen = await watch_kind(kind, KINDS[kind])

    first, *again = seen.of("operation_start", "it")
    assert (first.type, first.subtype, first.status, first.is_replayed) == (*kind, None, False)
    assert {info.is_replayed for info in again} == {True}
    live, replayed = seen.of("operation_end", "it")
    assert (live.is_replayed, replayed.is_replayed) == (False, True)
    for end in live, replayed:
        assert (end.id, end.status, end.error, end.cancelled) == (first.id, "SUCCEEDED", None, False)
        assert (end.started_at, end.ended_at, end.result) == (live.started_at, live.ended_at, live.result)
    assert live.ended_at - first.observed_at >= timedelta(seconds=9)


@each_kind
async def test_hooks_agree_with_history_on_every_id_and_parent(kind):
    seen = await watch_kind(kind, KINDS[kind])

    recorded = {(op.id, op.parent_id) for op in seen.execution.operations}
    for hook in "operation_start", "operation_end":
        assert sorted((i.id, i.parent_id) for i in seen.of(hook) if not i.is_replayed) == sorted(recorded)
    changes = [info for change in seen.of("state_change") for info in change.operations]
    assert sorted((i.id, i.parent_id) for i in changes if i.status == "SUCCEEDED") == sorted(recorded)


@each_kind
async def test_a_cancelled_operation_ends_with_the_reason_live_and_on_replay(kind):
    seen = await watch_kind(kind, lambda ctx: cancelled_soon(ctx, lambda token: KINDS[kind](ctx, token=token)))

    ends = [(i.is_replayed, i.cancelled, i.cancel_reason, i.error, i.result) for i in seen.of("operation_end", "it")]
    assert ends[0] == (False, True, "changed my mind", None, None)
    assert set(ends[1:]) == {(True, True, "changed my mind", None, None)}


async def test_each_attempt_tells_how_it_ended():
    seen = await watch(eventful)

    ends = seen.of("attempt_end")
    assert [(i.operation.name, i.attempt, i.outcome, i.result, i.cancel_reason) for i in ends] == [
        ("flaky", 1, "FAILED", None, None),
        ("flaky", 2, "SUCCEEDED", "paid", None),
        ("endless", 1, "CANCELLED", None, "changed my mind"),
        ("stubborn", 1, "SUCCEEDED", "anyway", "changed my mind"),
    ]
    assert [type(i.error) for i in ends] == [Declined, *[type(None)] * 3]
    assert [i.cancellation_ignored for i in ends] == [False, False, False, True]
    assert [i.started_at for i in seen.of("attempt_start")] == [i.started_at for i in ends]
    (paid,) = seen.of("operation_end", "flaky")
    assert (paid.attempts, paid.result, paid.error) == (2, '"paid"', None)
    assert seen.of("operation_end", "stubborn")[0].cancellation_ignored


async def test_each_invocation_tells_how_it_ended():
    seen = Watch(eventful)
    execution = await seen.runner.run({"sku": "mug"})

    ends = seen.of("invocation_end")
    assert [(end.invocation.is_first, end.status, end.reason, end.result) for end in ends] == [
        (True, "PENDING", TerminationReason.RETRY_SCHEDULED, None),
        (False, "PENDING", TerminationReason.WAIT_SCHEDULED, None),
        (False, "SUCCEEDED", TerminationReason.HANDLER_FINISHED, "null"),
    ]
    starts = seen.of("invocation_start")
    assert starts == [end.invocation for end in ends]
    assert len({info.request_id for info in starts}) == 3
    assert len({info.execution_started_at for info in starts}) == 1
    assert (starts[2].execution_arn, json.loads(starts[2].input)) == (execution.arn, {"sku": "mug"})


async def test_a_failure_reaches_the_hooks_as_its_own_class():
    seen = await watch(failing)

    for hook in "attempt_end", "operation_end", "invocation_end":
        assert [repr(info.error) for info in seen.of(hook)] == ["Declined('no funds')"]


async def test_a_timeout_fails_the_attempt():
    async def workflow(event, ctx):
        await ctx.step(endless, timeout=3, retry=Retry.NEVER)

    (end,) = (await watch(workflow)).of("attempt_end")

    assert (end.outcome, type(end.error)) == ("FAILED", StepTimeoutError)


async def test_an_abandoned_body_ends_its_attempt_once():
    async def deaf(step, token):
        await stubborn(step, token)
        await stubborn(step, token)

    async def workflow(event, ctx):
        await cancelled_soon(ctx, lambda token: ctx.step(deaf, token=token))

    assert [(i.outcome, i.abandoned) for i in (await watch(workflow)).of("attempt_end")] == [("CANCELLED", True)]


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({}, CallbackRejectedError),
        ({"timeout": 2}, CallbackTimeoutError),
        ({"heartbeat_timeout": 2}, CallbackHeartbeatError),
    ],
)
async def test_a_callback_fails_with_the_class_that_the_workflow_gets(options, kind):
    async def workflow(event, ctx):
        with contextlib.suppress(CallbackError):
            await answer(ctx, **options)

    seen = Watch(workflow)
    seen.runner.mock_callback("it", Declined("no"), after=9)
    await seen.runner.run()

    assert [type(info.error) for info in seen.of("operation_end")] == [kind]


async def test_another_functions_error_does_not_choose_a_class():
    async def workflow(event, ctx):
        await ctx.invoke("other", None)

    (end,) = (await watch(workflow, functions={"other": durable_execution(failing)})).of("operation_end")

    assert (type(end.error), end.error.error_type, str(end.error)) == (InvokeError, "Declined", "no funds")


async def test_an_outside_cancel_is_no_error():
    seen = Watch(patient, cancellable=True)
    execution = await seen.runner.start()
    await execution.cancel("recalled")
    await execution.wait()

    end = seen.of("invocation_end")[-1]
    assert (end.status, end.cancelled, end.cancel_reason, end.error) == ("FAILED", True, "recalled", None)
    assert [(i.name, i.cancel_reason, i.is_replayed) for i in seen.of("operation_end")] == [("day", "recalled", False)]


async def test_the_executions_end_cancels_what_is_open():
    async def workflow(event, ctx):
        await ctx.create_callback(name="unread")

    (end,) = (await watch(workflow)).of("operation_end")

    assert (end.name, end.cancelled, end.cancel_reason) == ("unread", True, TerminationReason.HANDLER_FINISHED)


async def test_a_step_that_finishes_during_a_suspension_is_new_once():
    async def workflow(event, ctx):
        await asyncio.gather(ctx.step(stubborn), ctx.wait(60))

    seen = await watch(workflow, suspend_grace=0)

    assert [i.cancel_reason for i in seen.of("attempt_end")] == [TerminationReason.WAIT_SCHEDULED]
    ends = seen.of("operation_end", "stubborn")
    assert [(i.is_replayed, i.result) for i in ends] == [(False, '"anyway"'), (True, '"anyway"')]


@pytest.mark.parametrize(("when", "attempts", "replayed"), [("before", [1, 1], False), ("after", [1], True)])
async def test_a_crash_repeats_only_what_was_not_stored(when, attempts, replayed):
    async def workflow(event, ctx):
        await ctx.step(done)

    seen = Watch(workflow)
    await seen.runner.crash(**{when: "done"}).run()

    assert [end.status for end in seen.of("invocation_end")] == ["RETRY", "SUCCEEDED"]
    assert [info.attempt for info in seen.of("attempt_end")] == attempts
    assert [info.is_replayed for info in seen.of("operation_end")] == [replayed]


async def test_a_result_too_large_for_the_reply_is_still_reported():
    async def workflow(event, ctx):
        return '"' * 2_000_000

    (end,) = (await watch(workflow)).of("invocation_end")

    assert len(json.loads(end.result)) == 2_000_000


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError, SystemExit])
async def test_a_broken_plugin_changes_nothing_and_is_logged(error, capsys):
    def fail(hook, info):
        raise error

    plain = await watch(eventful)
    hooks = []
    plugins = [plugin_calling(fail), plugin_calling(lambda hook, info: hooks.append(hook))]
    execution = await LocalRunner(durable_execution(eventful, plugins=plugins)).run()

    assert execution.status == "SUCCEEDED"
    assert [(op.id, op.status) for op in execution.operations] == [
        (op.id, op.status) for op in plain.execution.operations
    ]
    assert hooks == [hook for hook, _ in plain.calls]
    assert capsys.readouterr().out.count("Plugin.on_operation_start raised.") == execution.invocations


async def test_context_variables_reach_hooks_workflow_code_and_bodies():
    where = ContextVar("where", default=None)
    found = {}

    def note(hook, info):
        found[hook] = where.get()
        if hook in ("invocation_start", "attempt_start"):
            where.set(hook)

    async def workflow(event, ctx):
        return [await ctx.step(lambda step, token: where.get()), where.get()]

    execution = await LocalRunner(durable_execution(workflow, plugins=[plugin_calling(note)])).run()

    assert execution.result == ["attempt_start", "invocation_start"]
    assert (found.pop("invocation_start"), found.pop("attempt_end")) == (None, "attempt_start")
    assert list(found.values()) == ["invocation_start"] * 5


async def test_checking_a_saved_history_calls_no_hook():
    seen = await watch(eventful)
    seen.calls.clear()

    assert (await replay(seen.handler, seen.execution.history)).ok
    assert seen.calls == []


class Awaited(Plugin):
    async def on_attempt_end(self, info):
        pass


@pytest.mark.parametrize(
    ("plugins", "message"),
    [(Plugin(), "takes a list"), ([Plugin], "takes instances"), ([Awaited()], "on_attempt_end must be a plain")],
)
def test_a_wrong_plugin_is_refused_at_once(plugins, message):
    with pytest.raises(TypeError, match=message):
        durable_execution(plugins=plugins)
