import asyncio
import json
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Any

import pytest
from botocore.exceptions import ClientError
from pydantic import AfterValidator, BaseModel, Field

from durable_execution import (
    Continuation,
    InboxFullError,
    InvokeError,
    NoReplyError,
    Retry,
    SerializationError,
    durable_execution,
)
from durable_execution.client import ExecutionFailedError
from durable_execution.plugins import Plugin
from durable_execution.protocol.transport import ServiceError
from durable_execution.testing import LocalRunner, explore, replay
from durable_execution.testing.faults import crash

from .support import Add, Calls, Leave, counter, log_lines, notes, once_at, open_slots, subtypes

DAY = timedelta(days=1)
SEAL = "send_durable_execution_callback_failure"


@dataclass
class Count:
    left: int


@durable_execution(cancellable=True)
async def countdown(count: Count, ctx) -> Count | Continuation:
    await ctx.wait(300 * DAY, name="year")
    return ctx.continue_as_new(Count(count.left - 1)) if count.left else count


async def test_a_chain_outlasts_an_execution_and_is_one_execution_to_a_test():
    runner = LocalRunner(countdown, strict=True)
    execution = await runner.run(Count(3))

    assert (execution.result, execution.elapsed.days, len(execution.chain)) == (Count(0), 1200, 4)
    assert (execution.invocations, execution.operation("year", 3).status) == (8, "SUCCEEDED")
    assert runner.client.wait(execution.arn, result_type=Count) == Count(0)
    assert runner.client.history(execution.arn) == execution.history
    assert runner.client.operations(execution.arn) == execution.operations


async def test_the_client_describes_the_last_execution_or_a_chosen_one():
    runner = LocalRunner(countdown)
    client = runner.client
    arn = client.start("workflow:live", Count(2), name="n" * 64)
    with pytest.raises(TimeoutError):
        client.wait(arn, timeout=301 * DAY)
    first, last = client.describe(arn, follow=False), client.describe(arn)

    assert (first.status, first.payload, first.successor) == ("SUCCEEDED", None, last.arn)
    assert (last.status, last.input, last.successor) == ("RUNNING", '{"left":1}', None)
    assert (last.name[:40], len(last.name), client.find("workflow", "n" * 64)) == ("n" * 39 + "-", 64, last.arn)
    assert client.start("workflow:live", Count(2), name="n" * 64) == arn
    with pytest.raises(LookupError, match="no execution named other"):
        client.find("workflow", "other")


async def test_pause_resume_stop_and_delete_follow_the_chain():
    runner = LocalRunner(countdown)
    client, execution = runner.client, await runner.start(Count(5))
    await execution.advance(601 * DAY)

    client.pause(execution.arn)
    assert execution.status == "PAUSED"
    client.resume(execution.arn)
    with pytest.raises(ClientError, match="Stop it first"):
        client.delete(execution.arn)
    assert len(list(client.list("workflow"))) == 3
    client.stop(execution.arn, "over")
    with pytest.raises(ExecutionFailedError, match="was stopped: over"):
        client.wait(execution.arn)
    client.delete(execution.arn)

    assert list(client.list("workflow")) == []


async def test_a_role_without_the_read_grants_can_still_stop_and_pause():
    runner = LocalRunner(countdown)
    execution = await runner.start(Count(1))
    Calls(runner).denied |= {"get_durable_execution", "get_durable_execution_history"}

    runner.client.pause(execution.arn)
    runner.client.stop(execution.arn)

    assert execution.status == "STOPPED"


@pytest.mark.parametrize("refusal", [(502, "KMSDisabledException"), (429, "TooManyRequestsException")])
async def test_an_execution_that_cannot_be_read_can_still_be_paused_stopped_and_deleted(refusal, caplog):
    def refuse_reads(method):
        if method.startswith("get_"):
            raise ServiceError(*refusal, "No")

    runner = LocalRunner(countdown)
    execution = await runner.start(Count(1))
    calls = Calls(runner, refuse_reads)

    for act in (runner.client.pause, runner.client.stop, runner.client.delete):
        act(execution.arn)

    assert [each.partition("_")[0] for each in calls.made if each[:3] != "get"] == ["pause", "stop", "delete"]
    assert "Could not check whether the execution has continued as new" in caplog.text


async def test_callbacks_are_found_and_answered_in_a_successor():
    @durable_execution
    async def handler(generation, ctx):
        callback = await ctx.create_callback(name="approval")
        return await callback.result() if generation == 2 else ctx.continue_as_new(generation + 1)

    runner = LocalRunner(handler)
    execution = await runner.start(0)
    await execution.advance(1)
    (found,) = runner.client.callbacks(execution.arn)
    assert found.id == (await execution.callback()).id
    runner.client.succeed_callback(found.id, "yes")

    assert runner.client.wait(execution.arn) == "yes"


async def test_a_crash_at_any_checkpoint_leaves_one_chain_with_every_message():
    async def drive(execution):
        for amount in (1, 2, 3):
            await execution.send(Add(amount))
        await execution.send(Leave())

    def outcome(execution):
        return execution.result, len(execution.chain), len(list(execution._service.executions()))

    report = await explore(counter(each=2, cancellable=True), 0, drive=drive, outcome=outcome, timings=2)

    assert report.ok, report
    assert report.runs > 15


async def test_a_successor_inherits_the_published_value_and_recent_ids():
    runner = LocalRunner(counter(each=1))
    execution = await runner.start(0)
    for number in range(3):
        await execution.ask(Add(10), id=f"m{number}")
    execution._service.succeed_callback(open_slots(execution)[0], '{"id":"m0","body":{"amount":10}}')

    assert [await execution.ask(Add(10), id=f"m{number}") for number in range(3)] == [10, 20, 30]
    assert runner.client.ask(execution.chain[-1], Add(10), id="m0") == 10
    assert (execution.published, len(execution.chain)) == (30, 4)
    runner.client.delete(execution.arn, follow=False)
    with pytest.raises(NoReplyError, match="no longer kept"):
        runner.client.ask(execution.chain[-1], Add(10), id="m0")


async def test_only_the_latest_thousand_ids_are_inherited(monkeypatch):
    monkeypatch.setattr("durable_execution.protocol.messages.INHERITED_IDS", 2)
    execution = await LocalRunner(counter(each=3)).start(0)
    for name in "abc":
        await execution.send(Add(1), id=name)

    assert [await execution.ask(Add(100), id=name) for name in "cba"] == [3, 2, 103]


async def test_a_successor_that_opens_no_inbox_passes_messages_on():
    @durable_execution
    async def handler(generation, ctx):
        if generation != 1:
            inbox = ctx.inbox()
        if generation == 2:
            (await inbox.receive()).reply(f"read in generation {generation}")
            return None
        ctx.publish("first") if generation == 0 else None
        await ctx.wait(DAY)
        return ctx.continue_as_new(generation + 1)

    execution = await LocalRunner(handler).start(0)

    assert (await execution.ask(None), execution.published) == ("read in generation 2", "first")


async def test_an_ask_learns_at_the_hand_over_that_its_message_got_no_reply():
    @durable_execution
    async def handler(event, ctx):
        await ctx.inbox().receive()
        return ctx.continue_as_new()

    execution = await LocalRunner(handler).start()

    with pytest.raises(NoReplyError, match="continued as new without replying"):
        await execution.ask(1)


async def test_sagas_and_finally_blocks_behave_as_for_any_return():
    ran = []

    @durable_execution
    async def handler(generation, ctx):
        async with ctx.saga() as saga:
            saga.on_failure(lambda step, token: ran.append("undone"))
            try:
                return ctx.continue_as_new(1) if generation == 0 else "end"
            finally:
                await ctx.step(lambda step, token: ran.append(generation))

    assert ((await LocalRunner(handler).run(0)).result, ran) == ("end", [0, 1])


async def test_the_successor_runs_on_the_chosen_alias_and_keeps_it_and_its_tenant():
    @durable_execution
    async def old(seen, ctx):
        return ctx.continue_as_new([*seen, "old"], alias="next")

    @durable_execution
    async def new(seen, ctx):
        seen = [*seen, ctx.lambda_context.tenant_id]
        return ctx.continue_as_new(seen) if len(seen) < 3 else seen

    client = LocalRunner(old, {"workflow:next": new}).client

    assert client.wait(client.start("workflow", [], tenant_id="acme")) == ["old", "acme", "acme"]


async def test_plugins_are_given_the_users_input():
    inputs = []

    class Watcher(Plugin):
        def on_invocation_start(self, info):
            inputs.append(info.input)

    @durable_execution(plugins=[Watcher()])
    async def handler(number, ctx):
        return number or ctx.continue_as_new(7)

    assert ((await LocalRunner(handler).run(0)).result, inputs) == (7, ["0", "7"])


# Cancels and stops.


async def test_a_cancel_follows_the_chain():
    runner = LocalRunner(countdown)
    execution = await runner.start(Count(5))
    await execution.advance(601 * DAY)

    assert [runner.client.cancel(execution.arn, "enough") for _ in range(2)] == [True, False]
    assert ((await execution.wait()).error.message, len(execution.chain)) == ("enough", 3)


async def test_a_cancel_that_beats_the_seal_starts_no_successor():
    runner = LocalRunner(counter(each=1, cancellable=True))
    execution = await runner.start(0)
    request = execution.history[1]["CallbackStartedDetails"]["CallbackId"]
    slot = open_slots(execution)[1]

    def beat_it():
        execution._service.succeed_callback(slot, '{"id":"last","body":{}}')
        execution._service.succeed_callback(request, "enough")

    Calls(runner, once_at(SEAL, beat_it))

    assert await execution.ask(Add(1)) == 1
    assert (execution.error.type, execution.chain) == ("ExecutionCanceled", [execution.arn])
    assert notes(execution, "Unread") == [{"ids": ["last"]}]


async def test_a_workflow_that_swallows_a_cancel_cannot_continue():
    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        await asyncio.gather(ctx.wait(DAY), return_exceptions=True)
        return ctx.continue_as_new()

    execution = await LocalRunner(handler).start()
    await execution.cancel()

    assert ((await execution.wait()).error.type, len(execution.chain)) == ("ExecutionCanceled", 1)


@pytest.mark.parametrize("through_client", [False, True])
async def test_a_cancel_that_finds_the_seal_waits_for_the_successor(through_client):
    runner = LocalRunner(countdown)
    execution = await runner.start(Count(5))

    def throttle():
        raise ServiceError(403, "AccessDeniedException", "Not yet")

    Calls(runner, once_at("invoke", throttle))
    await execution.advance(300 * DAY)
    assert len(execution.chain) == 1

    assert runner.client.cancel(execution.arn) if through_client else await execution.cancel()
    assert ((await execution.wait()).error.type, len(execution.chain)) == ("ExecutionCanceled", 2)


async def test_a_stop_in_the_middle_of_a_hand_over_reaches_the_successor():
    runner = LocalRunner(countdown)
    execution = await runner.start(Count(5))

    def fail():
        raise ServiceError(400, "InvalidParameterValueException", "The start is made, and its check fails")

    Calls(runner, once_at("get_durable_execution", fail))
    await execution.advance(300 * DAY)
    assert [runner.client.describe(arn, follow=False).status for arn in execution.chain] == ["RUNNING", "RUNNING"]
    runner.client.stop(execution.arn)

    assert [info.status for info in runner.client.list("workflow")] == ["STOPPED", "STOPPED"]


# What can go wrong.


@pytest.mark.parametrize(
    ("method", "grant"), [("invoke", "lambda:InvokeFunction"), (SEAL, "lambda:SendDurableExecutionCallbackFailure")]
)
async def test_a_missing_grant_is_named_and_loses_nothing_once_it_is_added(method, grant, capsys):
    @durable_execution
    async def handler(generation, ctx):
        inbox = ctx.inbox()
        if generation == 0:
            await ctx.wait(60)
            return ctx.continue_as_new(1)
        return (await inbox.receive()).body

    runner = LocalRunner(handler)
    calls = Calls(runner)
    calls.denied.add(method)
    execution = await runner.start(0)
    await execution.send("kept")
    await execution.advance(3600)

    assert f"role needs {grant}" in log_lines(capsys)[-1]["errorMessage"]
    with pytest.raises(InboxFullError, match=grant):
        for _ in range(9):
            await execution.send("more")
    calls.denied.clear()
    assert (await execution.wait()).result == "kept"


async def test_a_hand_over_that_is_refused_for_a_day_fails_and_reports_the_unread():
    runner = LocalRunner(counter(each=1))
    Calls(runner).denied.add("invoke")
    execution = await runner.start(0)
    for number, slot in enumerate(open_slots(execution)[:2]):
        execution._service.succeed_callback(slot, json.dumps({"id": f"m{number}", "body": {"amount": 1}}))
    await execution.wait()

    assert (execution.error.type, execution.elapsed.days) == ("HandOverError", 1)
    assert notes(execution, "Unread") == [{"ids": ["m1"]}]


async def test_a_start_that_lambda_drops_is_noticed(capsys):
    runner = LocalRunner(countdown)
    api = runner._platform.api

    def dropping(caller, method, parameters):
        return {"DurableExecutionArn": f"{caller}x"} if method == "invoke" else api(caller, method, parameters)

    runner._platform.api = dropping
    execution = await runner.start(Count(1))
    await execution.advance(300 * DAY + timedelta(seconds=17))

    assert execution.status == "RUNNING"
    assert "RecursiveLoop: Allow" in log_lines(capsys)[-1]["errorMessage"]


async def test_the_largest_input_fits_beside_the_fullest_inbox():
    @durable_execution
    async def handler(state: str, ctx):
        inbox = ctx.inbox(str)
        if state:
            return len(state), len(await inbox.close())
        ctx.publish("p" * (128 * 1024 - 2))
        await ctx.wait(DAY)
        with pytest.raises(SerializationError, match="the limit is 262,144"):
            ctx.continue_as_new("s" * 262_143)
        return ctx.continue_as_new("s" * 262_142)

    execution = await LocalRunner(handler).start("")
    await execution.send("m" * 32_700)
    for _ in range(9):
        await execution.send("m" * 65_500)
    with pytest.raises(InboxFullError):
        await execution.send("")

    assert (await execution.wait()).result == [262_142, 10]


async def misuse_by_dropping_it(ctx):
    ctx.continue_as_new(Count(1))


async def misuse_by_another_type(ctx):
    return ctx.continue_as_new("one")


async def misuse_in_a_child(ctx):
    return await ctx.run_in_child_context(lambda child, token: child.continue_as_new(Count(1)))


async def misuse_by_a_bad_alias(ctx):
    return ctx.continue_as_new(Count(1), alias="orders:live")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (misuse_by_dropping_it, "Write `return ctx.continue_as_new(...)`"),
        (misuse_by_another_type, "The successor's input is not valid"),
        (misuse_in_a_child, "called in a child context"),
        (misuse_by_a_bad_alias, "alias= takes the name"),
    ],
)
async def test_misuse_is_named(misuse, message):
    @durable_execution
    async def handler(count: Count, ctx):
        return await misuse(ctx)

    execution = await LocalRunner(handler).run(Count(0))

    assert message in execution.error.message
    assert len(execution.chain) == 1


@dataclass
class Trial:
    left: int


class Price(BaseModel):
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Debt(BaseModel):
    owed: int = Field(0, exclude=True)
    extra: Any = None


@pytest.mark.parametrize(
    ("kind", "state", "change"),
    [
        (Trial | Count, Count(1), "input would arrive as Trial("),
        (list[Price], [Price(cents=5)], "input[0].cents would arrive as 50000, not 500"),
        (dict[str, Debt], {"a": Debt(owed=5)}, "input['a'].owed would arrive as 0, not 5"),
        (Debt, Debt(extra=[Count(1)]), "input.extra[0] would arrive as {"),
        (Debt, Debt(extra=date.min), "input.extra would arrive as '0001-01-01'"),
        (Debt, Debt(extra={"a": (1, 2.0)}), None),
        (Any, Count(1), None),
    ],
)
async def test_a_state_that_would_arrive_changed_is_refused(kind, state, change):
    async def workflow(event, ctx):
        return None if event else ctx.continue_as_new(state)

    workflow.__annotations__["event"] = kind | None
    execution = await LocalRunner(durable_execution(workflow)).run()

    assert len(execution.chain) == 1 + (change is None)
    assert execution.error is None if change is None else change in execution.error.message


async def test_code_that_no_longer_continues_cannot_run_on_beside_its_successor():
    continues = [True]

    @durable_execution
    async def handler(generation, ctx):
        if generation == 0 and continues[0]:
            return ctx.continue_as_new(1)
        return await ctx.wait(DAY)

    def deploy_and_crash(request, send):
        if continues[0] and any(u["SubType"] == "HandOver" and u["Action"] == "SUCCEED" for u in request["Updates"]):
            continues[0] = False
            raise crash("the hand-over", stored=False).error()
        return send()

    runner = LocalRunner(handler)
    runner._platform.interceptors.append(deploy_and_crash)
    execution = await runner.start(0)
    await execution.wait()

    assert runner.client.describe(execution.arn, follow=False).error.type == "NonDeterminismError"


# A user's data is never taken for ours.


async def pointer_and_envelope():
    runner = LocalRunner(countdown)
    execution = await runner.run(Count(1))
    first, second = (execution._service.describe(arn) for arn in execution.chain)
    return json.loads(first["Result"]), json.loads(second["InputPayload"])


async def test_an_input_or_a_result_that_looks_like_ours_stays_the_users():
    pointer, envelope = await pointer_and_envelope()

    @durable_execution
    async def echo(event, ctx):
        return await ctx.invoke("workflow:1", event["relay"]) if "relay" in event else event

    escaped = {"$durable": "escaped", "result": pointer}
    for value in (envelope, pointer, escaped, {"$durable": "escaped", "result": 1}, {"$durable": "continued"}):
        runner = LocalRunner(echo, {"workflow": echo})
        for execution in (await runner.run(value), await runner.run({"relay": value})):
            assert execution.result == runner.client.wait(execution.arn) == value
    name = "look-alike-" + "0" * 24
    assert runner.client.wait(runner.client.start("workflow", envelope, name=name)) == envelope


async def test_an_invoke_of_a_function_that_continues_raises_and_is_not_retried():
    @durable_execution
    async def parent(event, ctx):
        try:
            await ctx.run_in_child_context(
                lambda child, token: child.invoke("countdown:live", Count(1), retry=Retry()), retry=Retry()
            )
        except InvokeError as error:
            return error.status, error.data

    runner = LocalRunner(parent, {"countdown": countdown})
    execution = await runner.run()
    status, successor = execution.result

    assert (status, subtypes(execution).count("ChainedInvoke")) == ("CONTINUED", 1)
    assert runner.client.wait(successor) == {"left": 0}


# should_continue_as_new


def looping(work, **options):
    @durable_execution(**options)
    async def handler(event, ctx):
        rounds = 0
        while not ctx.should_continue_as_new:
            await work(ctx)
            rounds += 1
        await ctx.wait(1, name=f"after {rounds}")
        return rounds

    return handler


async def test_it_turns_true_when_history_is_long_at_the_same_point_on_every_replay():
    handler = looping(lambda ctx: ctx.wait(1), continue_after_operations=6)
    execution = await LocalRunner(handler).run()

    assert execution.result == 5
    assert await replay(handler, execution.history)
    report = await explore(handler, outcome=lambda execution: execution.result in (5, 6, 7), timings=4)
    assert report.ok, report


async def test_it_counts_what_finished_contexts_held():
    async def fan_out(ctx):
        await ctx.map(range(20), lambda child, token, item: item)
        await ctx.wait(1)

    execution = await LocalRunner(looping(fan_out, continue_after_operations=100)).run()

    assert execution.result == 5
    assert 100 <= len(execution.operations) <= 125


async def test_it_counts_bytes_and_age():
    large = await LocalRunner(looping(lambda ctx: ctx.step(lambda step, token: "x" * 250_000))).run()
    old = await LocalRunner(looping(lambda ctx: ctx.wait(7 * DAY))).run()
    young = await LocalRunner(looping(lambda ctx: ctx.wait(DAY), continue_after_age=3 * DAY)).run()

    assert (large.result, old.result, young.result) == (35, 43, 3)
    assert set(subtypes(old)) == {"Wait"}


async def test_replay_checks_every_execution_of_a_chain(tmp_path):
    execution = await LocalRunner(countdown).run(Count(2))
    (path := tmp_path / "chain.json").write_text(json.dumps({"Events": execution.history}))

    @durable_execution(cancellable=True)
    async def changed(count: Count, ctx):
        await ctx.wait(300 * DAY, name="year" if count.left else "renamed")
        return ctx.continue_as_new(Count(count.left - 1)) if count.left else count

    assert (await replay(countdown, path)).replayed == len(execution.operations)
    assert "In execution 3 of 3" in str(await replay(changed, path))
    other = await LocalRunner(countdown).run(Count(0))
    with pytest.raises(ValueError, match="not one whole history"):
        await replay(countdown, other.history + execution.history)
