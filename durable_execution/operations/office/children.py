"""Finds the execution that an invoke started. Only the parent's history has its ARN."""

import asyncio
from functools import partial

from ...chains.reader import Reader, events_after
from ...protocol.events import Entry
from ...runtime import Kernel, Operation


class Children:
    """All invokes share one scan, as a Region allows few history reads."""

    def __init__(self, kernel: Kernel) -> None:
        self._arn = kernel.arn
        self._arns: dict[str, str | None] = {}
        self._events = 0
        self._scanning = asyncio.Lock()

    async def arn_of(self, reader: Reader, invoke: Operation) -> str | None:
        """None if the target is not durable."""
        async with self._scanning:
            while invoke.id not in self._arns:
                page = partial(reader.page, reader.expect(self._arn), IncludeExecutionData=False)
                events = await events_after(page, self._events)
                self._events += len(events)
                for entry in map(Entry, events):
                    if entry.type == "ChainedInvokeStarted":
                        self._arns[entry.event["Id"]] = entry.details.get("DurableExecutionArn")
                if invoke.id not in self._arns and not await reader.wait():
                    raise TimeoutError(f"History does not show the {invoke} yet.")
        return self._arns[invoke.id]
