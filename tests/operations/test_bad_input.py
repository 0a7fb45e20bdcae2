"""Each mistake gets one clear error, before anything is written."""

import math
from datetime import UTC, datetime, timedelta

import pytest

from durable_execution import CancellationTokenSource, Retry, durable_execution

from .harness import events, run
from .kinds import Shouting


async def anything(*_):
    return True


async def workflow(event, ctx):
    return event


async def refusal(call):
    execution = await run(call)
    assert events(execution) == ["InvocationCompleted"]
    assert execution.status == "FAILED"
    return execution.error


SHAPES = {
    "step": "(step, token)",
    "run_in_child_context": "(ctx, token)",
    "wait_for_callback": "(callback_id, step, token)",
    "wait_for_condition": "(state, step, token)",
}
each_method = pytest.mark.parametrize("method", SHAPES)


def too_few(only): ...
async def too_many(a, b, c, d): ...
async def needs_keyword(*args, key): ...


def generator(*_):
    yield


async def async_generator(*_):
    yield


@each_method
@pytest.mark.parametrize("body", [too_few, too_many, needs_keyword, lambda: None, "text", None])
async def test_a_body_of_the_wrong_shape_is_refused_with_the_right_one(method, body):
    error = await refusal(lambda ctx: getattr(ctx, method)(body))

    assert error.type == "TypeError"
    assert f"ctx.{method}()" in error.message and SHAPES[method] in error.message


@each_method
async def test_a_coroutine_object_is_refused_as_a_body(method):
    error = await refusal(lambda ctx: getattr(ctx, method)(anything()))

    assert error.type == "TypeError"
    assert "Pass the function anything itself" in error.message


@each_method
@pytest.mark.parametrize("body", [generator, async_generator])
async def test_a_generator_is_refused_as_a_body(method, body):
    assert "Return the result" in (await refusal(lambda ctx: getattr(ctx, method)(body))).message


async def test_surplus_arguments_are_refused():
    error = await refusal(lambda ctx: ctx.step(lambda step, token: None, 1, 2))

    assert "2 more arguments" in error.message


@each_method
async def test_a_keyword_meant_for_the_body_is_refused(method):
    error = await refusal(lambda ctx: getattr(ctx, method)(anything, order=7))

    assert error.type == "TypeError"
    assert "order" in error.message


DURATIONS = {
    "ctx.wait()": lambda ctx, bad: ctx.wait(bad),
    "timeout= of a step": lambda ctx, bad: ctx.step(anything, timeout=bad),
    "timeout= of a callback": lambda ctx, bad: ctx.create_callback(timeout=bad),
    "heartbeat_timeout= of a callback": lambda ctx, bad: ctx.create_callback(heartbeat_timeout=bad),
    "timeout= of wait_for_callback": lambda ctx, bad: ctx.wait_for_callback(anything, timeout=bad),
}


@pytest.mark.parametrize("place", DURATIONS)
@pytest.mark.parametrize("bad", ["5", True, -1, timedelta(seconds=-1), math.nan, math.inf], ids=repr)
async def test_a_bad_duration_is_refused_by_name(place, bad):
    error = await refusal(lambda ctx: DURATIONS[place](ctx, bad))

    assert error.type == ("TypeError" if isinstance(bad, str | bool) else "ValueError")
    assert place.split()[0] in error.message and "seconds" in error.message


@pytest.mark.parametrize(
    ("call", "kind", "hint"),
    [
        (lambda ctx: ctx.wait(timedelta(days=367)), "ValueError", "shorter"),
        (lambda ctx: ctx.wait(10**400), "ValueError", "ctx.wait()"),
        (lambda ctx: ctx.wait(None), "TypeError", "timedelta"),
        (lambda ctx: ctx.create_callback(timeout=10**8), "ValueError", "shorter"),
        (lambda ctx: ctx.wait_until(datetime(2030, 1, 1)), "ValueError", "time zone"),
        (lambda ctx: ctx.wait_until(datetime.max.replace(tzinfo=UTC)), "ValueError", "shorter"),
        (lambda ctx: ctx.wait_until(60), "TypeError", "ctx.wait()"),
        (lambda ctx: ctx.step(anything, name=7), "TypeError", "name="),
        (lambda ctx: ctx.wait(1, name=b"x"), "TypeError", "name="),
        (lambda ctx: ctx.step(anything, token=CancellationTokenSource()), "TypeError", ".token"),
        (lambda ctx: ctx.step(anything, retry=3), "TypeError", "Retry"),
        (lambda ctx: ctx.step(anything, retry=False), "TypeError", "Retry.NEVER"),
        (lambda ctx: ctx.step(anything, retry=Retry), "TypeError", "retry="),
        (lambda ctx: ctx.step(anything, retry=ConnectionError), "TypeError", "retry="),
        (lambda ctx: ctx.step(anything, retry=lambda error: 1), "TypeError", "(error, attempt)"),
        (lambda ctx: ctx.step(anything, retry=anything), "TypeError", "plain function"),
        (lambda ctx: ctx.step(anything, retry=Retry(delay=timedelta(days=400))), "ValueError", "shorter"),
        (lambda ctx: ctx.wait_for_callback(anything, retry=3), "TypeError", "Retry"),
        (lambda ctx: ctx.wait_for_condition(anything, poll=5), "TypeError", "(state, attempt)"),
        (lambda ctx: ctx.wait_for_condition(anything, until=True), "TypeError", "until="),
        (lambda ctx: ctx.wait_for_condition(anything, until=anything), "TypeError", "plain function"),
        (lambda ctx: ctx.step(anything, serializer=repr), "TypeError", "serialize(value)"),
        (lambda ctx: ctx.step(anything, serializer=Shouting), "TypeError", "serializer="),
        (lambda ctx: ctx.create_callback(serializer="json"), "TypeError", "serialize(value)"),
        (lambda ctx: ctx.invoke("f", payload_serializer=repr), "TypeError", "payload_serializer="),
        (lambda ctx: ctx.invoke(workflow), "TypeError", "name or ARN"),
        (lambda ctx: ctx.invoke(""), "ValueError", "characters"),
        (lambda ctx: ctx.invoke("f", tenant_id=7), "TypeError", "tenant_id="),
    ],
)
async def test_a_bad_option_is_refused_with_the_fix(call, kind, hint):
    error = await refusal(call)

    assert error.type == kind
    assert hint in error.message


@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.parametrize("call", [lambda ctx: ctx.step(anything), lambda ctx: ctx.wait(1), lambda ctx: ctx.uuid4()])
async def test_a_durable_call_in_a_step_fails_the_execution_without_retries(call, blocking):
    async def misuse(ctx):
        async def outer(step, token):
            await call(ctx)

        await ctx.step((lambda step, token: call(ctx)) if blocking else outer, name="outer")

    execution = await run(misuse)

    assert (execution.error.type, execution.invocations) == ("NonDeterminismError", 1)
    assert "'outer'" in execution.error.message and "run_in_child_context" in execution.error.message


def blocking_handler(event, ctx): ...
async def no_context(event): ...


@pytest.mark.parametrize(
    ("function", "hint"),
    [
        (blocking_handler, "async def blocking_handler(event, ctx)"),
        (no_context, "(event, ctx)"),
        (too_many, "(event, ctx)"),
        (async_generator, "Return the result"),
        ("name", "(event, ctx)"),
        (durable_execution(workflow), "once"),
    ],
)
def test_a_wrong_handler_is_refused_at_decoration(function, hint):
    with pytest.raises(TypeError) as refused:
        durable_execution(function)

    assert hint in str(refused.value)


@pytest.mark.parametrize(
    "options",
    [{"cancel_grace": -1}, {"suspend_grace": "5"}, {"serializer": repr}, {"client": "lambda"}, {"retries": 3}],
    ids=repr,
)
def test_a_bad_decorator_option_is_refused_by_name(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        durable_execution(**options)


@pytest.mark.parametrize(
    "event",
    [None, "text", [], {}, {"Records": []}, {"DurableExecutionArn": "a", "CheckpointToken": "b"}],
    ids=repr,
)
def test_an_event_that_is_not_durable_names_the_fix(event):
    with pytest.raises(ValueError, match=r"not a durable invocation.*DurableConfig.*LocalRunner"):
        durable_execution(workflow)(event, None)


async def test_calling_a_handler_from_async_code_names_the_runner():
    with pytest.raises(RuntimeError, match="LocalRunner"):
        durable_execution(workflow)({}, None)
