"""Calls to the functions of targets.py. The template puts their aliases' ARNs in the environment."""

import json
import os

from durable_execution import CancellationToken, DurableContext, InvokeError, durable_execution


def target(name: str) -> str:
    return os.environ[f"{name.upper()}_FUNCTION"]


@durable_execution
async def basic(event: object, ctx: DurableContext) -> object:
    """Any JSON value goes to the target and comes back."""
    return await ctx.invoke(target("echo"), event)


@durable_execution
async def named(event: dict[str, str], ctx: DurableContext) -> object:
    """Labels the call in the history."""
    return await ctx.invoke(target("echo"), event["payload"], name=event["name"])


@durable_execution
async def for_tenant(event: dict[str, str], ctx: DurableContext) -> object:
    """Calls a function that keeps each tenant in environments of its own."""
    return await ctx.invoke(target("tenant"), event["payload"], tenant_id=event["tenantId"])


@durable_execution
async def large_payload(event: object, ctx: DurableContext) -> int:
    """Sends and receives just under the limit of 1 MB."""
    return len(await ctx.invoke(target("echo"), "x" * 1_000_000, result_type=str))


@durable_execution
async def failure(event: object, ctx: DurableContext) -> object:
    """The target's error fails its caller too."""
    return await ctx.invoke(target("failing"), event)


async def _call_or_explain(ctx: DurableContext, event: object) -> object:
    try:
        return await ctx.invoke(target("failing"), event)
    except InvokeError as error:
        return f"{error.error_type}: {error}"


@durable_execution
async def failure_caught(event: object, ctx: DurableContext) -> object:
    """Falls back on a description of the target's error."""
    return await _call_or_explain(ctx, event)


@durable_execution
async def failure_replayed(event: object, ctx: DurableContext) -> object:
    """The replay that follows the wait catches the stored error, and makes no second call."""
    outcome = await _call_or_explain(ctx, event)
    await ctx.wait(1)
    return outcome


@durable_execution
async def result_replayed(event: object, ctx: DurableContext) -> object:
    """The replay that follows the wait gets the stored result, and makes no second call."""
    result = await ctx.invoke(target("echo"), event)
    await ctx.wait(1)
    return result


@durable_execution
async def after_step(event: object, ctx: DurableContext) -> object:
    """A step's result is the payload."""
    order = await ctx.step(lambda step, token: {"sku": "mug", "count": 2}, name="prepare")
    return await ctx.invoke(target("echo"), order)


@durable_execution
async def before_step(event: object, ctx: DurableContext) -> str:
    """A step works on the target's result."""
    sku = await ctx.invoke(target("echo"), "mug", result_type=str)
    return await ctx.step(lambda step, token: f"packed {sku}", name="pack")


async def delegate(ctx: DurableContext, token: CancellationToken, payload: object) -> object:
    return await ctx.invoke(target("echo"), payload)


@durable_execution
async def in_child_context(event: object, ctx: DurableContext) -> object:
    """Suspends and resumes inside a child context."""
    return await ctx.run_in_child_context(delegate, event)


@durable_execution
async def chained(event: object, ctx: DurableContext) -> object:
    """The first call's result goes into the second call's payload."""
    first = await ctx.invoke(target("echo"), {"first": event})
    return await ctx.invoke(target("echo"), {"second": first})


class UppercaseSerializer:
    """Puts text in capitals. It writes JSON, which a target needs, but does not parse what it reads."""

    def serialize(self, value: str) -> str:
        return json.dumps(value.upper())

    def deserialize(self, text: str) -> str:
        return text.upper()


@durable_execution
async def custom_payload(event: dict[str, str], ctx: DurableContext) -> object:
    """The target gets what the serializer wrote."""
    return await ctx.invoke(target("echo"), event["data"], payload_serializer=UppercaseSerializer())


@durable_execution
async def custom_result(event: str, ctx: DurableContext) -> object:
    """The serializer gets the target's reply as it was sent, JSON's quotes included."""
    return await ctx.invoke(target("echo"), event, serializer=UppercaseSerializer())
