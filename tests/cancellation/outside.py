"""What the tests of `cancellable=True` share."""

import asyncio

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner

DAY = 86_400
CANCELED = ("FAILED", "ExecutionCanceled", "no longer needed")


class RefundRefused(Exception):
    pass


def cancellable(code, *, functions=None, latency=0, **options):
    """A runner whose cancellable handler is `code(ctx)`."""

    @durable_execution(cancellable=True, **options)
    async def handler(event, ctx):
        return await code(ctx)

    return LocalRunner(handler, functions, latency=latency)


async def cancelled(runner, reason="no longer needed"):
    """Starts an execution, cancels it ten seconds later and runs it to its end."""
    execution = await runner.start()
    await execution.advance(10)
    assert await execution.cancel(reason) is True
    return await execution.wait()


def ending(execution):
    error = execution.error
    return execution.status, error and error.type, error and error.message


def note(step, token, log, text):
    log.append(text)


def refuse(step, token):
    raise RefundRefused("the card has expired")


async def work(step, token, seconds=600):
    await asyncio.sleep(seconds)
