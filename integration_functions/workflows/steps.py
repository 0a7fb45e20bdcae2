"""Steps: their results, their failures, and what a replay does with both."""

import secrets
from dataclasses import dataclass
from typing import NoReturn

from durable_execution import CancellationToken, DurableContext, Retry, StepContext, durable_execution


class OutOfStockError(Exception):
    """A failure that no retry can cure."""


class Uppercase:
    """A serializer that changes its value, which shows that the caller gets what was stored."""

    def serialize(self, value: str, /) -> str:
        return value.upper()

    def deserialize(self, text: str, /) -> str:
        return text


@dataclass
class User:
    name: str
    tags: list[str]


@dataclass
class Profile:
    user: User
    count: int


async def greet(step: StepContext, token: CancellationToken, name: str) -> str:
    return f"Hello, {name}!"


async def echo(step: StepContext, token: CancellationToken, text: str) -> str:
    return text


async def logged_echo(step: StepContext, token: CancellationToken, text: str) -> str:
    step.logger.info("step executed")
    return text


async def append(step: StepContext, token: CancellationToken, text: str, suffix: str) -> str:
    return f"{text}_{suffix}"


async def reserve(step: StepContext, token: CancellationToken) -> NoReturn:
    step.logger.info("step executed")
    raise OutOfStockError("Nothing is left")


@durable_execution
async def basic(name: str, ctx: DurableContext) -> str:
    """One step, named after its body."""
    return await ctx.step(greet, name)


@durable_execution
async def named(name: str, ctx: DurableContext) -> str:
    """A step with a name of its own."""
    return await ctx.step(greet, name, name="custom_step_name")


@durable_execution
async def chained(event: object, ctx: DurableContext) -> str:
    """One step's result is the next one's argument."""
    first = await ctx.step(echo, "first")
    return await ctx.step(append, first, "second")


@durable_execution
async def many(count: int, ctx: DurableContext) -> int:
    """Adds the numbers from 1 to `count`, one step each, then replays them all."""

    async def add(step: StepContext, token: CancellationToken, total: int, number: int) -> int:
        return total + number

    total = 0
    for number in range(1, count + 1):
        total = await ctx.step(add, total, number, name=f"add-{number}")
    await ctx.wait(1)
    return total


@durable_execution
async def structured(user: User, ctx: DurableContext) -> Profile:
    """Annotations turn the input, the step's result and the output into dataclasses and back."""

    async def build_profile(step: StepContext, token: CancellationToken) -> Profile:
        return Profile(user, count=len(user.tags))

    return await ctx.step(build_profile)


@durable_execution
async def no_result(event: object, ctx: DurableContext) -> str | None:
    """`None` is a result like any other."""

    async def find_coupon(step: StepContext, token: CancellationToken) -> str | None:
        return None

    return await ctx.step(find_coupon)


@durable_execution
async def custom_serializer(text: str, ctx: DurableContext) -> str:
    """Even the first run gets the result as its serializer reads it back."""
    return await ctx.step(echo, text, serializer=Uppercase())


@durable_execution
async def step_logger(name: str, ctx: DurableContext) -> str:
    """Lines from `step.logger` carry the execution's and the step's fields."""

    async def greet_aloud(step: StepContext, token: CancellationToken) -> str:
        step.logger.info("Greeting step started for: %s", name)
        greeting = await greet(step, token, name)
        step.logger.info("Greeting step completed with: %s", greeting)
        return greeting

    return await ctx.step(greet_aloud)


@durable_execution
async def failing(event: object, ctx: DurableContext) -> None:
    """A step's error, if nothing catches it, fails the execution."""
    await ctx.step(reserve, retry=Retry.NEVER)


@durable_execution
async def fallback(event: object, ctx: DurableContext) -> str:
    """A step's error is caught by its own class, and the workflow goes on."""
    try:
        return await ctx.step(reserve, retry=Retry.NEVER)
    except OutOfStockError:
        return await ctx.step(echo, "fallback_result")


@durable_execution
async def then_wait(event: object, ctx: DurableContext) -> str:
    """A result outlives the invocation that computed it."""
    result = await ctx.step(echo, "computed")
    await ctx.wait(2)
    return result


@durable_execution
async def step_wait_step(name: str, ctx: DurableContext) -> str:
    """A step in the second invocation builds on a step from the first."""
    greeting = await ctx.step(greet, name)
    await ctx.wait(1, name="pause")
    return await ctx.step(append, greeting, "again")


@durable_execution
async def replayed_result(event: object, ctx: DurableContext) -> str:
    """The body logs once, although two invocations ask for its result."""

    async def compute(step: StepContext, token: CancellationToken) -> str:
        step.logger.info("step executed")
        return "cached_value"

    result = await ctx.step(compute)
    await ctx.wait(1)
    return result


@durable_execution
async def replayed_error(event: object, ctx: DurableContext) -> str:
    """The body fails once, and both invocations catch its error."""
    try:
        outcome: str = await ctx.step(reserve, retry=Retry.NEVER)
    except OutOfStockError as error:
        outcome = f"caught: {error}"
    await ctx.wait(1)
    return outcome


@durable_execution
async def replay_determinism(event: object, ctx: DurableContext) -> dict[str, list[str]]:
    """Returns random values and the time twice: as the first invocation saw them, and as the replay does."""
    drawn = await ctx.step(lambda step, token: secrets.token_hex(), name="draw")
    seen = [drawn, str(ctx.uuid4()), str(ctx.random()), ctx.now().isoformat()]
    first = await ctx.step(lambda step, token: seen, name="remember")
    await ctx.wait(1)
    return {"first": first, "replay": seen}


@durable_execution
async def replay_logging(event: object, ctx: DurableContext) -> str:
    """Each line is written once, although the code before the wait runs twice."""
    ctx.logger.info("before the wait")
    result = await ctx.step(logged_echo, "logged")
    await ctx.wait(1)
    ctx.logger.info("after the wait")
    return result
