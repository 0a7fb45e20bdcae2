"""Checks that generated workflows send the same requests with another checkout's package as with this one's."""

import argparse
import difflib
import itertools
import json
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parents[2]
SEEDS_PER_PROCESS = 250
SHOWN_IN_FULL = 5
LINE_CHARACTERS = 200
RECORD = """
import sys
checkout, first, count = sys.argv[1:]
sys.path.insert(0, checkout)
import durable_execution
del sys.path[0]
from tests.replay import recording
recording.main(int(first), int(count))
"""
"""Only the package comes from the given checkout. The workflows come from the working directory."""


class RecordingFailed(Exception):
    pass


def record(checkout, seeds):
    """For each seed, the events of each of its runs."""
    command = [sys.executable, "-B", "-c", RECORD, str(checkout), str(seeds.start), str(len(seeds))]
    environment = os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": str(HERE)}
    process = subprocess.run(command, cwd=HERE, env=environment, capture_output=True, text=True)
    lines = process.stdout.splitlines()
    if process.returncode or len(lines) != len(seeds):
        raise RecordingFailed(f"With {checkout}, seed {seeds.start + len(lines)} could not be run:\n{process.stderr}")
    return [{run: list(map(json.loads, events)) for run, events in json.loads(line).items()} for line in lines]


def first_difference(before, after):
    """A heading and a diff for the first event in which two recordings of a seed differ, or None."""
    for (run, old_events), new_events in zip(before.items(), after.values(), strict=False):
        invocation = call = 0
        for old, new in itertools.zip_longest(old_events, new_events):
            event = (old or new)["event"]
            invocation, call = (invocation + 1, 0) if event == "invocation" else (invocation, call + 1)
            if json.dumps(old, sort_keys=True) != json.dumps(new, sort_keys=True):  # as text, since 1 == 1.0 == True
                place = f"call {call}" if event in ("checkpoint", "GetState") else event
                return f"{run}, invocation {invocation}, {place}", diff(old, new)
    return None if list(before) == list(after) else ("other runs", diff(list(before), list(after)))


def diff(old, new):
    old, new = (json.dumps(each, indent=2, sort_keys=True).splitlines() for each in (old, new))
    lines = difflib.unified_diff(old, new, "before", "after", n=12, lineterm="")
    return "\n".join(shorten(line, new if line.startswith("-") else old) for line in lines)


def shorten(line, others):
    """Of a long line, keeps the start and the place where it departs from the most similar of `others`."""
    if len(line) <= LINE_CHARACTERS:
        return line
    same = max(len(os.path.commonprefix([line[1:], other])) for other in others)  # noqa: RUF071
    start = max(40, same - 60)
    return f"{line[:40]}{' ... ' * (start > 40)}{line[start : start + LINE_CHARACTERS - 40]} ..."


class Totals:
    def __init__(self):
        self.counts, self.endings, self.updates = Counter(), Counter(), Counter()

    def add(self, recording):
        events = [event for run in recording.values() for event in run]
        kinds = Counter(event["event"] for event in events)
        updates = [update for event in events for update in event.get("Updates", ())]
        self.counts.update(
            {
                "workflows": 1,
                "of them under fault schedules": "undisturbed" in recording,
                "of them on id format 1": any("-" not in update["Id"] for update in updates),
                "executions": len(recording),
                "invocations": kinds["invocation"],
                "checkpoint requests": kinds["checkpoint"],
                "GetState requests": kinds["GetState"],
                "updates": len(updates),
            }
        )
        self.updates.update((update.get("SubType", update["Type"]), update["Action"]) for update in updates)
        for event in events:
            if event["event"] == "end":
                self.endings[f"executions ended {event['Status']}"] += 1
            elif "Raised" in event:
                self.endings[f"invocations raised {event['Raised']['ErrorType']}"] += 1
            elif "Returned" in event:
                error = event["Returned"].get("Error", {}).get("ErrorType", "")
                self.endings[f"invocations replied {event['Returned']['Status']} {error}".rstrip()] += 1

    def show(self):
        for what, count in (*self.counts.items(), *sorted(self.endings.items())):
            print(f"{count:9,} {what}")
        actions = sorted({action for _, action in self.updates})
        print(f"{'updates':18}", *(f"{action:>8}" for action in actions))
        for subtype in sorted({subtype for subtype, _ in self.updates}):
            print(f"{subtype:18}", *(f"{self.updates[subtype, action]:8,}" for action in actions))


def recordings(before, seeds, jobs):
    """Yields each seed with its two recordings."""
    size = min(SEEDS_PER_PROCESS, -(-2 * len(seeds) // jobs))
    shares = [seeds[at : at + size] for at in range(0, len(seeds), size)]
    pool = ThreadPoolExecutor(jobs)
    try:
        results = pool.map(record, itertools.cycle((before, HERE)), [share for share in shares for _ in range(2)])
        for share in shares:
            yield from zip(share, next(results), next(results), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.replay.same_requests", description=__doc__)
    parser.add_argument("before", type=Path, metavar="BEFORE", help="the folder of the other checkout")
    parser.add_argument("--count", type=int, default=2000, help="how many workflows")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--jobs", type=int, default=2, metavar="N", help="how many processes")
    options = parser.parse_args(arguments)
    if not (options.before / "durable_execution" / "__init__.py").is_file():
        parser.error(f"{options.before} has no durable_execution package")
    if options.count < 1 or options.jobs < 1:
        parser.error("--count and --jobs must be at least 1")

    seeds = range(options.first, options.first + options.count)
    totals, differing, began = Totals(), 0, time.monotonic()
    try:
        for seed, before, after in recordings(options.before.resolve(), seeds, options.jobs):
            totals.add(before)
            if (difference := first_difference(before, after)) is not None:
                differing += 1
                print(f"seed {seed}: {difference[0]}", flush=True)
                if differing <= SHOWN_IN_FULL:
                    print(difference[1], end="\n\n", flush=True)
    except RecordingFailed as failure:
        print(failure, file=sys.stderr)
        return 2
    totals.show()
    print(f"{differing:,} of {len(seeds):,} workflows differ, in {time.monotonic() - began:,.0f} s.")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
