"""Sends messages along chains under faults, with a crash at every call, and checks the rules of docs/messages.md."""

import argparse
import asyncio
import itertools
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.replay.simulation import quiet

from .trial import Trial


async def sweep(seed, only=None, *, every=1):
    """Runs a seed's senders without a crash, and then with one before and one after each call that a function makes.

    Returns the counts, and each problem with its schedule.
    """
    counts, problems = Counter(seeds=1), []

    async def run(crash_at):
        trial = await Trial(seed, crash_at).run()
        counts.update({"schedules": 1, "that went wrong": bool(trial.problems), **trial.counts, **trial.weather.struck})
        schedule = ",".join(map(str, (seed, *map(int, crash_at or ()))))
        problems.extend((schedule, *problem) for problem in trial.problems)
        return trial

    with quiet():
        calls = (await run(only)).weather.calls
        crashes = [] if only or not every else itertools.product(range(1, calls + 1), (False, True))
        for crash_at in list(crashes)[:: every or 1]:
            await run(crash_at)
    return counts, problems


def run_seed(seed, every):
    return asyncio.run(sweep(seed, every=every))


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.messages.simulation", description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("count", nargs="?", type=int, help="run at least this many schedules, in whole sweeps")
    what.add_argument("--only", metavar="SCHEDULE", help="run one that was reported")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="the first seed")
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="make every Nth crash of a sweep, or 0 for none"
    )
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many processes")
    options = parser.parse_args(arguments)
    total, began, seeds = Counter(), time.monotonic(), itertools.count(options.first)

    def take(counts, problems):
        total.update(counts)
        for schedule, breach, detail in problems:
            print(f"--only {schedule}: not true that {breach}: {detail}", flush=True)

    if options.only:
        seed, *crash_at = map(int, options.only.split(","))
        take(*asyncio.run(sweep(seed, tuple(crash_at), every=0)))
    else:
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
            while total["schedules"] < options.count:
                for result in pool.map(
                    run_seed, itertools.islice(seeds, 4 * options.jobs), itertools.repeat(options.every)
                ):
                    take(*result)
    for what, count in sorted(total.items()):
        print(f"{count:9,} {what}")
    print(f"{time.monotonic() - began:9,.1f} s")
    return int(bool(total["that went wrong"]))


if __name__ == "__main__":
    sys.exit(main())
