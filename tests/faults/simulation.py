"""Strikes workflows with every fault at every call, and checks the invariants of docs/reliability.md."""

import argparse
import asyncio
import contextlib
import io
import itertools
import multiprocessing
import os
import sys
import time
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from unittest.mock import patch

from tests.oracles.cases import VARIABLES
from tests.replay.programs import BULK_SEEDS
from tests.replay.simulation import quiet

from .breaches import Breach
from .functions import FUNCTIONS
from .random_workflows import RandomWorkflow
from .schedules import CALLS, KINDS, Schedule, sweep
from .trial import Trial

RANDOM_EVERY = 4
BULK_CALLS = 25
"""A bulk workflow with more is only run undisturbed. The time of its sweep is better spent on several others."""


def is_random(seed):
    return seed >= BULK_SEEDS or seed % RANDOM_EVERY == RANDOM_EVERY - 1


def subject_of(seed):
    """Every fourth seed is a random workflow, as are all bulk seeds. The others go round the integration functions."""
    if is_random(seed):
        return RandomWorkflow(seed)
    return FUNCTIONS[(seed - seed // RANDOM_EVERY) % len(FUNCTIONS)]


def seeds_of(name):
    """The first dozen or so, as each gives the function other page sizes and another latency."""
    return [seed for seed in range(16 * len(FUNCTIONS)) if not is_random(seed) and subject_of(seed).name == name]


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    struck: Counter = field(default_factory=Counter)
    """By the kinds of fault and of call."""
    problems: list = field(default_factory=list)
    """Each is a schedule, the invariant that it broke, and how."""

    def add(self, other):
        self.counts += other.counts
        self.struck += other.struck
        self.problems += other.problems

    def record(self, schedule, trial):
        self.problems += [(schedule, *problem) for problem in trial.referee.problems]
        if schedule.faults:
            self.struck += trial.struck
            self.counts["schedules"] += 1
            self.counts["over integration functions" if trial.subject.deterministic else "over random workflows"] += 1
            self.counts["in which several faults struck"] += trial.struck.total() > 1
            self.counts["in which no fault struck"] += not trial.struck
            self.counts["with an at-most-once attempt"] += bool(trial.referee.at_most_once_attempts)
            self.counts["with a cancelled operation"] += bool(trial.referee.cancelled)
            self.counts["with a map_steps"] += bool(jobs := trial.referee.items.jobs.values())
            self.counts["with a map_steps that rested"] += trial.has_rested
            self.counts["with an item that was stopped"] += any(job.stopped for job in jobs)


async def simulate(seed, only=None, *, until=None):
    """Runs a workflow undisturbed, and then under each schedule of its sweep, or under `only`.

    It stops early once the invariant `until` is broken.
    """
    tally, subject = Tally(Counter(workflows=1)), subject_of(seed)
    with quiet(), patch.dict(os.environ, VARIABLES), contextlib.redirect_stdout(io.StringIO()):
        calm = await Trial(subject, Schedule(seed)).run()
        tally.record(Schedule(seed), calm)
        if seed >= BULK_SEEDS and only is None and (not calm.referee.items.jobs or len(calm.calls) > BULK_CALLS):
            return Tally(problems=tally.problems)
        for schedule in sweep(seed, calm.calls) if only is None else [only]:
            trial = await Trial(subject, schedule).run()
            if subject.deterministic and trial.outcome != calm.outcome:
                trial.referee.report(Breach.OUTCOME, f"{trial.outcome!r:.300}, but undisturbed {calm.outcome!r:.300}")
            tally.record(schedule, trial)
            if any(breach is until for _, breach, _ in tally.problems):
                break
    return tally


def run_seed(seed):
    return asyncio.run(simulate(seed))


def tallies(first, jobs):
    """One for each seed from `first` on, in order, so that the number of jobs changes no count."""
    seeds = itertools.count(first)
    if jobs == 1:
        yield from map(run_seed, seeds)
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        ahead = deque(pool.submit(run_seed, seed) for seed in itertools.islice(seeds, 30 * jobs))
        for seed in seeds:
            ahead.append(pool.submit(run_seed, seed))
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def show_problems(tally):
    first_of_each = {schedule: (breach, detail) for schedule, breach, detail in reversed(tally.problems)}
    for schedule, (breach, detail) in reversed(first_of_each.items()):
        print(f"--only {schedule} ({subject_of(schedule.seed).name}): {breach}: {detail}", flush=True)


def show_counts(tally):
    print(f"{'faults struck':16}", *(f"{call:>10}" for call in CALLS))
    for kind in KINDS:
        print(f"{kind:16}", *(f"{tally.struck[kind, call]:10,}" for call in CALLS))
    for what, count in tally.counts.items():
        print(f"{count:9,} {what}")
    print(f"{len({schedule for schedule, *_ in tally.problems}):9,} went wrong")


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.faults.simulation", description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("count", nargs="?", type=int, help="run at least this many schedules, in whole sweeps")
    what.add_argument("--only", type=Schedule.parse, metavar="SCHEDULE", help="run one that was reported")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="the first workflow's seed")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many processes")
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")

    total, began = Tally(), time.monotonic()
    if options.only:
        total = asyncio.run(simulate(options.only.seed, options.only))
        show_problems(total)
    else:
        with contextlib.closing(tallies(options.first, options.jobs)) as results:
            while total.counts["schedules"] < options.count:
                total.add(tally := next(results))
                show_problems(tally)
    show_counts(total)
    print(f"{time.monotonic() - began:9,.1f} s")
    return int(bool(total.problems))


if __name__ == "__main__":
    sys.exit(main())
