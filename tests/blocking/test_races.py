"""An interrupt may land between any two instructions of a body, including those of the SDK that the body calls."""

import asyncio
import collections
import contextlib
import random
import threading
import time

import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError, durable_execution
from durable_execution.testing import LocalRunner

from ..cancellation.stories import observe
from .spinning import spin

pytestmark = pytest.mark.usefixtures("eager_switching")


async def run_rounds(one_round, rounds):
    """Counts the outcomes. Each execution runs 100 rounds, which stays within the limit on operations."""

    @durable_execution
    async def handler(event, ctx):
        return [await one_round(ctx) for _ in range(100)]

    outcomes = collections.Counter()
    for _ in range(rounds // 100):
        execution = await LocalRunner(handler).run()
        assert (execution.status, execution.invocations) == ("SUCCEEDED", 1), execution
        outcomes.update(execution.result)
    return outcomes


async def cancel_once_begun(ctx, work):
    """Interrupts `work(step, token)` from the loop's thread, as soon as that has noticed it running."""
    source = CancellationTokenSource()
    began = threading.Event()

    async def cancel(step, token):
        while not began.is_set():
            await asyncio.sleep(0)
        source.cancel("stop")

    def body(step, token):
        began.set()
        return work(step, token)

    return (await asyncio.gather(observe(ctx.step(body, interrupt=True, token=source.token)), ctx.step(cancel)))[0]


async def test_exit_races_the_interrupt_2000_times():
    rng, length = random.Random(0), 100.0

    def work(step, token):
        for _ in range(int(length * rng.uniform(0.5, 1.5))):
            pass
        return "returned"

    async def one_round(ctx):
        # The body's length follows the outcomes, so that it ends just as the interrupt comes, on any machine.
        nonlocal length
        outcome = await cancel_once_begun(ctx, work)
        length = max(1, length * (1.2 if outcome == "returned" else 1 / 1.2))
        return outcome

    outcomes = await run_rounds(one_round, 2000)
    print(outcomes)  # shown by pytest -rP
    assert set(outcomes) == {"returned", "cancelled: stop"}
    assert min(outcomes.values()) >= 200, outcomes


@pytest.mark.parametrize("call", ["log", "sleep", "register"])
async def test_an_interrupt_inside_the_sdk_leaves_it_working(call, capsys):
    calls = {
        "log": lambda step, token: step.logger.info("working"),
        "sleep": lambda step, token: token.sleep(0),
        "register": lambda step, token: token.register(time.monotonic)(),
    }

    def work(step, token):
        end = time.monotonic() + 2
        while time.monotonic() < end:
            with contextlib.suppress(OperationCanceledError):
                calls[call](step, token)
        return "never interrupted"

    async def one_round(ctx):
        outcome = await cancel_once_begun(ctx, work)
        ctx.logger.info("still working")
        return outcome

    assert await run_rounds(one_round, 200) == {"cancelled: stop": 200}


async def test_a_body_that_is_interrupted_by_its_own_cancel_still_cancels_the_others():
    async def one_round(ctx):
        source = CancellationTokenSource()

        def winner(step, token):
            source.cancel("stop")
            spin()

        async def loser(step, token):
            await asyncio.sleep(5)

        steps = [ctx.step(winner, interrupt=True, token=source.token)]
        steps += [ctx.step(loser, token=source.token) for _ in range(10)]
        outcomes = await asyncio.gather(*map(observe, steps))
        return f"{set(outcomes)} {source.token.reason}"

    assert await run_rounds(one_round, 200) == {"{'cancelled: stop'} stop": 200}
