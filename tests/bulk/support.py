import asyncio
import json

from durable_execution import durable_execution
from durable_execution.protocol.pages import Page
from durable_execution.testing import LocalRunner
from durable_execution.testing.faults import Injection, crash


def bulk(items, body, *, then=lambda batch: batch.results, handler=None, **options):
    @durable_execution(**handler or {})
    async def workflow(event, ctx):
        return then(await ctx.map_steps(items, body, name="bulk", **options))

    return workflow


def statuses(batch):
    return "".join(item.status[0] if item.status != "SKIPPED" else "-" for item in batch.items)


class Work:
    """A body that takes `seconds`, and notes each attempt's item, number, key and start."""

    def __init__(self, seconds=0, fails=lambda item, attempt: False):
        self.runs, self.ended, self.most_at_once, self._running = [], [], 0, 0
        self._seconds, self._fails = seconds, fails

    async def __call__(self, step, token, item):
        self.runs.append((item, step.attempt, step.idempotency_key, self.clock()))
        self._running += 1
        self.most_at_once = max(self.most_at_once, self._running)
        try:
            await asyncio.sleep(self._seconds(item) if callable(self._seconds) else self._seconds)
        finally:
            self._running -= 1
        self.ended.append(item)
        if self._fails(item, step.attempt):
            raise LookupError(f"no {item}")
        return item

    def clock(self):
        return 0

    def runner(self, handler, **options):
        runner = LocalRunner(handler, **options)
        self.clock = lambda: runner._world.clock.now() / 1e6
        return runner

    @property
    def items(self):
        return [run[0] for run in self.runs]

    @property
    def starts(self):
        return [run[3] for run in self.runs]


def crashing(runner, at, *, stored):
    """At the call with this number, among those that carry updates."""
    return runner._add(Injection(crash("the call", stored=stored), at))


def pages_of(execution):
    kept = [each for each in execution.operations if each.subtype in ("Page", "MapSteps") and each.payload]
    return [Page(each.payload) for each in sorted(kept, key=lambda each: each.subtype == "MapSteps")]


def stored_items(execution):
    pages = pages_of(execution)
    return sorted(index for page in pages for run in (*page.succeeded, page.failed) for index in run)


def count_of(execution, subtype):
    return sum(each.subtype == subtype for each in execution.operations)


def failed_invocations(execution):
    return sum("Error" in event.get("InvocationCompletedDetails", ()) for event in execution.history)


def log_lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines() if line.startswith("{")]
