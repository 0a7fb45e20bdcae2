"""The workloads in async-durable-execution. The package's docstring gives the contract."""

import asyncio
import json
import os
import time
from datetime import timedelta

from async_durable_execution import (
    CompletionConfig,
    NestingType,
    durable_callable,
    durable_execution,
    map,
    parallel,
    step,
    wait,
)

STOPS: list[float] = []


@durable_callable
async def echo(value):
    return value


@durable_callable
async def nap(value, seconds):
    await asyncio.sleep(seconds)
    return value


@durable_callable
async def racer(value, seconds):
    try:
        await asyncio.sleep(seconds)
        return value
    finally:
        STOPS.append(time.monotonic())


@durable_execution
async def seq(event):
    return [await step(echo(i), name=f"step-{i}") for i in range(event["n"])]


@durable_execution
async def steps_then_wait(event):
    values = [await step(echo(i), name=f"step-{i}") for i in range(event["n"])]
    await wait(timedelta(seconds=event["wait_s"]), name="wait")
    return values


async def mapped(event, **options):
    async def item(value):
        return await step(nap(value, event["sleep_s"]), name="nap")

    batch = await map(item, range(event["n"]), name="map", max_concurrency=event["concurrency"], **options)
    return batch.get_results()


@durable_execution
async def fanout(event):
    return await mapped(event)


@durable_execution
async def bulk(event):
    return await mapped(event, nesting_type=NestingType.FLAT)


@durable_execution
async def parallel_waits(event):
    @durable_callable
    async def branch(value):
        await wait(timedelta(seconds=event["wait_s"]), name="wait")
        return value

    return (await parallel([branch(i) for i in range(event["n"])], name="waits")).get_results()


@durable_execution
async def cancel(event):
    @durable_callable
    async def branch(value, seconds):
        return await step(racer(value, seconds), name="racer")

    branches = [branch(i, seconds) for i, seconds in enumerate(event["sleeps_s"])]
    batch = await parallel(branches, name="race", completion_config=CompletionConfig.first_successful())
    return batch.get_results()


@durable_execution
async def blocking(event):
    @durable_callable
    async def in_thread(value):
        return await asyncio.to_thread(int, value)

    return [await step(in_thread(i), name=f"step-{i}") for i in range(event["n"])]


def run_local(handler, event, skip_time):
    from async_durable_execution import create_local_runner

    async def run():
        async with create_local_runner(handler=handler, input=event) as runner:
            return json.loads((await runner.run()).result)

    os.environ["DURABLE_EXECUTION_TIME_SCALE"] = "0" if skip_time else "1"
    return asyncio.run(run())
