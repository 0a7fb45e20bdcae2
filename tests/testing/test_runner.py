"""`LocalRunner`, as a test's author uses it."""

import asyncio
import sys
import threading
from datetime import timedelta

import pytest
from pydantic import BaseModel

from durable_execution import CallbackError, Retry, SerializationError, durable_execution
from durable_execution.client import NotCancellableError
from durable_execution.testing import LocalRunner, WorkflowStuckError
from durable_execution.testing.sandbox import FunctionCall
from tests.runtime.support import echo, invocation_errors, run, took

DAY = 86_400


class Order(BaseModel):
    number: int


@durable_execution
async def sleeper(seconds, ctx):
    await ctx.wait(seconds, name="nap")
    return await ctx.step(echo, seconds, name="after")


@durable_execution
async def approval(timeouts, ctx):
    try:
        return await ctx.wait_for_callback(lambda *_: None, name="approval", **(timeouts or {}))
    except CallbackError as error:
        return type(error).__name__


async def test_time_is_skipped():
    execution = await LocalRunner(sleeper).run(300 * DAY)

    assert (execution.status, execution.result, execution.error) == ("SUCCEEDED", 300 * DAY, None)
    assert took(execution, 300 * DAY)
    assert [event["EventType"] for event in execution.history] == [
        *("ExecutionStarted", "WaitStarted", "InvocationCompleted"),
        *("WaitSucceeded", "StepStarted", "StepSucceeded", "InvocationCompleted", "ExecutionSucceeded"),
    ]


async def test_input_and_result_keep_their_types():
    @durable_execution
    async def handler(order: Order, ctx) -> Order:
        return Order(number=order.number + 1)

    assert (await LocalRunner(handler).run(Order(number=1))).result == Order(number=2)


@pytest.mark.parametrize("skip_time", [True, False])
async def test_time_can_be_advanced_by_hand(skip_time):
    execution = await LocalRunner(sleeper, skip_time=skip_time).start(DAY)

    await execution.advance(timedelta(hours=23))
    assert (execution.status, execution.result, execution.operation("nap").status) == ("RUNNING", None, "STARTED")

    await execution.advance(timedelta(hours=2))
    assert (execution.status, execution.invocations) == ("SUCCEEDED", 2)


async def test_advancing_by_exactly_a_waits_duration_ends_it():
    execution = await LocalRunner(sleeper).start(60)

    assert (await execution.advance(60)).status == "SUCCEEDED"


async def test_without_skipping_a_wait_ends_by_itself():
    execution = await LocalRunner(sleeper, skip_time=False).run(1)

    assert (execution.result, execution.invocations) == (1, 2)


async def test_without_skipping_a_long_wait_is_really_waited_for():
    async with LocalRunner(sleeper, skip_time=False) as runner:
        execution = await runner.start(DAY)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(execution.wait(), 0.05)

        assert execution.status == "RUNNING"


@pytest.mark.parametrize(
    ("option", "error"), [("timeout", "CallbackTimeoutError"), ("heartbeat_timeout", "CallbackHeartbeatError")]
)
async def test_an_unanswered_callback_times_out(option, error):
    execution = await LocalRunner(approval).run({option: DAY})

    assert execution.result == error
    assert took(execution, DAY)


async def test_heartbeats_keep_a_callback_open():
    execution = await LocalRunner(approval).start({"heartbeat_timeout": 60})
    callback = await execution.callback("approval")
    for _ in range(3):
        await execution.advance(50)
        await callback.heartbeat()
    await callback.succeed("yes")

    assert (execution.result, execution.invocations) == ("yes", 2)


async def test_a_callback_takes_one_answer():
    execution = await LocalRunner(approval).start()
    callback = await execution.callback()
    await callback.fail("no")

    assert execution.result == "CallbackRejectedError"
    with pytest.raises(ValueError, match="closed"):
        await callback.succeed("yes")


async def test_asking_for_a_callback_skips_to_it():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(DAY)
        return await (await ctx.create_callback(name="übergabe", timeout=5, result_type=Order)).result()

    execution = await LocalRunner(handler).start()
    await (await execution.callback("übergabe")).succeed(Order(number=3))

    assert execution.result == {"number": 3}


async def test_a_workflow_that_cannot_progress_raises_at_once_and_names_what_it_awaits():
    with pytest.raises(WorkflowStuckError, match=r"callback 'approval'.*runner\.start"):
        await LocalRunner(approval).run()


async def test_a_stuck_execution_can_still_be_answered():
    execution = await LocalRunner(approval).start()
    with pytest.raises(WorkflowStuckError):
        await execution.wait()
    await (await execution.callback()).succeed("yes")

    assert execution.result == "yes"
    assert took(execution, 0)


@pytest.mark.parametrize("timeouts", [None, {"timeout": 60}])
async def test_a_misspelt_callback_name_is_told_the_right_one(timeouts):
    execution = await LocalRunner(approval).start(timeouts)

    with pytest.raises(WorkflowStuckError, match="'approval'"):
        await execution.callback("aproval")


async def test_a_misspelt_operation_name_is_told_the_right_ones():
    execution = await LocalRunner(sleeper).run(1)

    with pytest.raises(LookupError, match=r"'npa'.*'after', 'nap'"):
        execution.operation("npa")


async def test_executions_share_a_clock_and_nothing_else():
    runner = LocalRunner(sleeper)
    executions = await asyncio.gather(*(runner.run(seconds) for seconds in range(1, 21)))

    assert [execution.result for execution in executions] == list(range(1, 21))
    assert all(took(execution, execution.result) for execution in executions)


async def test_each_execution_has_its_own_callbacks():
    runner = LocalRunner(approval)
    first, second = await runner.start(), await runner.start()
    await (await second.callback()).succeed("second")

    assert (first.status, second.result) == ("RUNNING", "second")


async def test_the_function_timeout_kills_an_invocation_and_the_next_goes_on():
    remaining = []

    async def workflow(event, ctx):
        remaining.append(ctx.lambda_context.get_remaining_time_in_millis())
        return [await ctx.step(echo, number, 6) for number in range(2)]

    execution = await run(workflow, function_timeout=10)

    assert (execution.result, remaining) == ([0, 1], [10_000, 10_000])
    assert [error["ErrorType"] for error in invocation_errors(execution)] == ["Sandbox.Timedout"]


@pytest.mark.parametrize("body", [lambda step, token: asyncio.sleep(60), lambda step, token: token.sleep(60)])
async def test_a_step_that_always_outlasts_the_function_ends_the_test(body):
    async def workflow(event, ctx):
        await ctx.step(body, name="slow")

    execution = await run(workflow, function_timeout=10)

    assert (execution.status, execution.error.type) == ("FAILED", "Sandbox.Timedout")
    assert execution.operation("slow").attempts == 0


@pytest.mark.parametrize("block", [lambda ctx: ctx.wait(DAY), lambda ctx: ctx.step(echo, 1, 600)])
async def test_the_execution_timeout_ends_an_execution(block):
    async def workflow(event, ctx):
        await block(ctx)

    execution = await run(workflow, execution_timeout=60)

    assert (execution.status, execution.result) == ("TIMED_OUT", None)
    assert took(execution, 60)


@durable_execution
async def hibernating(event, ctx):
    await ctx.wait(300 * DAY)
    await ctx.wait(300 * DAY)


async def test_the_clock_stops_at_the_default_execution_timeout():
    runner = LocalRunner(hibernating)
    first = await runner.run()
    second = await runner.start()

    assert (first.status, first.invocations) == ("TIMED_OUT", 2)
    assert took(first, 366 * DAY)
    assert second.history[0]["EventTimestamp"] == pytest.approx(first.history[-1]["EventTimestamp"], abs=1)


async def test_advance_meets_the_default_execution_timeout():
    for handler in (hibernating, approval):
        execution = await LocalRunner(handler).start()
        assert (await execution.advance(365 * DAY)).status == "RUNNING"
        assert (await execution.advance(300 * DAY)).status == "TIMED_OUT"
        assert took(execution, 366 * DAY)


async def test_a_callback_is_stuck_rather_than_timed_out_by_default():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(300 * DAY)
        await ctx.wait_for_callback(lambda *_: None, name="approval")

    with pytest.raises(WorkflowStuckError, match="approval"):
        await LocalRunner(handler).run()


async def test_stop_ends_an_execution_with_no_further_invocation():
    execution = await LocalRunner(sleeper).start(60)
    await execution.stop()
    await execution.advance(DAY)

    assert (execution.status, execution.invocations) == ("STOPPED", 1)


@pytest.mark.parametrize(
    ("crash", "effects"),
    [
        ({"before": "charge"}, ["charge", "charge", "ship"]),
        ({"after": "charge"}, ["charge", "ship"]),
        ({"before": "pause"}, ["charge", "ship"]),
        ({"after": "pause"}, ["charge", "ship"]),
        ({"before": "ship"}, ["charge", "ship", "ship"]),
    ],
    ids=str,
)
async def test_a_crash_repeats_only_what_was_not_stored(crash, effects):
    seen = []

    @durable_execution
    async def handler(event, ctx):
        await ctx.step(lambda step, token: seen.append("charge"), name="charge")
        await ctx.wait(60, name="pause")
        await ctx.step(lambda step, token: seen.append("ship"), name="ship")

    execution = await LocalRunner(handler).crash(**crash).run()

    assert (execution.status, seen) == ("SUCCEEDED", effects)
    assert [error["ErrorType"] for error in invocation_errors(execution)] == ["Runtime.ExitError"]


async def test_a_crash_that_never_happened_does_not_pass_unnoticed():
    with pytest.raises(LookupError, match=r"'npa'.*'nap'"):
        await LocalRunner(sleeper).crash(after="npa").run(1)


@pytest.mark.parametrize("blocking", [False, True])
async def test_closing_ends_a_running_step_and_its_threads(blocking):
    threads = []

    def on_thread(step, token):
        threads.append(threading.current_thread())
        token.sleep(600)

    async def on_loop(step, token):
        await asyncio.sleep(600)

    @durable_execution
    async def handler(event, ctx):
        threads.append(threading.current_thread())
        await ctx.step(on_thread if blocking else on_loop, name="slow")

    async with LocalRunner(handler) as runner:
        execution = await runner.start()
    await runner.close()
    for thread in threads:
        thread.join(10)

    assert [thread.is_alive() for thread in threads] == [False] * (1 + blocking)
    assert (execution.operation("slow").status, execution.invocations) == ("STARTED", 1)
    with pytest.raises(RuntimeError, match="closed"):
        await runner.run()


async def test_an_invocation_can_be_killed_while_its_loop_is_being_made(monkeypatch):
    """As `close()` does, from another thread, straight after a start through `runner.client`."""
    make_selector = FunctionCall.selector

    def selector(sandbox, loop):
        monkeypatch.undo()
        made = make_selector(sandbox, loop)
        try:
            sandbox.kill()
        except Exception as error:
            raised.append(error)
        return made

    raised = []
    monkeypatch.setattr(FunctionCall, "selector", selector)

    execution = await LocalRunner(sleeper).run(1)

    assert raised == []
    assert "The runner was closed" in execution.timeline


async def test_waiting_on_a_closed_runner_says_that_it_is_closed():
    async with LocalRunner(sleeper) as runner:
        execution = await runner.start(60)

    with pytest.raises((RuntimeError, WorkflowStuckError), match="closed"):
        await execution.wait()


@pytest.fixture(params=["handler", "task", "child context", "async step", "blocking step"])
def calling(request):
    """Makes a workflow that calls a function from one of the places where a test's code can run."""

    def make(function):
        async def call(*_):
            function()

        places = {
            "handler": call,
            "task": lambda ctx: asyncio.create_task(call()),
            "child context": lambda ctx: ctx.run_in_child_context(call),
            "async step": lambda ctx: ctx.step(call, retry=Retry.NEVER),
            "blocking step": lambda ctx: ctx.step(lambda *_: function(), retry=Retry.NEVER),
        }

        async def workflow(event, ctx):
            await places[request.param](ctx)

        return workflow

    return make


async def test_a_failed_assertion_fails_the_execution_and_shows_in_its_repr(calling):
    def check():
        raise AssertionError("wrong total")

    execution = await run(calling(check))

    assert isinstance(execution.error.exception, AssertionError)
    assert "FAILED" in repr(execution)
    assert "wrong total" in repr(execution)


async def test_pytest_fail_reaches_the_test(calling):
    with pytest.raises(pytest.fail.Exception, match="not reached"):
        await run(calling(lambda: pytest.fail("not reached")))


async def test_an_exit_ends_only_the_invocation(calling):
    exits = [SystemExit(1)]

    def exit_once():
        if exits:
            raise exits.pop()

    execution = await run(calling(exit_once))

    assert (execution.status, execution.invocations) == ("SUCCEEDED", 2)


def test_a_runner_works_from_synchronous_tests_across_loops():
    execution = asyncio.run(LocalRunner(sleeper).start(60))

    assert asyncio.run(execution.wait()).result == 60


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"handler": echo}, TypeError, "@durable_execution"),
        ({"functions": {"other": 7}}, TypeError, "functions="),
        ({"functions": [sleeper]}, TypeError, "functions="),
        ({"function_timeout": -1}, ValueError, "function_timeout="),
        ({"function_timeout": 0}, ValueError, "function_timeout="),
        ({"execution_timeout": 400 * DAY}, ValueError, "execution_timeout="),
        ({"latency": "1s"}, TypeError, "latency="),
    ],
)
def test_a_bad_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        LocalRunner(**{"handler": sleeper, **arguments})


@pytest.mark.parametrize("arguments", [{}, {"before": "a", "after": "b"}, {"after": ""}, {"after": echo}])
def test_crash_needs_one_name(arguments):
    with pytest.raises(TypeError, match="before= or after="):
        LocalRunner(sleeper).crash(**arguments)


async def test_input_that_the_service_would_not_take_is_refused():
    with pytest.raises(SerializationError, match="object"):
        await LocalRunner(sleeper).run(object())
    with pytest.raises(ValueError, match="over the limit"):
        await LocalRunner(sleeper).run("x" * 7_000_000)


async def test_time_cannot_go_back():
    execution = await LocalRunner(sleeper).start(60)

    with pytest.raises(ValueError, match=r"advance\(\)"):
        await execution.advance(-1)


async def test_cancelling_a_handler_that_is_not_cancellable_goes_as_it_does_on_the_service():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(60)

    execution = await LocalRunner(handler).start()
    with pytest.raises(NotCancellableError):
        await execution.cancel()

    assert await (await execution.wait()).cancel() is False


@pytest.mark.parametrize("how", ["async for", "anext"])
async def test_a_sleep_inside_a_generator_is_virtual_though_another_thread_is_alive(how):
    async def naps():
        await asyncio.sleep(600)
        yield "rested"

    async def body(step, token):
        if how == "anext":
            return await anext(naps(), None)
        return "".join([each async for each in naps()])

    @durable_execution
    async def handler(event, ctx):
        return await ctx.step(body)

    done = threading.Event()
    threading.Thread(target=done.wait).start()
    try:
        execution = await asyncio.wait_for(LocalRunner(handler).run(), 20)
    finally:
        done.set()

    assert (execution.result, execution.elapsed.seconds) == ("rested", 600)


async def test_the_clock_waits_for_a_process_that_a_body_polls():
    """As MCP's client does before it kills a server. Without pidfd, a thread waits for the process."""

    async def body(step, token):
        process = await asyncio.create_subprocess_exec(sys.executable, "-c", "import asyncio")
        async with asyncio.timeout(20):
            while process.returncode is None:
                await asyncio.sleep(0.05)
        return process.returncode

    @durable_execution
    async def handler(event, ctx):
        return await ctx.step(body, retry=Retry.NEVER)

    assert (await LocalRunner(handler).run()).result == 0
