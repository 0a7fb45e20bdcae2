"""Workflows whose first invocation differs from the later ones."""

import asyncio
import itertools

from durable_execution import durable_execution
from durable_execution.protocol import ids
from durable_execution.testing import LocalRunner


class Till:
    """Pays people in steps that differ in nothing that the SDK can see, so only their positions tell them apart."""

    def __init__(self):
        self.paid = []

    async def pay(self, ctx, who):
        payee = [who]
        return await ctx.step(lambda *_: self.paid.append(payee[0]) or f"receipt-{payee[0]}", name="pay")

    async def pay_both(self, ctx):
        return await asyncio.gather(self.pay(ctx, "a"), self.pay(ctx, "b"))


async def changing(first, later, *, depth=0, **options):
    """Runs `first(ctx)` in the first invocation and `later(ctx)` in the others, and after either a wait."""
    invocations = itertools.count()

    async def nested(ctx, token, code, depth):
        if depth:
            return await ctx.run_in_child_context(lambda *args: nested(*args, code, depth - 1))
        result = await code(ctx)
        await ctx.wait(60, name="replay")
        return result

    @durable_execution
    async def handler(event, ctx):
        return await nested(ctx, None, later if next(invocations) else first, depth)

    return await LocalRunner(handler, **options).run()


def refusal(execution):
    assert execution.error is not None and execution.error.type == "NonDeterminismError", execution
    return execution.error.message


def begin_on_format_1(monkeypatch):
    """As for an execution that release 0.1 began."""
    format_of = ids.format_of
    monkeypatch.setattr(ids, "format_of", lambda records: format_of(records) if records else 1)
