"""ctx.map: one body for each item. Most run one item at a time, so that their history is always the same."""

from durable_execution import (
    BatchItem,
    BatchItemStatus,
    BatchResult,
    CancellationToken,
    Completion,
    CompletionReason,
    DurableContext,
    durable_execution,
)

from .batch_reports import Report, counts, ending, failures, verdict


async def accept(ctx: DurableContext, token: CancellationToken, item: str) -> str:
    if item == "bad":
        raise ValueError("The item is bad.")
    return item


async def shout(ctx: DurableContext, token: CancellationToken, word: str) -> str:
    return word.upper()


async def record(ctx: DurableContext, token: CancellationToken, item: str) -> str:
    return await ctx.step(lambda step, token: item, name="record")


@durable_execution
async def basic(names: list[str], ctx: DurableContext) -> list[str]:
    """Greets each name in a step of its own. No names make an empty batch."""

    async def greet(ctx: DurableContext, token: CancellationToken, name: str) -> str:
        return await ctx.step(lambda step, token: f"Hello, {name}!", name="greet")

    batch = await ctx.map(names, greet, name="map", max_concurrency=1)
    return batch.results


@durable_execution
async def unnamed(numbers: list[int], ctx: DurableContext) -> list[int]:
    """A map needs no name, and its body need not be async."""
    batch = await ctx.map(numbers, lambda ctx, token, number: number * 2, max_concurrency=1)
    return batch.results


@durable_execution
async def indexed(numbers: list[int], ctx: DurableContext) -> list[int]:
    """enumerate() gives the body each item's position."""

    async def offset(ctx: DurableContext, token: CancellationToken, item: tuple[int, int]) -> int:
        index, number = item
        return number + index

    batch = await ctx.map(enumerate(numbers), offset, name="indexed", max_concurrency=1)
    return batch.results


@durable_execution
async def named_items(numbers: list[int], ctx: DurableContext) -> list[int]:
    """Names each item's context after the item."""
    batch = await ctx.map(
        numbers,
        lambda ctx, token, number: number * 10,
        name="named-items",
        max_concurrency=1,
        item_name=lambda number, index: f"item-{number}",
    )
    return batch.results


@durable_execution
async def concurrent(event: object, ctx: DurableContext) -> list[str]:
    """Two items run at once, and the results keep the order of the items."""
    batch = await ctx.map(["r0", "r1", "r2"], accept, name="concurrent", max_concurrency=2)
    return batch.results


@durable_execution
async def flat(event: object, ctx: DurableContext) -> list[str]:
    """Stores the steps directly under the map, with no context for each item."""
    batch = await ctx.map(["fa", "fb"], record, name="flat", max_concurrency=1, flat=True)
    return batch.results


@durable_execution
async def large(event: object, ctx: DurableContext) -> Report:
    """The results together are too big for one checkpoint."""
    batch = await ctx.map("abcd", lambda ctx, token, letter: letter * 70_000, name="large", max_concurrency=1)
    return counts(batch)


# Ending early


async def accept_until(ctx: DurableContext, completion: Completion, *items: str) -> BatchResult[str]:
    return await ctx.map(items, accept, name="accept", max_concurrency=1, completion=completion)


@durable_execution
async def fail_fast(event: object, ctx: DurableContext) -> Report:
    """Stops at the first failure, and reports it without raising."""
    return verdict(await accept_until(ctx, Completion(tolerated_failures=0), "ok", "bad", "ok"))


@durable_execution
async def rethrow(event: object, ctx: DurableContext) -> None:
    """Raises an item's error after the map has ended, which fails the execution."""
    batch = await accept_until(ctx, Completion(tolerated_failures=0), "bad", "ok")
    batch.raise_for_errors()


@durable_execution
async def enough(event: object, ctx: DurableContext) -> Report:
    """Two successes are enough, so the other items never start."""
    return ending(await accept_until(ctx, Completion(min_successful=2), "ok", "ok", "ok", "ok"))


@durable_execution
async def tolerated(event: object, ctx: DurableContext) -> Report:
    """One failure is allowed, so every item runs."""
    return verdict(await accept_until(ctx, Completion(tolerated_failures=1), "ok", "bad", "ok"))


@durable_execution
async def too_many_failures(event: object, ctx: DurableContext) -> Report:
    """The second failure is one too many."""
    return failures(await accept_until(ctx, Completion(tolerated_failures=1), "bad", "bad", "ok"))


@durable_execution
async def too_high_percentage(event: object, ctx: DurableContext) -> Report:
    """Stops when over a quarter of all the items have failed."""
    return failures(await accept_until(ctx, Completion(tolerated_failure_percent=25), "bad", "bad", "ok", "ok"))


# Replay


@durable_execution
async def wait_inside(event: object, ctx: DurableContext) -> list[str]:
    """Suspends in the second item. The replay does not run the first again."""

    async def record_in_turn(ctx: DurableContext, token: CancellationToken, item: str) -> str:
        if item == "r1":
            await ctx.wait(1)
        return await record(ctx, token, item)

    batch = await ctx.map(["r0", "r1"], record_in_turn, name="suspend", max_concurrency=1)
    return batch.results


@durable_execution
async def then_wait(event: object, ctx: DurableContext) -> list[str]:
    """The replay after the wait reads the map's results from its checkpoint."""
    batch = await ctx.map(["a", "b"], shout, name="then-wait", max_concurrency=1)
    await ctx.wait(1)
    return batch.results


@durable_execution
async def failure_then_wait(event: object, ctx: DurableContext) -> Report:
    """A tolerated failure is still in the result after a replay."""
    batch = await accept_until(ctx, Completion(tolerated_failures=1), "ok", "bad")
    await ctx.wait(1)
    return verdict(batch)


# Serializers


class Prefixed:
    """Stores one item's result."""

    def serialize(self, value: str) -> str:
        return f"wrapped:{value}"

    def deserialize(self, text: str) -> str:
        return text.removeprefix("wrapped:")


class CommaSeparated:
    """Stores a whole batch, provided that every item succeeded with a word."""

    def serialize(self, batch: BatchResult[str]) -> str:
        return "OPSERDE:" + ",".join(batch.results)

    def deserialize(self, text: str) -> BatchResult[str]:
        words = text.removeprefix("OPSERDE:").split(",")
        items = (BatchItem(i, f"map-item-{i}", BatchItemStatus.SUCCEEDED, word) for i, word in enumerate(words))
        return BatchResult(tuple(items), CompletionReason.ALL_COMPLETED)


@durable_execution
async def item_serializer(event: object, ctx: DurableContext) -> list[str]:
    """Each item's result is stored in our own format."""
    batch = await ctx.map(["x", "y"], shout, name="serdes", max_concurrency=1, item_serializer=Prefixed())
    return batch.results


@durable_execution
async def batch_serializer(event: object, ctx: DurableContext) -> list[str]:
    """The whole result is stored in our own format."""
    batch = await ctx.map(["x", "y"], shout, name="op-serde", max_concurrency=1, serializer=CommaSeparated())
    return batch.results


@durable_execution
async def batch_serializer_replay(event: object, ctx: DurableContext) -> list[str]:
    """The replay after the wait rebuilds the whole result from our own format."""
    batch = await ctx.map(["x", "y"], shout, name="op-serde-replay", max_concurrency=1, serializer=CommaSeparated())
    await ctx.wait(1)
    return batch.results
