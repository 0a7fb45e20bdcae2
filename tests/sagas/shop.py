"""Step bodies that write down what they did, and the ways to cancel a workflow."""

import asyncio

from durable_execution import CancellationTokenSource, OperationCanceledError, Retry

DAY = 86_400


class OutOfStock(Exception):
    pass


class Refused(Exception):
    pass


class Ledger(list):
    """The effects of a workflow, in order."""

    async def note(self, step, token, what, seconds=0):
        await asyncio.sleep(seconds)
        self.append(what)

    async def refuse(self, step, token, what, seconds=0):
        await self.note(step, token, what, seconds)
        raise Refused(what)

    async def linger(self, step, token, what):
        """Runs until it is cancelled, and takes two seconds to stop."""
        try:
            await asyncio.sleep(600)
        finally:
            await asyncio.sleep(2)
            self.append(f"{what} stopped")

    def do(self, ctx, what, seconds=0, **options):
        return ctx.step(self.note, what, seconds, name=what, **options)

    def undo(self, saga, what, seconds=0, *, fails=False):
        saga.on_failure(self.refuse if fails else self.note, what, seconds, name=what, retry=Retry.NEVER)


async def fail_after(ctx, seconds):
    await ctx.wait(seconds)
    raise OutOfStock("socks")


def leaves(error):
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in leaves(member)]
    return [f"{type(error).__name__}: {error}"]


# Each runs `work(ctx)` and cancels it after ten seconds.


async def by_token(ctx, work):
    with CancellationTokenSource() as source:
        source.cancel_after(10)
        await ctx.run_in_child_context(lambda child, token: work(child), name="work", token=source.token)


async def by_token_from_a_step(ctx, work):
    source = CancellationTokenSource()

    async def watch(step, token):
        await asyncio.sleep(10)
        source.cancel("seen enough")

    watcher = asyncio.create_task(ctx.step(watch))
    await ctx.run_in_child_context(lambda child, token: work(child), name="work", token=source.token)
    await watcher


async def by_task_cancel(ctx, work):
    task = asyncio.create_task(work(ctx))
    await asyncio.sleep(10)
    task.cancel()
    try:
        await task
    except asyncio.CancelledError:
        if asyncio.current_task().cancelling():  # a suspension
            raise
        raise OperationCanceledError("task cancelled") from None


async def by_timeout(ctx, work):
    async with asyncio.timeout(10):
        await work(ctx)


async def by_wait_for(ctx, work):
    await asyncio.wait_for(work(ctx), 10)


async def by_timeout_of_its_context(ctx, work):
    async with asyncio.timeout(10):
        await ctx.run_in_child_context(lambda child, token: work(child), name="work")


CANCELS = {
    by_token: OperationCanceledError,
    by_token_from_a_step: OperationCanceledError,
    by_task_cancel: OperationCanceledError,
    by_timeout: TimeoutError,
    by_wait_for: TimeoutError,
    by_timeout_of_its_context: TimeoutError,
}
