"""wait_for_callback: a submitter hands out the callback's id, and the workflow waits for the answer."""

from durable_execution import (
    CallbackRejectedError,
    CallbackTimeoutError,
    CancellationToken,
    DurableContext,
    Retry,
    StepContext,
    durable_execution,
)


async def announce(callback_id: str, step: StepContext, token: CancellationToken) -> None:
    """Logs the id, where a real submitter would put it in an email or on a queue."""
    step.logger.info("Answer callback %s", callback_id)


@durable_execution
async def basic(name: str | None, ctx: DurableContext) -> str:
    """Returns the answer as raw text. A rejection fails the execution."""
    return await ctx.wait_for_callback(announce, name=name or "approval")


@durable_execution
async def unnamed(event: object, ctx: DurableContext) -> str:
    """A lambda has no name to lend the operation."""
    return await ctx.wait_for_callback(lambda callback_id, step, token: step.logger.info("Answer %s", callback_id))


@durable_execution
async def timeout(name: str, ctx: DurableContext) -> str:
    """Fails unless the answer comes within three seconds."""
    return await ctx.wait_for_callback(announce, name=name, timeout=3)


@durable_execution
async def timeout_caught(name: str, ctx: DurableContext) -> str:
    """Treats silence as an outcome."""
    try:
        return await ctx.wait_for_callback(announce, name=name, timeout=3)
    except CallbackTimeoutError:
        return "timed-out-handled"


@durable_execution
async def rejection_caught(name: str, ctx: DurableContext) -> str:
    """Treats the sender's refusal as an outcome."""
    try:
        return await ctx.wait_for_callback(announce, name=name)
    except CallbackRejectedError:
        return "recovered"


@durable_execution
async def strict_heartbeat(name: str, ctx: DurableContext) -> str:
    """Fails once the sender has been silent for five seconds."""
    return await ctx.wait_for_callback(announce, name=name, heartbeat_timeout=5)


@durable_execution
async def patient_heartbeat(name: str, ctx: DurableContext) -> str:
    """Stays open for as long as a heartbeat comes every ten seconds."""
    return await ctx.wait_for_callback(announce, name=name, heartbeat_timeout=10)


async def send_to_broken_queue(callback_id: str, step: StepContext, token: CancellationToken) -> None:
    raise ConnectionError("the queue is down")


@durable_execution
async def submitter_fails(name: str, ctx: DurableContext) -> str:
    """Nobody ever learns the id, so the second failed attempt ends the waiting."""
    return await ctx.wait_for_callback(send_to_broken_queue, name=name, retry=Retry(attempts=2, delay=1, jitter=False))


async def ask(ctx: DurableContext, token: CancellationToken, name: str) -> str:
    return await ctx.wait_for_callback(announce, name=name)


@durable_execution
async def in_child_context(name: str, ctx: DurableContext) -> str:
    """Suspends and resumes inside a child context."""
    return await ctx.run_in_child_context(ask, name, name="wrapper")


@durable_execution
async def two_rounds(event: object, ctx: DurableContext) -> str:
    """Asks a second time once the first answer is in, and returns the last word."""
    await ctx.wait_for_callback(announce, name="first")
    return await ctx.wait_for_callback(announce, name="second")


async def announce_draft(callback_id: str, step: StepContext, token: CancellationToken, draft: str) -> None:
    step.logger.info("Review %s and answer callback %s", draft, callback_id)


@durable_execution
async def after_other_work(name: str, ctx: DurableContext) -> str:
    """Waits, prepares a draft, and passes it to the submitter."""
    await ctx.wait(1)
    draft = await ctx.step(lambda step, token: "draft-1", name="prepare")
    return await ctx.wait_for_callback(announce_draft, draft, name=name)


@durable_execution
async def json_answer(name: str, ctx: DurableContext) -> str:
    """Reads the answer as JSON of a declared type."""
    review = await ctx.wait_for_callback(announce, name=name, result_type=dict[str, str])
    return review["status"]
