import functools
import json
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner

from .harness import details, events, run
from .kinds import Declined

MB = 1024 * 1024


class Order(BaseModel):
    order_id: int = Field(alias="orderId")
    due: date


class Outcome(BaseModel):
    total: Decimal


@pytest.mark.parametrize("decorate", [durable_execution, durable_execution(), durable_execution(cancel_grace=1)])
async def test_annotations_type_the_input_and_the_result(decorate):
    seen = []

    @decorate
    async def handler(order: Order, ctx) -> "Outcome":
        seen.append(order)
        await ctx.wait(1)
        return Outcome(total=Decimal("9.90"))

    execution = await LocalRunner(handler).run({"orderId": 7, "due": "2030-01-02"})

    assert seen == [Order(orderId=7, due=date(2030, 1, 2))] * 2
    assert execution.result == Outcome(total=Decimal("9.90"))


async def test_a_model_is_returned_as_plain_json_without_an_annotation():
    async def workflow(ctx):
        return {"orders": [Order(orderId=7, due=date(2030, 1, 2))]}

    (succeeded,) = details(await run(workflow), "ExecutionSucceeded")

    assert json.loads(succeeded["Result"]["Payload"]) == {"orders": [{"orderId": 7, "due": "2030-01-02"}]}


@pytest.mark.parametrize("payload", [None, 0, "", "é", [1], {"$t": "decimal", "v": "1"}], ids=repr)
async def test_undeclared_input_is_plain_json(payload):
    @durable_execution
    async def handler(event, ctx):
        return repr(event)

    assert (await LocalRunner(handler).run(payload)).result == repr(payload)


@pytest.mark.parametrize(
    ("payload", "hint"), [({"orderId": 7}, "due"), ({"due": "2030-01-02"}, "orderId"), (None, "Order")]
)
async def test_invalid_input_fails_once_before_the_workflow_runs(payload, hint):
    ran = []

    @durable_execution
    async def handler(order: Order, ctx):
        ran.append(order)

    execution = await LocalRunner(handler).run(payload)

    assert (execution.error.type, execution.invocations, ran) == ("SerializationError", 1, [])
    assert "input" in execution.error.message and hint in execution.error.message


async def test_an_uncaught_error_fails_the_execution_once():
    async def workflow(ctx):
        raise Declined("51")

    execution = await run(workflow)

    assert (execution.status, execution.invocations) == ("FAILED", 1)
    assert (execution.error.type, execution.error.message) == ("Declined", "declined with 51")
    assert "in workflow" in "".join(execution.error.stack_trace)


async def test_a_huge_error_still_fails_the_execution_as_itself():
    async def workflow(ctx):
        raise ValueError("é" * 7 * MB)

    execution = await run(workflow)

    assert (execution.error.type, execution.invocations) == ("ValueError", 1)


@pytest.mark.parametrize(
    ("result", "hint"),
    [(object(), "object"), (float("nan"), "nan"), ("x" * 6 * MB, "S3"), ("é" * 3 * MB, "S3")],
    ids=["object", "nan", "oversized", "oversized in bytes"],
)
async def test_a_result_that_cannot_be_returned_fails_once(result, hint):
    async def workflow(ctx):
        return result

    execution = await run(workflow)

    assert (execution.error.type, execution.invocations) == ("SerializationError", 1)
    assert "handler's result" in execution.error.message and hint in execution.error.message


async def test_a_result_that_breaks_its_annotation_fails():
    @durable_execution
    async def handler(event, ctx) -> Outcome:
        return "done"

    error = (await LocalRunner(handler).run()).error

    assert error.type == "SerializationError"
    assert "Outcome" in error.message


@pytest.mark.parametrize("text", ["x" * (6 * MB - 2), '"' * 2 * MB, "é" * 2 * MB], ids=["largest", "quotes", "accents"])
async def test_a_result_that_fits_the_service_but_not_the_reply_arrives(text):
    async def workflow(ctx):
        return text

    execution = await run(workflow)

    assert (execution.result == text, execution.invocations) == (True, 1)


async def test_a_forgotten_await_on_the_result_is_named():
    forgotten = []

    async def workflow(ctx):
        forgotten.append(ctx.wait(1))
        return forgotten[0]

    execution = await run(workflow)
    forgotten[0].close()  # or its "never awaited" warning fails a later test

    assert "await" in execution.error.message
    assert events(execution) == ["InvocationCompleted"]


async def test_middleware_works_on_either_side_of_the_decorator():
    def middleware(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args)

        return wrapper

    @middleware
    @durable_execution
    @middleware
    async def handler(order: Order, ctx) -> int:
        return order.order_id

    assert (await LocalRunner(handler).run({"orderId": 7, "due": "2030-01-02"})).result == 7
    assert handler.__name__ == "handler"


async def test_the_context_describes_the_execution_and_the_invocation():
    seen = []

    async def workflow(ctx):
        seen.append((ctx.execution_arn, ctx.lambda_context.aws_request_id, ctx.is_replaying))
        await ctx.wait(1)
        return ctx.is_replaying

    execution = await run(workflow)

    first, second = (invocation["RequestId"] for invocation in details(execution, "InvocationCompleted"))
    assert seen == [(execution.arn, first, False), (execution.arn, second, True)]
    assert execution.result is False


async def test_the_runner_reads_what_a_wrapper_returned_in_place_of_the_declared_type():
    async def total(event, ctx) -> int:
        return 7

    @functools.wraps(total)
    async def enveloped(event, ctx):
        return {"body": await total(event, ctx)}

    assert (await LocalRunner(durable_execution(enveloped)).run()).result == {"body": 7}
