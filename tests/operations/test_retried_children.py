"""`retry=` on invokes and child contexts, and an undo that is workflow code."""

import pytest

from durable_execution import InvokeError, Retry, durable_execution
from durable_execution.testing import LocalRunner, explore, replay

THRICE = Retry(attempts=3, delay=10, jitter=False)


def kinds(execution):
    return [f"{each.subtype} {each.status}" for each in execution.operations if each.subtype != "Step"]


def invoker(**options):
    @durable_execution
    async def handler(event, ctx):
        return await ctx.invoke("Quote", 1, **options)

    return handler


async def test_each_attempt_is_a_new_invoke_after_a_wait():
    runner = LocalRunner(invoker(retry=THRICE))
    runner.mock_invoke("Quote", OSError("busy"), OSError("busy"), 7)

    execution = await runner.run()

    assert (execution.result, round(execution.elapsed.total_seconds())) == (7, 30)
    assert kinds(execution) == [*["ChainedInvoke FAILED", "Wait SUCCEEDED"] * 2, "ChainedInvoke SUCCEEDED"]


@pytest.mark.parametrize(("options", "attempts"), [({}, 1), ({"retry": THRICE}, 3), ({"retry": lambda *_: None}, 1)])
async def test_the_last_error_is_raised_and_the_default_is_one_attempt(options, attempts):
    runner = LocalRunner(invoker(**options))
    runner.mock_invoke("Quote", *(OSError(f"busy {number}") for number in (1, 2, 3)))

    error = (await runner.run()).error

    assert (error.type, error.message) == ("InvokeError", f"busy {attempts}")


async def test_it_can_be_added_under_a_running_execution():
    runner = LocalRunner(invoker())
    runner.mock_invoke("Quote", 7)

    assert await replay(invoker(retry=THRICE), (await runner.run()).history)


async def test_a_target_that_somebody_stopped_is_not_started_again():
    @durable_execution
    async def quote(event, ctx):
        await ctx.wait(3600)

    @durable_execution
    async def handler(event, ctx):
        with pytest.raises(InvokeError) as caught:
            await ctx.invoke("Quote:live", retry=THRICE)
        return caught.value.status

    runner = LocalRunner(handler, {"Quote": quote})
    execution = await runner.start()
    runner.client.stop(next(iter(runner.client.list("Quote"))).arn)

    assert (await execution.wait()).result == "STOPPED"


def with_child(keys, succeeds_at):
    async def book(ctx, token):
        keys.append(await ctx.step(lambda step, token: step.idempotency_key, name="reserve"))
        if (ctx.now().timestamp() - began[0]) < succeeds_at:
            raise LookupError("sold out")
        return "booked"

    began = []

    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        began[:] = [ctx.now().timestamp()]
        return await ctx.run_in_child_context(book, retry=Retry(attempts=3, delay=600, max_delay=3600, jitter=False))

    return handler


async def test_a_child_context_runs_again_whole_with_new_keys():
    execution = await LocalRunner(with_child(keys := [], 1500)).run()

    assert (execution.result, len(keys), len(set(keys))) == ("booked", 3, 3)
    report = await explore(with_child([], 1500), idempotent=["reserve"], timings=2)
    assert report.ok, report


async def test_a_cancel_during_the_pause_ends_the_retries():
    execution = await LocalRunner(with_child(keys := [], 1500)).start()
    await execution.cancel()

    assert ((await execution.wait()).error.type, len(keys)) == ("ExecutionCanceled", 1)


async def test_a_policy_that_is_no_policy_is_refused_at_the_call():
    execution = await LocalRunner(invoker(retry=3)).run()

    assert (execution.error.type, execution.operations) == ("TypeError", [])


def with_undo(events, **options):
    async def unbook(ctx, token, seat):
        await ctx.wait(60)
        events.append(await ctx.invoke("Unbook", seat))

    @durable_execution(cancellable=True)
    async def handler(fails, ctx):
        async with ctx.saga() as saga:
            saga.on_failure(lambda step, token: events.append("refunded"))
            saga.on_failure_in_child_context(unbook, "4A", **options)
            await ctx.wait(600)
            if fails:
                raise KeyError("visa")

    return handler


@pytest.mark.parametrize(("ending", "error"), [("failure", "KeyError"), ("cancel", "ExecutionCanceled")])
async def test_an_undo_may_wait_and_invoke_and_no_cancel_stops_it(ending, error):
    runner = LocalRunner(with_undo(events := []), {"Unbook": lambda seat, context: f"freed {seat}"})
    execution = await runner.start(ending == "failure")
    await execution.advance(630 if ending == "failure" else 1)
    if ending == "cancel":
        await execution.cancel()

    assert ((await execution.wait()).error.type, events) == (error, ["freed 4A", "refunded"])


@pytest.mark.parametrize(
    ("options", "error", "expected"),
    [({}, "ExceptionGroup", ["refunded"]), ({"retry": THRICE}, "KeyError", ["freed", "refunded"])],
)
async def test_an_undo_that_fails_is_reported_unless_a_retry_mends_it(options, error, expected):
    runner = LocalRunner(with_undo(events := [], **options))
    runner.mock_invoke("Unbook", OSError("down"), "freed")

    assert ((await runner.run(True)).error.type, events) == (error, expected)


async def test_it_does_not_run_after_a_success_or_at_a_suspension():
    execution = await LocalRunner(with_undo(events := [])).run(False)

    assert (execution.status, events) == ("SUCCEEDED", [])
