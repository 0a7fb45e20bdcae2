"""Runs one random workflow under faults, and checks that every replay sees what the runs before it saw.

For a long run: python -m tests.replay.simulation COUNT [--first SEED] [--jobs N]
"""

import argparse
import asyncio
import contextlib
import json
import logging
import math
import multiprocessing
import random
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from durable_execution import CancellationTokenSource, DeterminismWarning, DurableError, durable_execution
from durable_execution.testing import LocalRunner, OpenCallback
from durable_execution.testing.sandbox import Killed

from . import programs
from .neighbours import Neighbours, library
from .traces import Traces

TICK = 0.25
"""The resolution of timestamps during the rough phase."""
PROGRAM_FAILURES = {
    "Flaky",
    "ExceptionGroup",
    "StepTimeoutError",
    "StepInterruptedError",
    "CallbackTimeoutError",
    "CallbackHeartbeatError",
    "CallbackSubmitterError",
}


class Simulation:
    """Two runs in three have hostile neighbours, and a quarter of those are careless as well.

    Half of all runs begin with a rough phase, of coarse timestamps and late reports of every kind. A step holds the
    invocation open meanwhile and nothing crashes, since nothing can foresee a late answer to a callback or an invoke.
    After it, timers go on being reported late, and a crash may come at any call.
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
        self.neighbours = Neighbours(seed, self.counts, careless=seed % 4 == 0) if seed % 3 else None
        self.payees = {}

        self.handler = durable_execution(cancel_grace=3, cancellable=self.cancellable)(self.workflow)
        self.runner = LocalRunner(self.handler, functions={"target": self.target})
        self.service, self.clock = self.runner._world.service, self.runner._world.clock
        self.service.page_size = live.choice((3, 1000))
        self.service.hold_back = self.hold_back
        self.service._clock = self.service_time
        self.runner._platform.interceptors.append(self.intercept)
        lags = live.choice(((0,), (0.029, 0.076), (0, 0.05, 0.4, 3)))
        self.service.timer_lag = lambda: 0 if self.is_rough() else live.choice(lags)
        latencies = live.choice(((0,), (0,), (0.02,), (0, 0.002, 0.03, 0.5)))
        self.runner._platform.latency = lambda: live.choice(latencies)

    def new_outside_source(self):
        return CancellationTokenSource()

    async def workflow(self, event, ctx):
        if self.neighbours is not None:
            self.neighbours.begin_invocation()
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
            ids = Counter(update["Id"] for update in request["Updates"])
            for update in request["Updates"]:
                is_lone_start = update["Action"] == "START" and ids[update["Id"]] == 1
                self.counts["postponed timers"] += update["SubType"] == "Order" and is_lone_start
                self.counts["rests"] += update["SubType"] == "Rest" and is_lone_start
                if update["Action"] in ("SUCCEED", "FAIL"):
                    self.finished.add(update.get("Name"))
                    if update.get("Name") == "pay" and update.get("Payload", "").startswith("["):
                        self.finished.add(json.loads(update["Payload"])[0])
                    self.counts[f"{update['SubType']} records"] += update["SubType"] in ("Order", "Cancel", "Timer")
                    self.counts["batches"] += update["SubType"] in ("Map", "Parallel")
                    if update["SubType"] in ("Page", "MapSteps") and "Payload" in update:
                        self.counts[f"{update['SubType']} records"] += 1
                        results = json.loads(update["Payload"])["values"].get("results", ())
                        self.finished.update(json.loads(result)[0] for result in results)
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
        if self.neighbours is not None:
            self.neighbours.litter()

    async def run(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DeterminismWarning)
            await self.play()
        library.forget_tasks()
        self.check(self.execution, [each.message for each in caught if each.category is DeterminismWarning])
        return self

    async def play(self):
        self.execution = execution = await self.runner.start()
        while execution.status == "RUNNING" and self.seconds() < 30:
            await execution.advance(self.live.choice((0.01, 0.25, 1, 2, 5)))
            await self.act_from_outside(execution)
        await execution.wait()
        await self.runner.close()
        self.counts["invocations"] += execution.invocations
        self.counts["operations"] += len(execution.operations)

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

    def check(self, execution, warned):
        careless = self.neighbours is not None and self.neighbours.careless
        self.counts["careless workflows"] += careless
        if careless and execution.error and execution.error.type == "NonDeterminismError":
            self.counts["careless workflows refused"] += 1
            return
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
        # Under coarse timestamps, anyio sets a timer again and again until the clock shows its deadline.
        warned = [each for each in warned if not (self.rough_seconds and "timers of under a second" in str(each))]
        if warned and not careless:
            self.problems.append(f"a false alarm: {warned[0]}")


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


def simulate_apart(seeds):
    return asyncio.run(simulate(seeds))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.replay.simulation")
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many processes")
    options = parser.parse_args()
    seeds, found, totals = range(options.first, options.first + options.count), {}, Counter()
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for problems, counts in pool.map(simulate_apart, [seeds[at : at + 100] for at in range(0, len(seeds), 100)]):
            for seed, problem in problems.items():
                print(f"seed {seed}: {problem}", flush=True)
            found |= problems
            totals += counts
    print(f"{len(found)} of {options.count} workflows went wrong.", dict(totals))
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
