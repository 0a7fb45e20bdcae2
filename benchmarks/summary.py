"""Reduces the runs of one case on one SDK to medians."""

import statistics
from dataclasses import dataclass

from benchmarks.runner import Run

OURS = "ours"
PEERS = ("official", "fork")
NO_SDK = "none"  # the floors' label


@dataclass(frozen=True)
class Summary:
    median: dict[str, float]  # over the correct runs
    spread: list[float]  # (max - min) / median, of wall time and of CPU time
    problems: list[str]
    runs: list[Run]


Results = dict[str, dict[str, Summary]]  # by case, then by SDK


def summarize(runs: list[Run]) -> Summary:
    good = [run for run in runs if not run["problem"]]
    keys = sorted({key for run in good for key, value in run.items() if isinstance(value, int | float)})
    median = {key: statistics.median(run.get(key, 0) for run in good) for key in keys}
    spread = [
        (max(run[key] for run in good) - min(run[key] for run in good)) / (median[key] or 1)
        for key in ("billed_ms", "wall_ms", "cpu_ms")
        if key in keys
    ]
    return Summary(median, spread, [run["problem"] for run in runs if run["problem"]], runs)


def median_of(results: Results, case: str, sdk: str, measure: str) -> float | None:
    summary = results.get(case, {}).get(sdk)
    return summary.median.get(measure) if summary else None
