import asyncio

import pytest
from pydantic import BaseModel

from durable_execution import CallbackError, InvokeError, Retry, durable_execution
from durable_execution.testing import LocalRunner


class Receipt(BaseModel):
    cents: int


def charge(step, token, cents) -> Receipt:
    raise AssertionError("the real body ran")


@durable_execution
async def paying(cents, ctx):
    receipt = await ctx.step(charge, cents, retry=Retry(attempts=3, on=ConnectionError))
    await ctx.wait(60)
    return receipt.cents


async def test_a_mocked_step_gives_its_outcomes_in_turn_and_is_stored_like_a_real_one():
    runner = LocalRunner(paying)
    mock = runner.mock_step("charge", ConnectionError("down"), ConnectionError, Receipt(cents=7))

    execution = await runner.run(5)

    assert (execution.result, execution.operation("charge").attempts) == (7, 3)
    assert mock.calls == [(5,), (5,), (5,)]


async def double_later(step, token, cents):
    await asyncio.sleep(30)
    return Receipt(cents=cents * 2)


@pytest.mark.parametrize("body", [double_later, lambda step, token, cents: Receipt(cents=cents * 2)])
async def test_a_function_stands_in_for_the_body(body):
    runner = LocalRunner(paying)
    runner.mock_step("charge", body)

    assert (await runner.run(5)).result == 10


async def test_a_mocked_value_must_fit_the_declared_type():
    runner = LocalRunner(paying)
    runner.mock_step("charge", "not a receipt")

    assert (await runner.run(5)).error.type == "SerializationError"


async def test_checks_and_submitters_are_mocked_by_their_operations_names():
    def real(*_):
        raise AssertionError("the real body ran")

    @durable_execution
    async def handler(event, ctx):
        state = await ctx.wait_for_condition(real, "job", name="état", until=lambda state: state == "done")
        return state, await ctx.wait_for_callback(real, "Ada", name="approval")

    runner = LocalRunner(handler)
    check, submitter = runner.mock_step("état", "busy", "done"), runner.mock_step("approval")
    runner.mock_callback("approval", "yes")

    assert (await runner.run()).result == ["done", "yes"]
    assert (check.calls, submitter.calls) == ([("job",), ("job",)], [("Ada",)])


@durable_execution
async def asking(event, ctx):
    answers = []
    for _ in range(3):
        callback = await ctx.create_callback(name="approval", timeout=3600, result_type=Receipt)
        try:
            answers.append((await callback.result()).cents)
        except CallbackError as error:
            answers.append([type(error).__name__, error.error_type])
    return answers


async def test_a_mocked_callback_is_answered_or_rejected_after_its_delay():
    runner = LocalRunner(asking)
    mock = runner.mock_callback("approval", PermissionError("no"), Receipt(cents=1), after=600)

    execution = await runner.run()

    assert execution.result == [["CallbackRejectedError", "PermissionError"], 1, 1]
    assert execution.elapsed.total_seconds() == pytest.approx(1800, abs=1)
    assert len(set(mock.calls)) == 3


async def test_a_mocked_answer_that_is_too_late_lets_the_callback_time_out():
    runner = LocalRunner(asking)
    runner.mock_callback("approval", Receipt(cents=1), after=4000)

    assert (await runner.run()).result == [["CallbackTimeoutError", "Callback.Timeout"]] * 3


async def test_a_callback_is_answered_once_despite_a_crash_and_a_lost_reply():
    runner = LocalRunner(asking).inject("lost_reply", at=2).crash(after="approval")
    runner.mock_callback("approval", *[Receipt(cents=cents) for cents in (1, 2, 3)])

    assert (await runner.run()).result == [1, 2, 3]


@durable_execution
async def invoking(event, ctx):
    outcomes = []
    for name in ("first", "second"):
        try:
            outcomes.append(await ctx.invoke("pricing:live", {"for": name}, name=name))
        except InvokeError as error:
            outcomes.append(error.error_type)
    return outcomes


@pytest.mark.parametrize(
    ("name", "outcomes", "expected"),
    [
        ("pricing", (4, KeyError("x")), [4, "KeyError"]),
        ("pricing:live", (lambda event, context: event["for"],), ["first", "second"]),
        ("first", (4,), [4, "ResourceNotFoundException"]),
    ],
)
async def test_an_invoke_is_mocked_by_its_name_or_its_function(name, outcomes, expected):
    runner = LocalRunner(invoking)
    mock = runner.mock_invoke(name, *outcomes)

    assert (await runner.run()).result == expected
    assert mock.calls[0] == {"for": "first"}


async def test_a_mock_goes_before_a_registered_function():
    runner = LocalRunner(invoking, functions={"pricing": lambda event, context: "real"})
    runner.mock_invoke("second", "mocked")

    assert (await runner.run()).result == ["real", "mocked"]


def test_a_mock_needs_a_name():
    with pytest.raises(TypeError, match="name as text"):
        LocalRunner(paying).mock_step(charge, 1)


@durable_execution
async def slow_double(number, ctx):
    await ctx.wait(60)
    return number * 2


class Doubler:
    async def __call__(self, number, context):
        return number * 2


@pytest.mark.parametrize("target", [slow_double, Doubler()])
async def test_any_kind_of_handler_stands_in_for_an_invoked_function(target):
    @durable_execution
    async def handler(event, ctx):
        return await ctx.invoke("double", 21)

    runner = LocalRunner(handler)
    mock = runner.mock_invoke("double", target)

    assert ((await runner.run()).result, mock.calls) == (42, [21])


@durable_execution
async def asks(event, ctx):
    return await ctx.wait_for_callback(lambda callback_id, step, token: None, name="answer", timeout=60)


async def test_a_mocked_answer_over_the_limit_is_reported_and_not_left_to_time_out():
    async with LocalRunner(asks) as runner:
        runner.mock_callback("answer", "x" * 300_000)

        with pytest.raises(ValueError, match="refused the outcome of mock_callback"):
            await runner.run()


async def test_an_error_class_that_needs_arguments_rejects_a_callback():
    runner = LocalRunner(asks)
    runner.mock_callback("answer", UnicodeDecodeError)

    assert (await runner.run()).error.type == "CallbackRejectedError"


@pytest.mark.parametrize(("after", "elapsed"), [(0, 10), (30, 30)])
async def test_a_mock_answers_a_callback_that_is_already_open(after, elapsed):
    runner = LocalRunner(asks)
    execution = await (await runner.start()).advance(10)

    mock = runner.mock_callback("answer", "yes", after=after)
    await execution.wait()

    assert (execution.result, len(mock.calls), execution.elapsed.seconds) == ("yes", 1, elapsed)


async def test_a_mock_leaves_alone_the_callback_of_an_execution_that_has_ended():
    runner = LocalRunner(asks)
    await (await runner.start()).stop()

    runner.mock_callback("answer", "first", "second")

    assert (await runner.run()).result == "first"


async def test_the_newest_open_callback_takes_the_first_outcome():
    @durable_execution
    async def handler(event, ctx):
        await ctx.create_callback(name="approval")
        return await (await ctx.create_callback(name="approval")).result()

    runner = LocalRunner(handler)
    execution = await runner.start()
    runner.mock_callback("approval", "first", "second")

    assert (await execution.wait()).result == "first"
