"""`ctx.start`, `ctx.send` and `runner.client`."""

import asyncio

import pytest

from durable_execution import InboxClosedError, InboxFullError, InvokeError, MessageError, Retry, durable_execution
from durable_execution.testing import LocalRunner, explore

from .support import Add, Calls, Leave, counter


@durable_execution
async def feeder(event, ctx):
    arn = await ctx.start("Counter:live", 100, execution_name="sum")
    for amount in (1, 2, 3):
        await ctx.send(arn, Add(amount))
    return arn


async def test_a_workflow_starts_another_and_messages_it_through_its_hand_overs():
    runner = LocalRunner(feeder, {"Counter": counter(each=2)})
    arn = (await runner.run()).result

    assert runner.client.ask(arn, Add(10)) == 116
    assert runner.client.find("Counter", "sum") == runner.client.describe(arn).arn != arn
    runner.client.send(arn, Leave())
    assert runner.client.wait(arn) == 116


@pytest.mark.parametrize("execution_name", [None, "named"])
async def test_each_takes_effect_once_whatever_crashes(execution_name):
    @durable_execution
    async def collector(parent, ctx):
        inbox, got = ctx.inbox(int), []
        while (number := (await inbox.receive()).body) != 0:
            got.append(number)
        await ctx.send(parent, got)

    @durable_execution
    async def handler(event, ctx):
        inbox = ctx.inbox(list[int])
        arn = await ctx.start("Collector", ctx.execution_arn, execution_name=execution_name)
        for number in (1, 1, 2, 0):
            await ctx.send(arn, number)
        return (await inbox.receive()).body

    def outcome(execution):
        return execution.result, len(list(execution._service.executions()))

    report = await explore(handler, functions={"Collector": collector}, outcome=outcome, timings=1)

    assert report.ok, report
    assert outcome(await LocalRunner(handler, {"Collector": collector}).run()) == ([1, 1, 2], 2)


async def test_a_used_name_gives_the_old_execution_only_for_the_same_input():
    @durable_execution
    async def handler(event, ctx):
        first = await ctx.start("Counter", 1, execution_name="sum")
        assert await ctx.start("Counter", 1, execution_name="sum") == first
        await ctx.start("Counter", 2, execution_name="sum")

    error = (await LocalRunner(handler, {"Counter": counter()}).run()).error

    assert (error.type, "belongs to an execution with another input" in error.message) == ("InvokeError", True)


@pytest.mark.parametrize(
    ("function", "message"), [("Missing", "Pass it to LocalRunner in functions="), ("Plain", "is not durable")]
)
async def test_a_start_that_cannot_work_raises_at_once(function, message):
    @durable_execution
    async def handler(event, ctx):
        with pytest.raises(InvokeError, match=message):
            await ctx.start(function)

    execution = await LocalRunner(handler, {"Plain": lambda event, context: None}).run()

    assert (execution.status, execution.invocations) == ("SUCCEEDED", 1)


@pytest.mark.parametrize(
    ("method", "error", "grant"),
    [
        ("invoke", "InvokeError", "lambda:InvokeFunction"),
        ("send_durable_execution_callback_success", "MessageError", "lambda:SendDurableExecutionCallbackSuccess"),
    ],
)
async def test_a_missing_grant_is_named_and_not_retried(method, error, grant):
    runner = LocalRunner(feeder, {"Counter": counter()})
    calls = Calls(runner)
    calls.denied.add(method)

    failure = (await runner.run()).error

    assert (failure.type, f"role needs {grant}" in failure.message, calls.made.count(method)) == (error, True, 1)


async def test_a_send_says_why_it_was_not_delivered_on_every_replay():
    @durable_execution
    async def deaf(seconds, ctx):
        await ctx.wait(seconds)

    @durable_execution
    async def handler(event, ctx):
        errors = []
        for seconds in (1, 86_400):
            try:
                await ctx.send(await ctx.start("Deaf", seconds), "hello", id="greeting", retry=Retry(attempts=2))
            except MessageError as error:
                errors.append(error)
        await ctx.wait(1)
        assert [type(error) for error in errors] == [InboxClosedError, InboxFullError]
        return [error.message_id for error in errors]

    assert (await LocalRunner(handler, {"Deaf": deaf}).run()).result == ["greeting", "greeting"]


async def test_a_cancel_does_not_reach_what_was_started():
    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        await ctx.start("Counter", 5, execution_name="sum")
        await asyncio.Event().wait()

    runner = LocalRunner(handler, {"Counter": counter()})
    execution = await runner.start()
    await execution.advance(5)
    await execution.cancel()

    assert (await execution.wait()).error.type == "ExecutionCanceled"
    assert runner.client.ask(runner.client.find("Counter", "sum"), Add(1)) == 6


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ctx: ctx.start("Counter", execution_name="two words"), "execution_name= must be given as"),
        (lambda ctx: ctx.start("Counter", object()), "The payload for Counter cannot be sent"),
        (lambda ctx: ctx.send("sum", 1), "its ARN, which ctx.start() gives"),
        (lambda ctx: ctx.send(ctx.execution_arn, "x" * 70_000), "the limit is 65,536"),
        (lambda ctx: ctx.send(ctx.execution_arn, 1, id=""), "id"),
    ],
)
async def test_bad_input_is_refused_before_anything_is_written(misuse, message):
    @durable_execution
    async def handler(event, ctx):
        await misuse(ctx)

    execution = await LocalRunner(handler).run()

    assert (message in execution.error.message, execution.operations) == (True, [])


async def test_the_runners_client_works_inside_a_step_and_never_uses_the_machines_settings(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "no-such-profile")

    @durable_execution
    async def handler(event, ctx):
        arn = await ctx.start("Counter", 1)
        return await ctx.step(lambda step, token: runner.client.ask(arn, Add(2), id=step.idempotency_key))

    runner = LocalRunner(handler, {"Counter": counter()})

    assert (await runner.run()).result == 3
    with pytest.raises(LookupError, match="Counter has no execution named absent"):
        runner.client.find("Counter", "absent")
