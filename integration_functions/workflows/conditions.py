"""Polling with `wait_for_condition`, which stores its state and suspends between checks."""

from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Literal

from durable_execution import CancellationToken, DurableContext, Retry, StepContext, durable_execution

from .retries import every_second

POLL = every_second(attempts=10)


@dataclass
class Job:
    status: Literal["PENDING", "DONE"]
    attempts: int


class Hex:
    """Stores text as the hexadecimal digits of its UTF-8."""

    def serialize(self, value: str, /) -> str:
        return value.encode().hex()

    def deserialize(self, text: str, /) -> str:
        return bytes.fromhex(text).decode()


async def increment(count: int, step: StepContext, token: CancellationToken) -> int:
    step.logger.info("check %d", step.attempt)
    return count + 1


async def unreachable(state: str, step: StepContext, token: CancellationToken) -> str:
    raise ConnectionError("The status service is down")


def count_to(
    ctx: DurableContext, target: int, *, start: int = 0, poll: Retry = POLL, name: str | None = None
) -> Awaitable[int]:
    return ctx.wait_for_condition(
        increment, initial_state=start, until=lambda count: count >= target, poll=poll, name=name
    )


@durable_execution
async def basic(target: int, ctx: DurableContext) -> int:
    """Each check gets the state that the last one returned."""
    return await count_to(ctx, target)


@durable_execution
async def already_met(level: int, ctx: DurableContext) -> int:
    """If the first check meets the condition, nothing is suspended."""
    return await ctx.wait_for_condition(
        lambda state, step, token: state, initial_state=level, until=lambda state: state >= 5
    )


@durable_execution
async def named(target: int, ctx: DurableContext) -> int:
    """All checks belong to one named operation."""
    return await count_to(ctx, target, name="poll-status")


@durable_execution
async def initial_state(target: int, ctx: DurableContext) -> int:
    """The first check gets `initial_state`."""
    return await count_to(ctx, target, start=5)


@durable_execution
async def fixed_delay(target: int, ctx: DurableContext) -> int:
    """Checks every two seconds."""
    return await count_to(ctx, target, poll=Retry(delay=2, factor=1, jitter=False))


@durable_execution
async def exponential(target: int, ctx: DurableContext) -> int:
    """The delay between checks starts at a second, and doubles."""
    return await count_to(ctx, target, poll=Retry(delay=1, factor=2, jitter=False))


@durable_execution
async def out_of_attempts(start: int, ctx: DurableContext) -> int:
    """Three checks are too few, so `ConditionNotMetError` fails the execution."""
    return await count_to(ctx, start + 100, start=start, poll=every_second(attempts=3))


@durable_execution
async def check_raises(event: object, ctx: DurableContext) -> str:
    """An error in a check is not retried."""
    return await ctx.wait_for_condition(unreachable, initial_state="")


@durable_execution
async def check_error_caught(event: object, ctx: DurableContext) -> str:
    """The workflow catches a check's error by its own class."""
    try:
        return await ctx.wait_for_condition(unreachable, initial_state="")
    except ConnectionError:
        return "recovered"


@durable_execution
async def structured_state(event: object, ctx: DurableContext) -> Job:
    """A dataclass is still one when the next invocation's check gets it."""

    async def refresh(job: Job, step: StepContext, token: CancellationToken) -> Job:
        attempts = job.attempts + 1
        return Job("DONE" if attempts >= 2 else "PENDING", attempts)

    return await ctx.wait_for_condition(
        refresh, initial_state=Job("PENDING", 0), until=lambda job: job.status == "DONE", poll=POLL
    )


@durable_execution
async def no_state(event: object, ctx: DurableContext) -> str | None:
    """`None` can be the state that is waited for."""

    async def lock_holder(holder: str | None, step: StepContext, token: CancellationToken) -> str | None:
        return None

    return await ctx.wait_for_condition(lock_holder, until=lambda holder: holder is None)


@durable_execution
async def custom_serializer(event: object, ctx: DurableContext) -> str:
    """The state goes through the serializer between checks."""

    async def grow(text: str, step: StepContext, token: CancellationToken) -> str:
        return text + "x"

    return await ctx.wait_for_condition(
        grow, initial_state="", until=lambda text: len(text) >= 2, poll=POLL, serializer=Hex()
    )


@durable_execution
async def then_step(target: int, ctx: DurableContext) -> int:
    """A step uses the final state."""
    count = await count_to(ctx, target)
    return await ctx.step(lambda step, token: count * 10, name="scale")


@durable_execution
async def in_sequence(event: object, ctx: DurableContext) -> int:
    """A second condition starts where the first ended, and replays of the first run no check."""
    halfway = await count_to(ctx, 2, name="first")
    return await count_to(ctx, 4, start=halfway, name="second")
