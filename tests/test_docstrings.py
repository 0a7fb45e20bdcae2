"""The API reference's source: each public call is described, and each of its examples runs.

An example may use the package's public names, a few modules, and the functions below. By its place it also gets `ctx`,
or `client` with the `arn` and `callback_id` of an order that waits for approval.
"""

import ast
import asyncio
import contextlib
import inspect
import json
import re
from datetime import timedelta
from functools import cached_property

import pytest

import durable_execution as sdk
from durable_execution import durable_execution, testing
from durable_execution.client import DurableClient
from durable_execution.integrations.s3 import S3Offload
from durable_execution.testing import LocalRunner

from .compatibility.surface import HANDED_OUT
from .integrations.s3_bucket import bucket_fixture  # noqa: F401

FENCE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


async def charge(step, token, order_id):
    return f"receipt-{order_id}"


async def refund(step, token, order_id):
    step.logger.info("Refunded %s", order_id)


async def notify(step, token, text):
    step.logger.info(text)


async def print_label(step, token, order_id):
    return f"label-{order_id}"


async def fulfil(ctx, token, order_id):
    return await ctx.step(charge, order_id)


@durable_execution(cancellable=True)
async def shipping(order_id, ctx):
    return await ctx.step(print_label, order_id)


@durable_execution(cancellable=True)
async def orders(order_id, ctx):
    return await ctx.wait_for_callback(lambda *_: None, name="approval")


@durable_execution
async def plans(plan, ctx):
    async for message in ctx.inbox(str):
        message.reply(f"From {plan} to {message.body}")
        ctx.publish(plan := message.body)


FUNCTIONS = {"shipping": shipping, "orders": orders, "plans": plans}
GIVEN = {
    **{name: getattr(module, name) for module in (sdk, testing) for name in module.__all__},
    **{each.__name__: each for each in (asyncio, contextlib, json, timedelta, DurableClient, S3Offload)},
    **{each.__name__: each for each in (charge, refund, notify, fulfil)},
    **FUNCTIONS,
}


def members(cls, kinds):
    found = inspect.getmembers_static(cls, lambda member: isinstance(member, kinds))
    return {f"{cls.__name__}.{name}": member for name, member in found if name[0] != "_"}


def calls(*owners):
    found = {owner.__name__: owner for owner in owners}
    for cls in filter(inspect.isclass, owners):
        found |= members(cls, type(charge))
    return found


WORKFLOW = calls(
    *(durable_execution, sdk.DurableContext, sdk.Saga, sdk.Inbox, sdk.Message, sdk.Callback, sdk.Retry),
    *(sdk.CancellationToken, sdk.CancellationTokenSource, sdk.Branch, sdk.Completion, sdk.BatchResult),
) | {"S3Offload": S3Offload}  # workflows do not call its methods
IN_A_HANDLER = WORKFLOW | calls(sdk.StepContext)
CLIENT = calls(DurableClient)
TESTING = calls(LocalRunner, testing.Execution, testing.explore, testing.replay)
EVERY_CALL = IN_A_HANDLER | CLIENT | TESTING


def example(name):
    [source] = FENCE.findall(inspect.cleandoc(EVERY_CALL[name].__doc__))
    return source


async def run_example(name, **given):
    """Returns the names that it has defined."""
    names = GIVEN | given
    code = compile(example(name), f"<{name}>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if (pending := eval(code, names)) is not None:
        await pending
    return names


@pytest.mark.parametrize("name", EVERY_CALL)
def test_a_call_has_a_summary_and_an_example_that_uses_it(name):
    summary = inspect.cleandoc(EVERY_CALL[name].__doc__).partition("\n\n")[0]
    owner, _, method = name.partition(".")

    assert summary.endswith(".")
    if method:
        assert f".{method}(" in example(name)
    else:  # an example gets some classes from a call, and need not name them
        assert owner in example(name) or owner in {*HANDED_OUT, "BatchResult"}


@pytest.mark.parametrize("name", WORKFLOW)
def test_a_workflow_call_says_what_a_replay_and_a_cancel_do(name):
    prose = FENCE.sub("", inspect.cleandoc(WORKFLOW[name].__doc__)).lower()

    assert "replay" in prose
    assert "cancel" in prose


def test_every_property_is_described():
    classes = filter(inspect.isclass, EVERY_CALL.values())
    found = {name: each for cls in classes for name, each in members(cls, (property, cached_property)).items()}

    assert {"DurableContext.logger", "Execution.error"} <= found.keys()
    assert [name for name, each in found.items() if not each.__doc__] == []


@pytest.mark.parametrize("name", IN_A_HANDLER)
async def test_a_workflow_example_runs(name, request):
    if name == "S3Offload":
        request.getfixturevalue("bucket").admin.create_bucket(Bucket="acme-workflows")

    @durable_execution
    async def handler(event, ctx):
        await run_example(name, ctx=ctx)
        await ctx.wait(1)  # so that all of it is replayed

    if "def handler(" in example(name):
        handler = (await run_example(name))["handler"]
    async with LocalRunner(handler, FUNCTIONS, strict=True) as runner:
        runner.mock_callback("approval", "true")
        execution = await runner.start(2)
        if ".inbox(" in example(name):
            await execution.send("pro")
        if "leave" in example(name):
            await execution.send("leave")

        assert (await execution.wait()).status == "SUCCEEDED", execution.timeline


@pytest.mark.parametrize("name", CLIENT)
async def test_a_client_example_runs(name):
    async with LocalRunner(shipping, FUNCTIONS) as runner:
        client = runner.client
        client.start("plans:live", "basic", name="customer-7")
        arn = client.start("orders:live", "A-1", name="order-A-1")
        [approval] = client.callbacks(arn, "approval", timeout=30)

        names = await run_example(name, client=client, arn=arn, callback_id=approval.id)

    assert isinstance(names["client"], DurableClient)


@pytest.mark.parametrize("name", TESTING)
async def test_a_testing_example_runs(name):
    names = await run_example(name)

    assert {"execution", "runner", "report"} & names.keys()
