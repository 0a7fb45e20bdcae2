"""At most 128 blocking bodies run at once."""

import asyncio

import pytest

from durable_execution import CancellationToken, CancellationTokenSource, Retry

from ..cancellation.stories import SOON, Story, cancel_in, observe

LIMIT = 128


async def test_further_bodies_queue_and_their_timeouts_wait_for_them():
    running, counts = set(), []

    def body(step, token, index):
        running.add(index)
        counts.append(len(running))
        token.sleep(10)
        running.remove(index)
        return index

    story = Story(lambda ctx: asyncio.gather(*(ctx.step(body, index, timeout=15) for index in range(LIMIT + 20))))
    assert await story.outcome() == list(range(LIMIT + 20))
    assert (max(counts), story.failures) == (LIMIT, [])


@pytest.mark.parametrize("interrupt", [None, False, True])
async def test_a_cancelled_body_in_the_queue_never_starts(interrupt):
    began = []

    async def scenario(ctx):
        token = cancel_in(SOON, CancellationTokenSource())
        running = [ctx.step(lambda step, token: token.sleep(60)) for _ in range(LIMIT)]
        queued = ctx.step(lambda step, token: began.append("queued"), token=token, interrupt=interrupt)
        return (await asyncio.gather(*running, observe(queued)))[-1]

    assert (await Story(scenario).outcome(), began) == ("cancelled: stop", [])


async def test_an_abandoned_thread_gives_up_its_place():
    def deaf(step, token):
        CancellationToken().sleep(600)

    async def scenario(ctx):
        stuck = [observe(ctx.step(deaf, timeout=1, retry=Retry.NEVER)) for _ in range(LIMIT)]
        return await asyncio.gather(*stuck, ctx.step(lambda step, token: "ran"))

    story = Story(scenario)
    assert await story.outcome() == ["StepTimeoutError"] * LIMIT + ["ran"]
    assert story.seconds < 600
