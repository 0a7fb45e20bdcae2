import asyncio
import contextvars
import functools
import threading
from datetime import timedelta

import pytest

from durable_execution import Retry, StepError, StepInterruptedError, StepTimeoutError

from .harness import crash_at, details, error_of, events, retry_delays, run, runner_of, value_of
from .kinds import Declined, each_depth, raising

TENANT = contextvars.ContextVar("tenant", default="nobody")


async def double(step, token, number):
    return number * 2


def double_blocking(step, token, number):
    return number * 2


async def multiply(step, token, number, *, by):
    return number * by


@functools.wraps(double)
def decorated(*args):
    return double(*args)


class Doubler:
    async def __call__(self, step, token, number):
        return number * 2

    async def method(self, step, token, number):
        return number * 2


class BlockingDoubler:
    def __call__(self, step, token, number):
        return number * 2


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (double, "double"),
        (double_blocking, "double_blocking"),
        (lambda step, token, number: number * 2, None),
        (lambda step, token, number: double(step, token, number), None),
        (lambda *args: double(*args), None),
        (functools.partial(multiply, by=2), "multiply"),
        (functools.partial(Doubler()), "Doubler"),
        (decorated, "double"),
        (Doubler(), "Doubler"),
        (Doubler().method, "method"),
        (BlockingDoubler(), "BlockingDoubler"),
    ],
)
async def test_any_callable_is_a_body_and_lends_its_name(body, name):
    value, execution = await value_of(lambda ctx: ctx.step(body, 21))

    assert value == 42
    assert execution.operations[0].name == name


@each_depth
async def test_a_finished_step_is_not_run_again(depth):
    calls = []

    await value_of(lambda ctx: ctx.step(lambda step, token: calls.append(step.attempt)), depth=depth)

    assert calls == [1]


async def test_a_blocking_body_leaves_the_loop_free():
    released = threading.Event()

    async def release(step, token):
        released.set()

    async def workflow(ctx):
        return await asyncio.gather(ctx.step(lambda step, token: released.wait(10)), ctx.step(release))

    assert (await run(workflow)).result == [True, None]


async def test_an_awaitable_that_a_lambda_returns_runs_on_the_workflows_loop():
    async def workflow(ctx):
        loop = asyncio.get_running_loop()

        async def on_the_loop():
            return asyncio.get_running_loop() is loop

        return await ctx.step(lambda step, token: on_the_loop())

    assert (await run(workflow)).result is True


async def read_tenant(*_):
    return TENANT.get()


@pytest.mark.parametrize("body", [read_tenant, lambda *_: TENANT.get(), lambda *_: read_tenant()])
@pytest.mark.parametrize("method", ["step", "run_in_child_context", "wait_for_condition"])
async def test_context_variables_reach_a_body(method, body):
    async def workflow(ctx):
        TENANT.set("acme")
        return await getattr(ctx, method)(body)

    assert (await value_of(workflow))[0] == "acme"


@pytest.mark.parametrize("method", ["step", "run_in_child_context", "wait_for_condition"])
async def test_a_context_variable_set_in_a_body_does_not_leak_out(method):
    async def switch(*_):
        TENANT.set("inside")
        return True

    async def workflow(ctx):
        await getattr(ctx, method)(switch)
        return TENANT.get()

    assert (await value_of(workflow))[0] == "nobody"


async def test_the_policy_and_the_body_count_attempts_from_one():
    attempts, asked = [], []

    async def flaky(step, token):
        attempts.append(step.attempt)
        raise Declined(step.attempt)

    def policy(error, attempt):
        asked.append((error.code, attempt))
        return timedelta(seconds=attempt * 10) if attempt < 4 else None

    error, execution = await error_of(lambda ctx: ctx.step(flaky, retry=policy), Declined)

    assert attempts == [1, 2, 3, 4]
    assert asked == [(1, 1), (2, 2), (3, 3), (4, 4)]
    assert error.code == 4
    assert retry_delays(execution) == [10, 20, 30]


async def test_the_default_policy_makes_six_attempts_with_jittered_delays():
    execution = await run(lambda ctx: ctx.step(raising(Declined("51")), name="charge"))

    assert execution.operation("charge").attempts == 6
    assert all(1 <= delay <= most for delay, most in zip(retry_delays(execution), [5, 10, 20, 40, 60], strict=True))
    assert (execution.error.type, execution.error.message) == ("Declined", "declined with 51")


@pytest.mark.parametrize("retry", [Retry.NEVER, Retry(on=ConnectionError), lambda error, attempt: None])
async def test_a_policy_that_gives_up_fails_the_step_at_once(retry):
    _, execution = await error_of(lambda ctx: ctx.step(raising(Declined("51")), name="charge", retry=retry), Declined)

    assert execution.operation("charge").attempts == 1


@pytest.mark.parametrize(("delay", "sent"), [(0, 1), (0.2, 1), (1.01, 2), (timedelta(minutes=1), 60)])
async def test_a_retry_delay_is_rounded_up_to_whole_seconds(delay, sent):
    execution = await run(
        lambda ctx: ctx.step(raising(OSError()), retry=lambda error, attempt: delay if attempt == 1 else None)
    )

    assert retry_delays(execution) == [sent]


async def test_a_policy_that_raises_fails_the_step_and_keeps_the_bodys_error():
    error, _ = await error_of(
        lambda ctx: ctx.step(raising(Declined("51")), retry=lambda error, attempt: {}[attempt]), KeyError
    )

    assert error.__cause__.code == "51"


@pytest.mark.parametrize(("delay", "kind"), [(True, TypeError), ("5", TypeError), (-1, ValueError), (1e9, ValueError)])
async def test_a_policy_that_returns_no_duration_fails_the_step_once(delay, kind):
    error, execution = await error_of(
        lambda ctx: ctx.step(raising(Declined("51")), name="charge", retry=lambda error, attempt: delay), kind
    )

    assert "policy" in str(error)
    assert type(error.__cause__) is Declined
    assert execution.operation("charge").attempts == 1


async def test_a_retry_runs_while_a_sibling_holds_the_invocation_open():
    async def flaky(step, token):
        if step.attempt < 3:
            raise OSError
        return step.attempt

    async def workflow(ctx):
        slow = ctx.step(lambda step, token: asyncio.sleep(60))
        return await asyncio.gather(ctx.step(flaky, retry=Retry(delay=2, jitter=False)), slow)

    execution = await run(workflow)

    assert (execution.result, execution.invocations) == ([3, None], 1)


async def hang(step, token):
    await asyncio.Event().wait()


@pytest.mark.parametrize("body", [hang, lambda step, token: token.sleep(600), lambda step, token: hang(step, token)])
async def test_each_attempt_that_outlasts_its_timeout_fails_and_the_policy_is_asked(body):
    asked = []

    def policy(error, attempt):
        asked.append(type(error))
        return 1 if attempt == 1 else None

    error, execution = await error_of(
        lambda ctx: ctx.step(body, name="quote", timeout=10, retry=policy), StepTimeoutError
    )

    assert asked == [StepTimeoutError, StepTimeoutError]
    assert "'quote'" in str(error) and "10 s" in str(error)
    assert execution.elapsed.total_seconds() == pytest.approx(10 + 1 + 10 + 1, abs=0.9)


async def test_the_attempt_after_a_timeout_has_a_fresh_token():
    async def slow_once(step, token):
        await asyncio.sleep(20 if step.attempt == 1 else 9)
        return step.attempt, token.is_cancelled

    assert (await value_of(lambda ctx: ctx.step(slow_once, timeout=10)))[0] == (2, False)


async def test_a_bodys_own_timeout_error_is_an_ordinary_failure():
    async def impatient(step, token):
        async with asyncio.timeout(1):
            await asyncio.sleep(5)

    await error_of(lambda ctx: ctx.step(impatient, timeout=10, retry=Retry.NEVER), TimeoutError)


async def test_a_step_that_outlasts_the_function_repeats_without_using_an_attempt():
    execution = await run(lambda ctx: ctx.step(hang), function_timeout=30, execution_timeout=100)

    assert execution.invocations > 1
    assert execution.status != "SUCCEEDED"
    assert (execution.operation("hang").status, execution.operation("hang").attempts) == ("STARTED", 0)


async def test_a_timeout_ends_a_step_that_would_outlast_the_function():
    _, execution = await error_of(
        lambda ctx: ctx.step(hang, timeout=20, retry=Retry(attempts=3)), StepTimeoutError, function_timeout=30
    )

    assert execution.operation("hang").attempts == 3
    assert not any("Error" in invocation for invocation in details(execution, "InvocationCompleted"))


async def test_an_attempt_cut_short_by_a_crash_runs_again_with_its_number_and_no_new_start():
    attempts = []

    async def charge(step, token):
        attempts.append(step.attempt)
        await asyncio.sleep(1)

    execution = await runner_of(lambda ctx: ctx.step(charge)).crash(before="charge").run()

    assert attempts == [1, 1]
    assert events(execution) == ["StepStarted", "InvocationCompleted", "StepSucceeded", "InvocationCompleted"]


@each_depth
async def test_a_crash_in_an_at_most_once_step_is_reported_and_not_rerun(depth):
    calls = []

    def workflow(ctx):
        return ctx.step(lambda step, token: calls.append(1), name="charge", at_most_once=True, retry=Retry.NEVER)

    error, _ = await error_of(
        workflow, StepInterruptedError, depth=depth, prepare=lambda runner: runner.crash(before="charge")
    )

    assert calls == [1]
    assert "'charge'" in str(error)


@pytest.mark.parametrize("crashing", [1, 2])
async def test_the_policy_decides_what_follows_an_interrupted_at_most_once_attempt(crashing):
    attempts, asked = [], []

    async def charge(step, token):
        attempts.append(step.attempt)
        if step.attempt < 3:
            raise OSError
        return "paid"

    def policy(error, attempt):
        if isinstance(error, StepInterruptedError):
            asked.append(attempt)
        return 7

    value, _ = await value_of(
        lambda ctx: ctx.step(charge, at_most_once=True, retry=policy),
        prepare=lambda runner: crash_at(runner, "RETRY", name="charge", occurrence=crashing),
    )

    assert (value, attempts, asked) == ("paid", [1, 2, 3], [crashing])


async def test_an_at_most_once_body_waits_for_its_start_to_be_stored():
    calls = []
    runner = runner_of(
        lambda ctx: ctx.step(lambda step, token: calls.append(step.attempt), name="charge", at_most_once=True),
        latency=1,
    )
    crash_at(runner, "START", name="charge")

    execution = await runner.run()

    assert (execution.status, execution.invocations, calls) == ("SUCCEEDED", 2, [1])


async def test_the_idempotency_key_belongs_to_one_step_of_one_execution():
    keys = []

    async def charge(step, token):
        keys.append(step.idempotency_key)
        if step.attempt == 1:
            raise OSError

    async def workflow(ctx):
        await ctx.step(charge)
        await ctx.run_in_child_context(lambda child, token: child.step(charge))

    runner = runner_of(workflow).crash(before="charge")
    await runner.run()
    await runner.run()

    assert [keys.count(key) for key in dict.fromkeys(keys)] == [3, 2, 2, 2]


async def test_stop_iteration_in_a_blocking_body_fails_the_step():
    error, _ = await error_of(lambda ctx: ctx.step(lambda step, token: next(iter(())), retry=Retry.NEVER), StepError)

    assert error.error_type == "StopIteration"


async def test_a_step_takes_its_id_when_called_and_runs_when_awaited():
    ran = []

    async def note(step, token, label):
        ran.append(label)
        return label

    async def workflow(ctx):
        first, second = ctx.step(note, "first"), ctx.step(note, "second")
        return [await second, await first]

    assert (await value_of(workflow))[0] == ran == ["second", "first"]
