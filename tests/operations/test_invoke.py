import asyncio
from datetime import date

import pytest
from pydantic import BaseModel

from durable_execution import InvokeError, SerializationError, durable_execution

from .harness import details, end_invokes_as, error_of, run, value_of
from .kinds import Declined, Shouting, each_depth, raising


class Parcel(BaseModel):
    due: date


def plain(event, context):
    return {"got": event, "tenant": context.tenant_id}


async def plain_async(event, context):
    return plain(event, context)


@durable_execution
async def durable(event, ctx):
    await ctx.wait(60)
    return plain(event, ctx.lambda_context)


@durable_execution
async def durable_failure(event, ctx):
    raise Declined("51")


@each_depth
@pytest.mark.parametrize("target", [plain, plain_async, durable])
async def test_the_target_gets_the_payload_and_tenant_and_is_called_once(target, depth):
    value, execution = await value_of(
        lambda ctx: ctx.invoke("ship:live", {"to": "Zoë"}, tenant_id="acme"), functions={"ship": target}, depth=depth
    )

    assert value == {"got": {"to": "Zoë"}, "tenant": "acme"}
    (started,) = details(execution, "ChainedInvokeStarted")
    assert (started["FunctionName"], started["TenantId"]) == ("ship:live", "acme")


@pytest.mark.parametrize("target", [plain, durable])
async def test_the_payload_and_tenant_are_optional(target):
    value, _ = await value_of(lambda ctx: ctx.invoke("ship:1"), functions={"ship": target})

    assert value == {"got": None, "tenant": None}


@pytest.mark.parametrize(
    ("options", "expected"), [({}, {"due": "2030-01-02"}), ({"result_type": Parcel}, Parcel(due=date(2030, 1, 2)))]
)
async def test_payloads_are_plain_json_read_by_the_declared_type(options, expected):
    value, execution = await value_of(
        lambda ctx: ctx.invoke("echo", Parcel(due=date(2030, 1, 2)), **options),
        functions={"echo": lambda event, context: event},
    )

    assert value == expected
    assert details(execution, "ChainedInvokeStarted")[0]["Input"]["Payload"] == '{"due":"2030-01-02"}'


async def test_a_result_of_the_wrong_shape_is_a_catchable_error_that_names_the_target():
    error, _ = await error_of(
        lambda ctx: ctx.invoke("ship", result_type=Parcel), SerializationError, functions={"ship": plain}
    )

    assert "ship" in str(error) and "Parcel" in str(error)


async def test_each_direction_has_its_own_serializer():
    value, _ = await value_of(
        lambda ctx: ctx.invoke("echo", '"hi"', payload_serializer=Shouting(), serializer=Shouting()),
        functions={"echo": lambda event, context: event + "!"},
    )

    assert value == '"HI!"'


@each_depth
@pytest.mark.parametrize("target", [raising(Declined("51")), durable_failure])
async def test_a_targets_failure_is_an_invoke_error_and_never_its_own_class(target, depth):
    error, _ = await error_of(lambda ctx: ctx.invoke("pay:1"), InvokeError, functions={"pay": target}, depth=depth)

    assert (error.status, error.error_type, str(error)) == ("FAILED", "Declined", "declined with 51")


@each_depth
@pytest.mark.parametrize("status", ["STOPPED", "TIMED_OUT"])
async def test_a_target_that_is_stopped_or_times_out_raises_with_that_status(status, depth):
    error, _ = await error_of(
        lambda ctx: ctx.invoke("ship:1"),
        InvokeError,
        functions={"ship": durable},
        prepare=lambda runner: end_invokes_as(runner, status),
        depth=depth,
    )

    assert error.status == status
    assert "ship:1" in str(error)


async def test_a_plain_target_that_outlasts_its_timeout_fails_the_invoke():
    async def slow(event, context):
        await asyncio.sleep(60)

    error, _ = await error_of(lambda ctx: ctx.invoke("slow"), InvokeError, functions={"slow": slow}, function_timeout=9)

    assert error.error_type == "Sandbox.Timedout"


@each_depth
async def test_an_unknown_target_fails_without_a_suspension(depth):
    execution = await run(lambda ctx: ctx.invoke("missing"), depth=depth)

    assert (execution.error.type, execution.invocations) == ("InvokeError", 1)
    assert "missing" in execution.error.message


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_crash_around_the_start_calls_the_target_once(moment):
    calls = []

    await value_of(
        lambda ctx: ctx.invoke("ship", 7, name="shipping"),
        functions={"ship": lambda event, context: calls.append(event)},
        prepare=lambda runner: runner.crash(**{moment: "shipping"}),
    )

    assert calls == [7]


@pytest.mark.parametrize(
    ("payload", "hint"), [(object(), "object"), ("x" * 1024 * 1024, "S3")], ids=["unserializable", "oversized"]
)
async def test_a_payload_that_cannot_be_sent_starts_nothing(payload, hint):
    error, execution = await error_of(
        lambda ctx: ctx.invoke("ship", payload), SerializationError, functions={"ship": plain}
    )

    assert "ship" in str(error) and hint in str(error)
    assert details(execution, "ChainedInvokeStarted") == []
