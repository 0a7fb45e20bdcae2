"""A task with a key finds its records whatever tasks led to it."""

import asyncio

from durable_execution import durable_execution
from durable_execution.runtime import current_scope
from durable_execution.testing import LocalRunner


async def test_a_keyed_task_may_be_reached_another_way_on_replay():
    effects = []

    @durable_execution
    async def handler(event, ctx):
        async def work():
            await ctx.step(lambda *_: effects.append("paid"), name="pay")
            await asyncio.sleep(60)
            return "done"

        async def start():
            return await current_scope().for_keyed_task("call-1").start_task(work())

        return await (asyncio.create_task(start()) if effects else start())

    execution = await LocalRunner(handler, strict=True).run()

    assert (execution.result, execution.invocations, effects) == ("done", 2, ["paid"])
