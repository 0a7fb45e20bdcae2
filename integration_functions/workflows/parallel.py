"""ctx.parallel: a different body for each branch. Most run one at a time, so that their history is always the same."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from durable_execution import (
    BatchItemStatus,
    BatchResult,
    Branch,
    CancellationToken,
    Completion,
    DurableContext,
    durable_execution,
)

from .batch_reports import Report, ending, failures, verdict


async def give(ctx: DurableContext, token: CancellationToken, value: Any) -> Any:
    return value


async def record(ctx: DurableContext, token: CancellationToken, value: str) -> str:
    return await ctx.step(lambda step, token: value, name="record")


async def succeed(ctx: DurableContext, token: CancellationToken) -> str:
    return "ok"


async def fail(ctx: DurableContext, token: CancellationToken) -> str:
    raise RuntimeError("The branch broke.")


@durable_execution
async def basic(event: object, ctx: DurableContext) -> list[str]:
    """Two branches, with a step in each."""
    branches = [Branch(record, "task-1"), Branch(record, "task-2")]
    batch = await ctx.parallel(branches, name="parallel", max_concurrency=1)
    return batch.results


@durable_execution
async def unnamed(event: object, ctx: DurableContext) -> list[str]:
    """Plain functions are branches too, and nothing needs a name."""
    batch = await ctx.parallel([lambda ctx, token: "alpha", lambda ctx, token: "beta"], max_concurrency=1)
    return batch.results


@durable_execution
async def named_branches(event: object, ctx: DurableContext) -> list[str]:
    """Each branch's context takes the name of its Branch."""
    branches: list[Branch[str]] = [Branch(give, "one", name="first"), Branch(give, "two", name="second")]
    batch = await ctx.parallel(branches, name="named", max_concurrency=1)
    return batch.results


@durable_execution
async def mixed_types(event: object, ctx: DurableContext) -> list[object]:
    """Each result keeps its own type."""
    branches = [Branch(give, "hello"), Branch(give, 42), Branch(give, {"k": "v"})]
    batch = await ctx.parallel(branches, name="hetero", max_concurrency=1)
    return batch.results


@durable_execution
async def empty(event: object, ctx: DurableContext) -> list[str]:
    """A batch with no branches succeeds at once."""
    batch: BatchResult[str] = await ctx.parallel([], name="empty")
    return batch.results


@durable_execution
async def concurrent(event: object, ctx: DurableContext) -> list[str]:
    """Two branches run at once, and the results keep the order of the branches."""
    branches: list[Branch[str]] = [Branch(give, "r0"), Branch(give, "r1"), Branch(give, "r2")]
    batch = await ctx.parallel(branches, name="concurrent", max_concurrency=2)
    return batch.results


@durable_execution
async def no_slots(event: object, ctx: DurableContext) -> None:
    """A limit of zero is refused before anything is stored."""
    await ctx.parallel([succeed, succeed], name="bad-concurrency", max_concurrency=0)


@durable_execution
async def flat(event: object, ctx: DurableContext) -> list[str]:
    """Stores the steps directly under the batch, with no context for each branch."""
    branches = [Branch(record, "fa"), Branch(record, "fb")]
    batch = await ctx.parallel(branches, name="flat", max_concurrency=1, flat=True)
    return batch.results


@durable_execution
async def nested(event: object, ctx: DurableContext) -> list[list[str]]:
    """A branch runs a batch of its own."""

    async def inner(ctx: DurableContext, token: CancellationToken) -> list[str]:
        batch = await ctx.parallel([Branch(record, "i1"), Branch(record, "i2")], name="inner", max_concurrency=1)
        return batch.results

    batch = await ctx.parallel([inner], name="outer", max_concurrency=1)
    return batch.results


@durable_execution
async def wait_inside(event: object, ctx: DurableContext) -> list[str]:
    """Suspends in the second branch. The replay does not run the first again."""

    async def later(ctx: DurableContext, token: CancellationToken) -> str:
        await ctx.wait(2)
        return "b1"

    batch = await ctx.parallel([Branch(record, "b0"), later], name="replay", max_concurrency=1)
    return batch.results


class Envelope:
    def serialize(self, value: object) -> str:
        return json.dumps({"wrapped": value})

    def deserialize(self, text: str) -> object:
        return json.loads(text)["wrapped"]


@durable_execution
async def item_serializer(event: object, ctx: DurableContext) -> list[str]:
    """Each branch's result is stored in our own format."""
    branches: list[Branch[str]] = [Branch(give, "x"), Branch(give, "y")]
    batch = await ctx.parallel(branches, name="serde", max_concurrency=1, item_serializer=Envelope())
    return batch.results


# Ending early

Body = Callable[[DurableContext, CancellationToken], Awaitable[str]]


async def run_until(ctx: DurableContext, completion: Completion, *branches: Body) -> BatchResult[str]:
    return await ctx.parallel(branches, name="in-turn", max_concurrency=1, completion=completion)


@durable_execution
async def fail_fast(event: object, ctx: DurableContext) -> Report:
    """Ends at the branch that breaks, and reports it without raising."""
    return verdict(await run_until(ctx, Completion(tolerated_failures=0), succeed, fail, succeed))


@durable_execution
async def rethrow(event: object, ctx: DurableContext) -> None:
    """Raises a branch's error after the batch has ended, which fails the execution."""
    batch = await run_until(ctx, Completion(tolerated_failures=0), fail, succeed)
    batch.raise_for_errors()


@durable_execution
async def enough(event: object, ctx: DurableContext) -> Report:
    """Two successes are enough, so the other branches never start."""
    return ending(await run_until(ctx, Completion(min_successful=2), succeed, succeed, succeed, succeed))


@durable_execution
async def never_enough(event: object, ctx: DurableContext) -> Report:
    """With only a minimum set, a failure stops nothing, even once the minimum is out of reach."""
    return verdict(await run_until(ctx, Completion(min_successful=3), succeed, fail, succeed))


@durable_execution
async def tolerated(event: object, ctx: DurableContext) -> Report:
    """One failure is allowed, so every branch runs."""
    return verdict(await run_until(ctx, Completion(tolerated_failures=1), succeed, fail, succeed))


@durable_execution
async def all_tolerated(event: object, ctx: DurableContext) -> Report:
    """Every branch fails, and the tolerance covers them all."""
    return verdict(await run_until(ctx, Completion(tolerated_failures=3), fail, fail, fail))


@durable_execution
async def too_many_failures(event: object, ctx: DurableContext) -> Report:
    """The second broken branch is one too many."""
    return failures(await run_until(ctx, Completion(tolerated_failures=1), fail, fail, succeed))


@durable_execution
async def exact_percentage(event: object, ctx: DurableContext) -> Report:
    """Exactly a quarter of the branches fail, which is still allowed."""
    return verdict(await run_until(ctx, Completion(tolerated_failure_percent=25), fail, succeed, succeed, succeed))


@durable_execution
async def too_high_percentage(event: object, ctx: DurableContext) -> Report:
    """Stops when over a quarter of all the branches have failed."""
    return failures(await run_until(ctx, Completion(tolerated_failure_percent=25), fail, fail, succeed, succeed))


@durable_execution
async def combined_rules(event: object, ctx: DurableContext) -> Report:
    """Of two rules, the first to be met ends the batch."""
    return failures(
        await run_until(ctx, Completion(min_successful=3, tolerated_failures=1), fail, fail, succeed, succeed)
    )


@durable_execution
async def inspect_items(event: object, ctx: DurableContext) -> dict[str, bool | int]:
    """Reads the outcome branch by branch."""
    batch = await run_until(ctx, Completion(tolerated_failures=1), succeed, fail, succeed)
    statuses = [item.status for item in batch.items]
    return {
        "hasFailure": BatchItemStatus.FAILED in statuses,
        "successCount": statuses.count(BatchItemStatus.SUCCEEDED),
        "failureCount": statuses.count(BatchItemStatus.FAILED),
        "errorCount": len(batch.errors),
    }
