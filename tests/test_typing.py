"""What a user's type checker sees."""

import subprocess
import sys
from pathlib import Path

# Strict mypy reports an ignore that silences nothing, so each one below asserts an error.
SAMPLE = """
import asyncio
from datetime import datetime, timedelta
from typing import Any, assert_type
from uuid import UUID

from durable_execution import Callback, CancellationToken, DurableContext, Retry, StepContext, durable_execution
from durable_execution import BatchProgress, BatchResult
from durable_execution.testing import Execution, LocalRunner


class Receipt: ...

async def charge(step: StepContext, token: CancellationToken, cents: int, card: str) -> Receipt: return Receipt()
def count(step: StepContext, token: CancellationToken) -> int: return step.attempt
async def ship(ctx: DurableContext, token: CancellationToken, city: str) -> list[str]: return [city]
async def bill(step: StepContext, token: CancellationToken, cents: int) -> Receipt: return Receipt()
def spell(step: StepContext, token: CancellationToken, cents: int) -> str: return str(cents)
def enough(progress: BatchProgress[Receipt]) -> bool: return progress.succeeded > 2
async def ask(callback_id: str, step: StepContext, token: CancellationToken, who: str) -> None: ...
async def check(state: int, step: StepContext, token: CancellationToken, job: str) -> int: return state
def check_blocking(state: int, step: StepContext, token: CancellationToken) -> int: return state


@durable_execution
async def right(event: dict[str, int], ctx: DurableContext) -> None:
    assert_type(await ctx.step(charge, 5, "visa", retry=Retry(attempts=2, on=OSError), timeout=1.5), Receipt)
    assert_type(await ctx.step(count, retry=Retry.NEVER, name="count", token=ctx.token), int)
    assert_type(await ctx.step(count, retry=lambda error, attempt: attempt * 2), int)
    assert_type(await ctx.step(lambda step, token: step.idempotency_key), str)
    assert_type(await ctx.run_in_child_context(ship, "Oslo"), list[str])
    assert_type(await ctx.create_callback(timeout=timedelta(days=1)), Callback[str])
    assert_type(await (await ctx.create_callback(result_type=Receipt)).result(), Receipt)
    assert_type(await ctx.wait_for_callback(ask, "Ada"), str)
    assert_type(await ctx.wait_for_callback(ask, "Ada", result_type=Receipt), Receipt)
    assert_type(await ctx.wait_for_condition(check, "job", initial_state=0, until=lambda state: state > 2), int)
    assert_type(await ctx.wait_for_condition(check_blocking, initial_state=0), int)
    assert_type(await ctx.invoke("other", result_type=list[int]), list[int])
    assert_type(await ctx.invoke("other", {}), Any)
    assert_type(await asyncio.gather(ctx.step(count), ctx.step(charge, 5, "visa")), tuple[int, Receipt])
    assert_type(asyncio.create_task(ctx.step(count)), asyncio.Task[int])
    assert_type(await ctx.map_steps([5], bill, rate=0.5, completion=enough), BatchResult[Receipt])
    assert_type(await ctx.map_steps(range(5), spell, completion=lambda seen: seen.failed), BatchResult[str])
    assert_type((ctx.now(), ctx.uuid4(), ctx.random()), tuple[datetime, UUID, float])


@durable_execution(cancel_grace=timedelta(seconds=1), log_replays=True)
async def wrong(event: str, ctx: DurableContext) -> None:
    await ctx.step(charge, "visa", 5)  # type: ignore
    await ctx.step(charge, 5)  # type: ignore
    await ctx.step(count, 1)  # type: ignore
    await ctx.step(ship, "Oslo")  # type: ignore
    await ctx.step(count, retries=3)  # type: ignore
    await ctx.step(count, retry=3)  # type: ignore
    await ctx.run_in_child_context(count)  # type: ignore
    await ctx.run_in_child_context(ship, 7)  # type: ignore
    await ctx.wait_for_callback(ask, 7)  # type: ignore
    await ctx.wait_for_condition(check, 7, initial_state=0)  # type: ignore
    await ctx.wait_for_condition(check, "job", initial_state="0")  # type: ignore
    await ctx.map_steps(["5"], bill)  # type: ignore
    await ctx.map_steps([5], bill, flat=True)  # type: ignore
    await ctx.wait("1h")  # type: ignore
    ctx.wait(1)  # type: ignore[unused-coroutine]


def not_async(event: str, ctx: DurableContext) -> None: ...

durable_execution(not_async)  # type: ignore
durable_execution(grace=1)  # type: ignore


async def test() -> None:
    assert_type(await LocalRunner(right).crash(after="count").run({}), Execution)
"""


def test_results_and_arguments_are_typed(tmp_path):
    sample = tmp_path / "sample.py"
    sample.write_text(SAMPLE)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", str(sample)]

    checked = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)

    assert checked.returncode == 0, checked.stdout + checked.stderr
