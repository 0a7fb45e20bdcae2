"""The workloads in durable_execution. The package's docstring gives the contract."""

import asyncio
import time
from typing import Any

from durable_execution import Branch, CancellationToken, Completion, DurableContext, StepContext, durable_execution

Event = dict[str, Any]
STOPS: list[float] = []


async def echo(step: StepContext, token: CancellationToken, value: int) -> int:
    return value


async def nap(step: StepContext, token: CancellationToken, value: int, seconds: float) -> int:
    await asyncio.sleep(seconds)
    return value


async def racer(step: StepContext, token: CancellationToken, value: int, seconds: float) -> int:
    try:
        await asyncio.sleep(seconds)
        return value
    finally:
        STOPS.append(time.monotonic())


@durable_execution
async def seq(event: Event, ctx: DurableContext) -> list[int]:
    return [await ctx.step(echo, i, name=f"step-{i}") for i in range(event["n"])]


@durable_execution
async def steps_then_wait(event: Event, ctx: DurableContext) -> list[int]:
    values = [await ctx.step(echo, i, name=f"step-{i}") for i in range(event["n"])]
    await ctx.wait(event["wait_s"], name="wait")
    return values


@durable_execution
async def fanout(event: Event, ctx: DurableContext) -> list[int]:
    async def item(child: DurableContext, token: CancellationToken, value: int) -> int:
        return await child.step(nap, value, event["sleep_s"])

    return (await ctx.map(range(event["n"]), item, name="map", max_concurrency=event["concurrency"])).results


@durable_execution
async def bulk(event: Event, ctx: DurableContext) -> list[int]:
    async def item(step: StepContext, token: CancellationToken, value: int) -> int:
        return await nap(step, token, value, event["sleep_s"])

    return (await ctx.map_steps(range(event["n"]), item, name="map", max_concurrency=event["concurrency"])).results


@durable_execution
async def many_items(event: Event, ctx: DurableContext) -> list[int]:
    results = (await ctx.map_steps(range(event["items"]), echo, max_concurrency=100)).results
    return [event["items"] - sum(index == result for index, result in enumerate(results))]


@durable_execution
async def parallel_waits(event: Event, ctx: DurableContext) -> list[int]:
    async def branch(child: DurableContext, token: CancellationToken, value: int) -> int:
        await child.wait(event["wait_s"], name="wait")
        return value

    return (await ctx.parallel([Branch(branch, i) for i in range(event["n"])], name="waits")).results


@durable_execution
async def cancel(event: Event, ctx: DurableContext) -> list[int]:
    async def branch(child: DurableContext, token: CancellationToken, value: int, seconds: float) -> int:
        return await child.step(racer, value, seconds)

    branches = [Branch(branch, i, seconds) for i, seconds in enumerate(event["sleeps_s"])]
    return (await ctx.parallel(branches, name="race", completion=Completion(min_successful=1))).results


@durable_execution
async def blocking(event: Event, ctx: DurableContext) -> list[int]:
    def in_thread(step: StepContext, token: CancellationToken, value: int) -> int:
        return value

    return [await ctx.step(in_thread, i, name=f"step-{i}") for i in range(event["n"])]


def run_local(handler: Any, event: Event, skip_time: bool) -> object:
    from durable_execution.testing import LocalRunner

    return asyncio.run(LocalRunner(handler, skip_time=skip_time).run(event)).result
