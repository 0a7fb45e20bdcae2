"""A job that is shared out over child executions. The template names the shard's alias for it."""

import asyncio
import os
from dataclasses import dataclass, replace

from durable_execution import CancellationToken, Completion, DurableContext, Retry, StepContext, durable_execution

_LISTED_FAILURES = 100
"""Keeps a report within the size of an invoke's result, however many items fail."""


@dataclass(frozen=True)
class Job:
    """The items from `start` up to `stop`. A shard is given its bounds, as the items would not fit in an input."""

    start: int = 0
    stop: int = 1_000_000
    shard_size: int = 50_000
    shards_at_once: int = 10
    seconds_per_item: float = 0
    bad_every: int = 100_000

    def __post_init__(self) -> None:
        for name in ("shard_size", "shards_at_once", "bad_every"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be 1 or more, not {getattr(self, name)}.")


@dataclass
class Report:
    succeeded: int
    failed: int
    first_failed: list[int]


@durable_execution(cancellable=True)
async def shard(job: Job, ctx: DurableContext) -> Report:
    async def process(step: StepContext, token: CancellationToken, item: int) -> None:
        await asyncio.sleep(job.seconds_per_item)
        if (item + 1) % job.bad_every == 0:
            raise ValueError(f"Item {item} is bad.")

    items = range(job.start, job.stop)
    batch = await ctx.map_steps(
        items, process, max_concurrency=100, retry=Retry.NEVER, completion=Completion(), keep_results=False
    )
    failed = [items[item.index] for item in batch.items if item.error is not None]
    return Report(len(items) - len(failed), len(failed), failed[:_LISTED_FAILURES])


@durable_execution(cancellable=True)
async def sharded_job(job: Job, ctx: DurableContext) -> Report:
    """A cancel, or a shard that fails as a whole, cancels the running shards and waits for their ends."""

    async def run_shard(ctx: DurableContext, token: CancellationToken, start: int) -> Report:
        part = replace(job, start=start, stop=min(start + job.shard_size, job.stop))
        return await ctx.invoke(os.environ["SHARD_FUNCTION"], part, result_type=Report, on_cancel="cancel")

    starts = range(job.start, job.stop, job.shard_size)
    reports = (await ctx.map(starts, run_shard, name="shards", max_concurrency=job.shards_at_once)).results
    first_failed = [item for report in reports for item in report.first_failed][:_LISTED_FAILURES]
    return Report(sum(each.succeeded for each in reports), sum(each.failed for each in reports), first_failed)
