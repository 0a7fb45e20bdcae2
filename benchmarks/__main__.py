"""Runs each case for each SDK, interleaved, in a fresh process per run, and prints medians. Linux only.

Exits with 1 if a run goes wrong or a target is missed. Figures compare only within one run.
"""

import argparse
import json
import os
import sys
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.cases import CASES, MANY_ITEMS, SPEED, STRESS, TENFOLD, WARM
from benchmarks.distances import distances
from benchmarks.floors import FLOORS
from benchmarks.runner import Run, Sdk, start_runner
from benchmarks.summary import NO_SDK, OURS, PEERS, Results, summarize
from benchmarks.tables import print_distances, print_medians, print_verdicts
from benchmarks.targets import verdicts

SDKS = [OURS, *PEERS]


@dataclass(frozen=True)
class Suite:
    cases: list[str]
    sdks: list[str]
    runs: int


# The peers need many minutes for the large cases, so they run those only on request.
SUITES = {
    "speed": Suite([*SPEED], SDKS, 5),
    "floors": Suite([*FLOORS], [NO_SDK], 5),
    "scale": Suite([*TENFOLD.values(), *TENFOLD, *WARM, *MANY_ITEMS], [OURS], 3),
    "stress": Suite([*STRESS], [OURS], 1),
}
Plan = dict[str, dict[str, int]]  # the number of runs, by case and then by SDK


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    add = parser.add_argument
    add("--environments", type=Path, required=True, metavar="DIR", help="holds one per SDK; make passes it")
    add("--suite", nargs="+", action="extend", choices=[*SUITES, "all"], help="default: speed floors")
    add("--only", metavar="CASES", help="comma-separated prefixes or globs; with no --suite, from every suite")
    add("--sdk", nargs="+", action="extend", choices=SDKS, help="default: all for speed, ours for scale and stress")
    add("--runs", type=int, help="default: 5, or 3 for scale and 1 for stress")
    add("--timeout", type=int, default=300, help="seconds for one process (default: 300)")
    add("--json", type=Path, metavar="FILE", help="also write the verdicts, the medians and every run here")
    return parser


def make_plan(args: argparse.Namespace) -> Plan:
    chosen = args.suite or (["all"] if args.only else ["speed", "floors"])
    suites = list(SUITES.values()) if "all" in chosen else [SUITES[name] for name in chosen]
    names = list(dict.fromkeys(case for suite in suites for case in suite.cases))
    patterns = [f"{pattern}*" for pattern in (args.only or "").split(",")]
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in names):
            parser().error(f"--only {pattern} matches none of: {', '.join(names)}")
    plan: Plan = {}
    for suite in suites:
        for case in suite.cases:
            if any(fnmatch(case, pattern) for pattern in patterns):
                counts = plan.setdefault(case, {})
                for sdk in suite.sdks if case in FLOORS else args.sdk or suite.sdks:
                    counts[sdk] = max(counts.get(sdk, 0), args.runs or suite.runs)
    return plan


def measure(plan: Plan, sdks: dict[str, Sdk], timeout: float) -> tuple[Results, list[float]]:
    """Returns the results, and the load average after each run."""
    runs: dict[str, dict[str, list[Run]]] = {case: {sdk: [] for sdk in counts} for case, counts in plan.items()}
    load = []
    with start_runner(timeout) as runner:
        for name in sdks.keys() - {NO_SDK}:  # unmeasured: fills the page and bytecode caches
            runner.case(sdks[name], CASES["cold"])
            if "cold-models" in plan:
                runner.case(sdks[name], CASES["cold-models"])
        for turn in range(max(max(counts.values()) for counts in plan.values())):
            for case, counts in plan.items():
                due = [name for name, count in counts.items() if turn < count]
                for name in reversed(due) if turn % 2 else due:
                    sdk = sdks[name]
                    run = runner.floor(sdk.python, FLOORS[case]) if case in FLOORS else runner.case(sdk, CASES[case])
                    runs[case][name].append(run)
                    load.append(os.getloadavg()[0])
                    print(f"run {turn + 1} {case} {name}: {run['problem'] or 'ok'}", file=sys.stderr)
    return {case: {sdk: summarize(each) for sdk, each in by_sdk.items()} for case, by_sdk in runs.items()}, load


def report(results: Results, load: list[float], path: Path | None) -> int:
    judged, apart = verdicts(results), distances(results)
    summaries = [summary for by_sdk in results.values() for summary in by_sdk.values()]
    wrong, total = sum(len(s.problems) for s in summaries), sum(len(s.runs) for s in summaries)
    outcomes = [verdict.outcome for verdict in judged]
    print_medians(results)
    print_distances(apart)
    print_verdicts(judged)
    print(f"\nTargets: {outcomes.count('met')} met, {outcomes.count('MISSED')} missed.", end=" ")
    print(f"Right results: {total - wrong} of {total} runs.", end=" ")
    print(f"Load average {min(load):.1f} to {max(load):.1f} on {os.cpu_count()} cores.")
    if path:
        everything = {"verdicts": judged, "distances": apart, "load": load, "results": results}
        path.write_text(json.dumps(everything, indent=1, default=asdict))
    return int(wrong > 0 or "MISSED" in outcomes)


def main(argv: list[str] | None = None) -> int:
    args = parser().parse_args(argv)
    if args.runs is not None and args.runs < 1:
        parser().error("--runs must be at least 1")
    if args.json and (args.json.is_dir() or not args.json.parent.is_dir()):
        parser().error(f"--json needs a file in a folder that exists, not {args.json}")
    plan = make_plan(args)
    sdks = {  # the floors run in our environment
        name: Sdk(name, args.environments / (OURS if name == NO_SDK else name) / "bin/python")
        for counts in plan.values()
        for name in counts
    }
    for sdk in sdks.values():
        if not sdk.python.is_file():
            parser().error(f"{sdk.python} is missing: run `make bench`, which installs it")
    return report(*measure(plan, sdks, args.timeout), args.json)


if __name__ == "__main__":
    sys.exit(main())
