"""Branches that the batch tests share."""

import asyncio

import pytest

both_nestings = pytest.mark.parametrize("flat", [False, True], ids=["nested", "flat"])


class Declined(Exception):
    def __init__(self, code):
        super().__init__(f"declined {code}")
        self.code = code


class Jobs:
    """`run` is a map body. An item is the seconds that its step takes; a negative one fails after as long."""

    def __init__(self):
        self.started, self.finished, self.stopped = [], [], []
        self.most_at_once = 0

    async def run(self, ctx, token, seconds):
        await ctx.step(self._work, seconds, name=f"work-{seconds}")
        if seconds < 0:
            raise Declined(-seconds)
        return seconds

    async def _work(self, step, token, seconds):
        self.started.append(seconds)
        self.most_at_once = max(self.most_at_once, len(self.started) - len(self.finished) - len(self.stopped))
        try:
            await asyncio.sleep(abs(seconds))
        except asyncio.CancelledError:
            self.stopped.append(seconds)
            raise
        self.finished.append(seconds)


async def waits(ctx, token, seconds):
    """As `Jobs.run`, but suspended meanwhile."""
    await ctx.wait(abs(seconds), name=f"wait-{seconds}")
    if seconds < 0:
        raise Declined(-seconds)
    return seconds


def echo(ctx, token, item):
    return item


def statuses(result):
    return " ".join(item.status for item in result.items)


def assert_nothing_follows_a_close(updates):
    parents, closed = {}, set()
    for update in updates:
        parents[update["Id"]] = update.get("ParentId")
        ancestor = update["Id"]
        while ancestor is not None:
            assert ancestor not in closed, update
            ancestor = parents[ancestor]
        if update["Type"] == "CONTEXT" and update["Action"] != "START":
            closed.add(update["Id"])
