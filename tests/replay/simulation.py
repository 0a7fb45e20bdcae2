"""Runs one random workflow under faults, and checks that every replay sees what the runs before it saw.

For a long run: python -m tests.replay.simulation COUNT [FIRST_SEED]
"""

import asyncio
import contextlib
import logging
import math
import random
import sys
from collections import Counter

from durable_execution import CancellationTokenSource, DurableError, durable_execution
from durable_execution.testing import LocalRunner, OpenCallback
from durable_execution.testing.sandbox import Killed

from . import programs
from .traces import Traces

TICK = 0.25
"""The resolution of timestamps during the rough phase."""
PROGRAM_FAILURES = {
    "Flaky",
    "ExceptionGroup",
    "StepTimeoutError",
    "StepInterruptedError",
    "CallbackTimeoutError",
    "CallbackSubmitterError",
}


class Simulation:
    """Half of the runs begin with a rough phase, of coarse timestamps and late reports.

    A step holds the invocation open meanwhile and nothing crashes, since a late report followed at once by the
    invocation's end is the documented gap.
    """

    def __init__(self, seed):
        self.seed = seed
        self.live = live = random.Random(seed)
        self.outside = self.new_outside_source()
        self.counts = Counter()
        self.traces = Traces()
        self.problems = []
        self.finished = set()
        self.rough_seconds = live.choice((0, 0, 0, 3, 6, 20))
        self.cancellable = live.random() < 0.4
        self.cancelled = False
        self.crashes_left = live.choice((0, 2, 4))

        self.handler = durable_execution(cancel_grace=3, cancellable=self.cancellable)(self.workflow)
        self.runner = LocalRunner(self.handler, functions={"target": self.target})
        self.service, self.clock = self.runner._world.service, self.runner._world.clock
        self.service.page_size = live.choice((3, 1000))
        self.service.hold_back = self.hold_back
        self.service._clock = self.service_time
        self.runner._platform.interceptors.append(self.intercept)
        latencies = live.choice(((0,), (0,), (0.02,), (0, 0.002, 0.03, 0.5)))
        self.runner._platform.latency = lambda: live.choice(latencies)

    def new_outside_source(self):
        return CancellationTokenSource()

    async def workflow(self, event, ctx):
        node = programs.Node(self, ctx, "", 4, self.traces.begin(""))
        async with ctx.shield():
            holder = asyncio.create_task(ctx.step(self.hold_open))
        try:
            with contextlib.suppress(programs.Flaky, DurableError, ExceptionGroup):
                await programs.run(node.child("main"))
        finally:
            async with ctx.shield():
                await holder
                await ctx.wait(1)  # so that all of it is replayed at least once
                node.see("end", ctx.token.reason)
        ctx.token.raise_if_cancelled()
        return len(node.trace)

    async def hold_open(self, step, token):
        await asyncio.sleep(max(0, self.rough_seconds + 2 - self.seconds()) if self.rough_seconds else 0)

    async def target(self, event, context):
        await asyncio.sleep(self.live.choice(programs.DURATIONS) + 0.001)
        return self.live.randrange(1000)

    def seconds(self):
        return self.clock.now() / 1e6

    def is_rough(self):
        return self.seconds() < self.rough_seconds

    def service_time(self):
        now = self.clock.epoch_seconds()
        return math.floor(now / TICK) * TICK if self.is_rough() else now

    def hold_back(self, operation):
        held = self.is_rough() and self.live.random() < 0.4
        self.counts["late reports"] += held
        return held

    def intercept(self, request, send):
        calm = not self.rough_seconds or self.seconds() > self.rough_seconds + 4
        crash = calm and self.crashes_left and self.live.random() < 0.15
        if not crash or self.live.random() < 0.5:
            reply = send()
            for update in request["Updates"]:
                if update["Action"] in ("SUCCEED", "FAIL"):
                    self.finished.add(update.get("Name"))
                    self.counts[f"{update['SubType']} records"] += update["SubType"] in ("Order", "Cancel", "Timer")
                    self.counts["batches"] += update["SubType"] in ("Map", "Parallel")
                    self.counts["undo steps"] += update.get("Name", "").endswith("/undo")
                    self.counts["rebuilt contexts"] += "ContextOptions" in update
        if crash:
            self.crashes_left -= 1
            self.counts["crashes"] += 1
            raise Killed
        return reply

    def on_body(self, name):
        if name in self.finished:
            self.problems.append(f"{name} ran again after it had finished")

    async def run(self):
        self.execution = execution = await self.runner.start()
        while execution.status == "RUNNING" and self.seconds() < 30:
            await execution.advance(self.live.choice((0.01, 0.25, 1, 2, 5)))
            await self.act_from_outside(execution)
        await execution.wait()
        await self.runner.close()
        self.counts["invocations"] += execution.invocations
        self.counts["operations"] += len(execution.operations)
        self.check(execution)
        return self

    async def act_from_outside(self, execution):
        choice = self.live.random()
        if choice < 0.15:
            self.outside.cancel("outside")
        elif choice < 0.25:
            self.outside = self.new_outside_source()  # as in a new process
        elif choice < 0.55 and self.cancellable:
            self.cancelled |= await execution.cancel("from outside")
        for wire, _ in execution._unanswered():
            if wire["SubType"] == "Callback" and self.live.random() < 0.5:
                callback = OpenCallback(execution, wire["CallbackDetails"]["CallbackId"])
                with contextlib.suppress(ValueError):  # it has just timed out
                    await callback.succeed(str(self.live.randrange(1000)))

    def check(self, execution):
        if self.cancelled and execution.error and execution.error.type == "ExecutionCanceled":
            self.counts["cancelled executions"] += 1
        elif self.cancelled and execution.error and execution.error.type in PROGRAM_FAILURES:
            self.counts["failures behind a cancel"] += 1  # one that gather dropped
        elif execution.status != "SUCCEEDED":
            self.problems.append(f"{execution!r}\n" + "\n".join(execution.error.stack_trace))
        for event in execution.history:
            error = event.get("InvocationCompletedDetails", {}).get("Error", {}).get("Payload")
            if error and error["ErrorType"] not in ("Runtime.ExitError", "InvocationRetry"):
                self.problems.append(f"an invocation raised {error}")
        self.problems += self.traces.divergences()


@contextlib.contextmanager
def quiet():
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


async def simulate(seeds):
    """Returns the problems by seed, and counts of what the runs went through."""
    problems, counts = {}, Counter()
    with quiet():
        for seed in seeds:
            simulation = await Simulation(seed).run()
            counts += simulation.counts
            if simulation.problems:
                problems[seed] = simulation.problems[0]
    return problems, counts


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    found, totals = asyncio.run(simulate(range(first, first + count)))
    for failed_seed, problem in list(found.items())[:10]:
        print(f"seed {failed_seed}: {problem}")
    print(f"{len(found)} of {count} workflows went wrong.", dict(totals))
    sys.exit(bool(found))
