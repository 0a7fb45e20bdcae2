"""A user's program that does bulk work. Frozen: the executions in this folder are in the middle of it."""

import asyncio
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from durable_execution import Completion, Retry, durable_execution
from durable_execution.integrations.s3 import S3Offload
from tests.compatibility.v0_1.workflows import DAY, Folder, do, plain, ran

STORIES, PLAYS = {}, {}
DAILY = Retry(delay=DAY, jitter=False, on=OSError)

recording = False


def story(workflow):
    STORIES[workflow.__name__] = workflow
    return workflow


def cut_short(workflow):
    """It is saved in the middle of its first invocation."""
    PLAYS[workflow.__name__] = lambda stage: stage.execution.advance(0.5)
    return story(workflow)


@durable_execution
async def handler(name, ctx):
    return await STORIES[name](ctx)


FUNCTIONS = {"Stories": handler, "Plain": plain}


class OwnFolder(Folder):
    root = Path(__file__).parent

    def put_object(self, **request):
        if recording:  # the invocation that uploads a later page has its text
            super().put_object(**request)


class Bill(BaseModel):
    total: Decimal


def job(ctx, name, items, **options):
    """Each item says how it goes."""

    async def body(step, token, item):
        ran(f"{name} {item} {step.attempt}")
        await asyncio.sleep({"hangs": 600, "slow": 0.2}.get(item, 0.01) if recording else 0)
        if item == "bad":
            raise KeyError(item)
        if item == "flaky" and step.attempt == 1:
            raise OSError(item)
        return item.upper()

    options = {"retry": DAILY, "completion": Completion(), "save_every": 0.1} | options
    return ctx.map_steps(items, body, name=name, **options)


def told(batch):
    return [batch.reason, [[item.status, item.result, item.error and repr(item.error)] for item in batch.items]]


@story
async def finished(ctx):
    def bill(step, token, total) -> Bill:
        ran(f"bill {total}")
        return Bill(total=total)

    bills = await ctx.map_steps(["1.10", "2.20"], bill)
    kept = await job(ctx, "kept", ["a", "bad", "slow", "b", "bad"])
    dropped = await job(ctx, "dropped", ["a", "bad", "slow"], keep_results=False, key="dropped")
    decided = await job(ctx, "decided", ["bad", "hangs", "a"], max_concurrency=2, completion=Completion(None, 0))
    await ctx.wait(DAY)
    return [repr(bills.results), told(kept), told(dropped), told(decided)]


@story
async def resting(ctx):
    return told(await job(ctx, "resting", ["a", "bad", "flaky", "slow"]))


@story
async def offloaded(ctx):
    bucket = S3Offload("results", prefix="objects/", threshold=10, client=OwnFolder())
    items = ["a", "bad", "flaky", "slow"]
    return told(await job(ctx, "offloaded", items, serializer=bucket, completion=lambda seen: seen.succeeded == 3))


@story
async def paced(ctx):
    return told(await job(ctx, "paced", ["a", "b"], rate=1 / 5400))


@cut_short
async def crashed(ctx):
    return told(await job(ctx, "crashed", ["a", "hangs", "b", "bad"]))


@cut_short
async def deciding(ctx):
    """A page has the decision, while an item has yet to stop."""
    options = {"max_concurrency": 2, "interrupt": False, "completion": Completion(min_successful=1)}
    return told(await job(ctx, "deciding", ["hangs", "a", "b"], **options))


@story
async def item_keys(ctx):
    """Keys follow from the execution's start time, so they are compared only where that has not been moved."""
    was_moved, first = ctx.now() != datetime(2025, 1, 1, tzinfo=UTC), {}

    async def body(step, token, item):
        if step.attempt == 1:
            first[item] = step.idempotency_key
            raise OSError(item)
        return step.idempotency_key

    batch, stored = await asyncio.gather(
        ctx.map_steps("ab", body, retry=DAILY), do(ctx, "first keys", lambda step: [first["a"], first["b"]], seconds=1)
    )
    return [len(set(stored)), was_moved or batch.results == stored]


@story
async def own_rule(ctx):
    def branch(ctx, token, number):
        return do(ctx, f"branch {number}", number)

    batch = await ctx.map([1, 2, 3], branch, max_concurrency=1, completion=lambda seen: seen.finished[-1].result == 2)
    await ctx.wait(DAY)
    return told(batch)
