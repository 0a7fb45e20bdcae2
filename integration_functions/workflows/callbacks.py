"""Callbacks that are created first and awaited later. The input names them, so that a sender can find them."""

import json
from dataclasses import dataclass
from datetime import datetime

from durable_execution import CallbackRejectedError, CallbackTimeoutError, DurableContext, durable_execution


@durable_execution
async def basic(name: str | None, ctx: DurableContext) -> str:
    """Returns the answer as raw text. A rejection fails the execution with the sender's message."""
    callback = await ctx.create_callback(name=name or "approval")
    return await callback.result()


@durable_execution
async def timeout(name: str, ctx: DurableContext) -> str:
    """Fails unless the answer comes within five seconds."""
    callback = await ctx.create_callback(name=name, timeout=5)
    return await callback.result()


@durable_execution
async def strict_heartbeat(name: str, ctx: DurableContext) -> str:
    """Fails once the sender has been silent for five seconds."""
    callback = await ctx.create_callback(name=name, heartbeat_timeout=5)
    return await callback.result()


@durable_execution
async def patient_heartbeat(name: str, ctx: DurableContext) -> str:
    """Stays open for as long as a heartbeat comes every ten seconds."""
    callback = await ctx.create_callback(name=name, heartbeat_timeout=10)
    return await callback.result()


async def _announce_and_wait(ctx: DurableContext, name: str, timeout: int | None = None) -> str:
    callback = await ctx.create_callback(name=name, timeout=timeout)
    await ctx.step(lambda step, token: step.logger.info("Answer callback %s", callback.id), name="announce")
    return await callback.result()


@durable_execution
async def announced(name: str, ctx: DurableContext) -> str:
    """Hands out the callback's id in a step, so that a replay does not hand it out again."""
    return await _announce_and_wait(ctx, name)


@durable_execution
async def announced_with_timeout(name: str, ctx: DurableContext) -> str:
    """The timeout runs from the callback's creation, not from the await."""
    return await _announce_and_wait(ctx, name, timeout=5)


@durable_execution
async def answered_early(name: str, ctx: DurableContext) -> str:
    """An answer or a rejection that comes during the wait is kept until it is asked for."""
    callback = await ctx.create_callback(name=name)
    await ctx.wait(5)
    return await callback.result()


@durable_execution
async def expired_early(name: str, ctx: DurableContext) -> str:
    """The callback expires during the wait, but the error is raised only at the await."""
    callback = await ctx.create_callback(name=name, timeout=3)
    await ctx.wait(6)
    return await callback.result()


async def _settle_then_wait(ctx: DurableContext, name: str, timeout: int | None = None) -> str:
    callback = await ctx.create_callback(name=name, timeout=timeout)
    try:
        outcome = await callback.result()
    except CallbackRejectedError as error:
        outcome = f"rejected: {error}"
    except CallbackTimeoutError as error:
        outcome = f"expired: {error}"
    await ctx.wait(2)
    return outcome


@durable_execution
async def outcome_replayed(name: str, ctx: DurableContext) -> str:
    """The replay that follows the wait sees the same answer, or catches the same rejection."""
    return await _settle_then_wait(ctx, name)


@durable_execution
async def timeout_replayed(name: str, ctx: DurableContext) -> str:
    """Carries on without an answer, and takes the same path on replay."""
    return await _settle_then_wait(ctx, name, timeout=3)


@dataclass
class Notice:
    id: str
    message: str
    sent: datetime


class NoticeSerializer:
    """The sender's format: JSON, with the time in ISO 8601 under `timestamp`."""

    def serialize(self, notice: Notice) -> str:
        return json.dumps({"id": notice.id, "message": notice.message, "timestamp": notice.sent.isoformat()})

    def deserialize(self, text: str) -> Notice:
        fields = json.loads(text)
        return Notice(fields["id"], fields["message"], datetime.fromisoformat(fields["timestamp"]))


@durable_execution
async def object_answer(name: str, ctx: DurableContext) -> dict[str, object]:
    """Reads the answer into a class of our own."""
    callback = await ctx.create_callback(name=name, serializer=NoticeSerializer())
    notice: Notice = await callback.result()
    return {"received": {"id": notice.id, "message": notice.message, "timestamp": int(notice.sent.timestamp())}}


class IntegerSerializer:
    def serialize(self, value: int) -> str:
        return str(value)

    def deserialize(self, text: str) -> int:
        return int(text)


@durable_execution
async def number_answer(name: str, ctx: DurableContext) -> dict[str, int]:
    """Reads the answer as a number to calculate with."""
    callback = await ctx.create_callback(name=name, serializer=IntegerSerializer())
    count: int = await callback.result()
    return {"count": count, "doubled": count * 2}


@durable_execution
async def one_at_a_time(names: list[str], ctx: DurableContext) -> list[str]:
    """Opens each callback only when the one before has been answered."""
    answers = []
    for name in names:
        callback = await ctx.create_callback(name=name)
        answers.append(await callback.result())
    return answers


@durable_execution
async def all_open(names: list[str], ctx: DurableContext) -> list[str]:
    """Opens every callback before it awaits the first."""
    callbacks = [await ctx.create_callback(name=name) for name in names]
    return [await callback.result() for callback in callbacks]


@durable_execution
async def last_first(names: list[str], ctx: DurableContext) -> list[str]:
    """Collects the answers in reverse, whichever order they come in."""
    callbacks = [await ctx.create_callback(name=name) for name in names]
    return [await callback.result() for callback in reversed(callbacks)]
