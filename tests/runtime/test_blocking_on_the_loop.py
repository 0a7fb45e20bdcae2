"""A library's blocking wrapper, such as `run_sync`, tries to run the loop that workflow code is on."""

import asyncio

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner


async def test_the_error_says_what_to_write():
    @durable_execution
    async def handler(event, ctx):
        loop = asyncio.get_running_loop()
        loop.run_until_complete(loop.create_future())

    error = (await LocalRunner(handler).run()).error

    assert (error.type, "Await the async form" in error.message) == ("RuntimeError", True)
