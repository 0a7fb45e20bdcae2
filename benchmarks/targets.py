"""The targets that this SDK is held to, and the verdict on each."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.cases import TENFOLD, WARM
from benchmarks.summary import OURS, PEERS, Results, median_of

BETTER_PEER = "the better peer"


@dataclass(frozen=True)
class Target:
    case: str
    measure: str
    comparison: Literal["at most", "under"]
    limit: float
    against: str | None = None  # makes the limit a ratio: to BETTER_PEER, or to another case of ours


@dataclass(frozen=True)
class Verdict:
    target: Target
    ours: float | None
    baseline: float | None
    baseline_name: str
    ratio: float | None
    outcome: Literal["met", "MISSED", "no baseline"]


TARGETS = [
    Target("bulk-2000-c100", "microdollars", "at most", 0.01, BETTER_PEER),
    Target("bulk-2000-c100", "billed_ms", "at most", 0.5, BETTER_PEER),
    Target("bulk-2000-c100", "billed_ms", "at most", 1150),  # its sleeps alone take 1,000
    Target("items-1000000", "rss_mb", "under", 400),
    Target("items-1000000", "billed_ms", "at most", 13, "items-100000"),
    Target("cold", "process_cpu_ms", "at most", 0.65, BETTER_PEER),
    Target("cold", "billed_ms", "at most", 1, BETTER_PEER),
    Target("cold", "rss_mb", "under", 40),
    Target("seq-200-0ms", "cpu_ms", "at most", 0.5, BETTER_PEER),
    Target("seq-200-0ms", "checkpoints", "at most", 200),
    Target("fanout-1000-c100", "billed_ms", "at most", 0.5, BETTER_PEER),
    Target("fanout-1000-c100", "cpu_ms", "at most", 0.5, BETTER_PEER),
    Target("replay-3000", "billed_ms", "at most", 0.5, BETTER_PEER),
    Target("suspend-step-wait", "billed_ms", "at most", 0.75, BETTER_PEER),
    Target("cancel", "billed_ms", "at most", 0.95, BETTER_PEER),
    Target("local-200", "billed_ms", "at most", 0.6, BETTER_PEER),
    *(Target(big, "cpu_ms", "at most", 12, small) for big, small in TENFOLD.items()),
    *(Target(big, "rss_mb", "under", 200) for big in TENFOLD),
    *(Target(case, "rss_growth_mb", "under", 2) for case in WARM),
    *(Target(case, f"{kind}_growth", "at most", 0) for case in WARM for kind in ("thread", "task", "fd")),
]


def baseline_for(target: Target, results: Results) -> tuple[float | None, str]:
    if target.against is None:
        return None, ""
    if target.against != BETTER_PEER:
        return median_of(results, target.against, OURS, target.measure), target.against
    peers = [(value, peer) for peer in PEERS if (value := median_of(results, target.case, peer, target.measure))]
    return min(peers) if peers else (None, "")


def judge(target: Target, results: Results) -> Verdict:
    ours = median_of(results, target.case, OURS, target.measure)
    baseline, name = baseline_for(target, results)
    ratio = ours / baseline if ours is not None and baseline else None
    value = ratio if target.against else ours
    if ours is None or results[target.case][OURS].problems:  # speed counts only if every run was right
        return Verdict(target, ours, baseline, name, ratio, "MISSED")
    if value is None:
        return Verdict(target, ours, baseline, name, ratio, "no baseline")
    met = value < target.limit if target.comparison == "under" else value <= target.limit
    return Verdict(target, ours, baseline, name, ratio, "met" if met else "MISSED")


def verdicts(results: Results) -> list[Verdict]:
    return [judge(target, results) for target in TARGETS if OURS in results.get(target.case, {})]
