"""A token made at import, as for a shutdown signal, outlives every invocation that uses it."""

import asyncio
import gc
import weakref

import pytest

from durable_execution import CancellationTokenSource, durable_execution
from durable_execution.testing import LocalRunner


@pytest.mark.parametrize("linked", [False, True], ids=["as token=", "linked to a source"])
async def test_it_keeps_no_suspended_invocation_in_memory(linked):
    shutdown, loops = CancellationTokenSource(), []

    @durable_execution
    async def handler(event, ctx):
        loops.append(weakref.ref(asyncio.get_running_loop()))
        token = CancellationTokenSource(shutdown.token).token if linked else shutdown.token
        for _ in range(3):
            await ctx.wait(60, token=token)

    assert (await LocalRunner(handler).run()).invocations == 4
    gc.collect()
    assert [loop() for loop in loops[:3]] == [None] * 3
