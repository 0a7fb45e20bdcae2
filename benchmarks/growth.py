"""Measures long and deep workflows on the virtual clock, and exits with 1 if a target is missed."""

import argparse
import asyncio
import logging
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks.tables import print_table
from durable_execution import CancellationToken, DurableContext, StepContext, durable_execution
from durable_execution.testing import Execution, LocalRunner

RATE, ITEM_SECONDS = 50, 0.2
Row = list[float | str | None]


@durable_execution
async def waits(count: int, ctx: DurableContext) -> None:
    for _ in range(count):
        await ctx.wait(1)


async def descend(ctx: DurableContext, token: CancellationToken, depth: int) -> None:
    if depth:
        await ctx.run_in_child_context(descend, depth - 1)


@durable_execution
async def nested(depth: int, ctx: DurableContext) -> None:
    await descend(ctx, ctx.token, depth)


def timed(runner: LocalRunner, payload: int) -> tuple[Execution, float]:
    """With the CPU seconds."""
    began = time.process_time()
    execution = asyncio.run(runner.run(payload))
    if execution.status != "SUCCEEDED":
        raise RuntimeError(repr(execution))
    return execution, time.process_time() - began


def paced(items: int) -> list[Row]:
    starts: list[tuple[float, int]] = []

    async def send(step: StepContext, token: CancellationToken, item: int) -> None:
        starts.append((runner._world.clock.epoch_seconds(), item))
        await asyncio.sleep(ITEM_SECONDS)

    @durable_execution
    async def job(count: int, ctx: DurableContext) -> None:
        await ctx.map_steps(range(count), send, rate=RATE, keep_results=False)

    runner = LocalRunner(job, function_timeout=900, latency=0.03)
    execution, seconds = timed(runner, items)
    shortest = min(later - earlier for (earlier, _), (later, _) in zip(starts, starts[RATE:], strict=False))
    dollars, strays = (
        execution.cost.operations * 8e-6,
        len(starts) - len({item for _, item in starts} & {*range(items)}),
    )
    name = f"{items:,} items at {RATE} a second"
    return [
        judged(name, "items repeated or left out", strays + abs(items - len(starts)), "0", lambda value: value == 0),
        judged(name, f"shortest ms for {RATE + 1} starts", 1000 * shortest, "1000 or more", lambda ms: ms >= 1000),
        judged(name, "cents for operations", 100 * dollars, "under 2", lambda cents: cents < 2),
        [name, "operations", execution.cost.operations, "", ""],
        [name, "invocations", execution.invocations, "", ""],
        [name, "CPU seconds", seconds, "", ""],
    ]


def judged(case: str, measure: str, value: float, target: str, is_met: Callable[[float], bool]) -> Row:
    return [case, measure, value, target, "met" if is_met(value) else "MISSED"]


def cpu_seconds(handler: Any, size: int) -> float:
    return min(timed(LocalRunner(handler), size)[1] for _ in range(3))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide every size by this")
    shrink = parser.parse_args(argv).shrink
    logging.getLogger("durable_execution").setLevel(logging.WARNING)
    rows = paced(100_000 // shrink)
    rows += [
        [f"{n:,} waits in a row", "CPU seconds", cpu_seconds(waits, n), "", ""] for n in (100 // shrink, 1000 // shrink)
    ]
    small, large = (cpu_seconds(nested, depth // shrink) for depth in (800, 8000))
    rows += [
        [f"{800 // shrink:,} nested contexts", "CPU seconds", small, "", ""],
        judged(
            f"{8000 // shrink:,} nested contexts",
            "CPU, against a tenth",
            large / small,
            "13 or less",
            lambda x: x <= 13,
        ),
    ]
    print_table("Long and deep workflows", ["case", "measure", "value", "target", "verdict"], rows)
    return int(any(row[-1] == "MISSED" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
