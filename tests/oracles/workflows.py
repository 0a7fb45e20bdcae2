"""Workflows that send what the deployed functions do not. A body's log lines stand for its side effects."""

import asyncio
import json
import threading
from contextlib import suppress
from datetime import timedelta

from durable_execution import (
    Branch,
    CancellationTokenSource,
    Completion,
    OperationCanceledError,
    Retry,
    StepInterruptedError,
    durable_execution,
)
from durable_execution.protocol.http import default_transport
from durable_execution.protocol.transport import ServiceError

HOUR = 3600


async def note(step, token, text):
    step.logger.info(text)
    return text


async def forever(step, token, started):
    step.logger.info("started")
    started.set()
    try:
        await asyncio.Event().wait()
    finally:
        step.logger.info("stopped")


@durable_execution
async def timers(event, ctx):
    await asyncio.sleep(0.05)
    await ctx.step(note, "between")
    await asyncio.sleep(3)
    return "slept"


@durable_execution
async def cancelled_by_a_body(event, ctx):
    started = asyncio.Event()

    async def veto(step, token):
        await started.wait()
        source.cancel("vetoed")

    with CancellationTokenSource() as source:
        work = ctx.step(forever, started, token=source.token)
        outcome, _ = await asyncio.gather(work, ctx.step(veto), return_exceptions=True)
    await ctx.wait(1)
    return [isinstance(outcome, OperationCanceledError), outcome.reason]


async def pause(ctx, token, seconds):
    await ctx.wait(seconds, name=f"pause_{seconds}")
    return seconds


@durable_execution
async def abandoned_wait(event, ctx):
    race = await ctx.parallel([Branch(pause, HOUR), Branch(pause, 1)], completion=Completion(min_successful=1))
    await ctx.wait(1)
    return [item.status for item in race.items]


@durable_execution
async def flat_early(event, ctx):
    started = asyncio.Event()

    async def win(step, token):
        await started.wait()

    async def item(ctx, token, role):
        await (ctx.step(win) if role == "winner" else ctx.step(forever, started))

    roles, enough = ["loser", "winner", "unreached"], Completion(min_successful=1)
    batch = await ctx.map(roles, item, flat=True, max_concurrency=2, completion=enough)
    await ctx.wait(1)
    return [item.status for item in batch.items]


@durable_execution
async def large_result(event, ctx):
    """Escaped once it is a legal result, and escaped twice too large for a reply."""
    return '"' * 1_600_000


@durable_execution
async def at_most_once(event, ctx):
    try:
        return await ctx.step(note, "charged", at_most_once=True, retry=Retry.NEVER)
    except StepInterruptedError:
        return "interrupted"


def supersede_after_start(updates, reply):
    """The START is stored, but its invocation is told to stop, so the next one cannot know whether the body ran."""
    if any(update["Action"] == "START" for update in updates):
        return 400, {"code": "InvalidParameterValueException", "message": "Invalid checkpoint token"}
    return 200, reply


class LateNews:
    """Keeps the end of the wait `timer` from the SDK until the step `second` is stored."""

    def __init__(self):
        self.withholding = threading.Event()
        self._withheld = []

    def __call__(self, updates, reply):
        operations = reply["NewExecutionState"]["Operations"]
        for operation in [op for op in operations if (op.get("Name"), op["Status"]) == ("timer", "SUCCEEDED")]:
            operations.remove(operation)
            self._withheld.append(operation)
            self.withholding.set()
        if any((update.get("Name"), update["Action"]) == ("second", "SUCCEED") for update in updates):
            operations += self._withheld
        return 200, reply


late_news = LateNews()


@durable_execution
async def late_completion(event, ctx):
    seen = []

    async def timer():
        await ctx.wait(1, name="timer")
        seen.append("timer")

    async def steps():
        await ctx.step(lambda step, token: late_news.withholding.wait(60), name="first")
        seen.append("first")
        await ctx.step(note, "second", name="second")

    await asyncio.gather(timer(), steps())
    await ctx.wait(1)
    return seen


@durable_execution
async def awkward_values(event, ctx):
    """Names, durations and errors at and beyond what the model allows."""

    async def fail(step, token):
        raise ValueError("é\0" * 500_000)

    async def child(ctx, token):
        await ctx.step(note, "naïve ☃", name="☃\n" * 300)
        await ctx.step(note, "unnamed", name="")
        await ctx.step(fail, name="x" * 257, retry=Retry(attempts=2, delay=0.001))

    with suppress(ValueError):
        await ctx.run_in_child_context(child, name="größe\x7f")
    longest = asyncio.create_task(ctx.wait(timedelta(days=366)))
    endless = asyncio.create_task(asyncio.sleep(10**12))
    await ctx.wait(0.001)
    longest.cancel()
    endless.cancel()
    echoed = await ctx.invoke("echo:$LATEST", "sent", tenant_id="a.b_c:d/e=f+g-h@i j".ljust(256, "k"))
    # This comes last, as the emulator may not invoke for a wait that ends just as the timeout's invocation does.
    await ctx.create_callback(timeout=99_999_999, heartbeat_timeout=0.2)
    return echoed


def cancel_a_step(event, context):
    """Sends, without the SDK's runtime, an update that only a wait accepts."""
    update = {"Id": "1", "Type": "STEP", "Action": "CANCEL"}
    request = {"CheckpointToken": event["CheckpointToken"], "Updates": [update]}
    with suppress(ServiceError):
        default_transport().checkpoint(event["DurableExecutionArn"], json.dumps(request).encode())
    return {"Status": "SUCCEEDED"}
