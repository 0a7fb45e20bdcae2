"""How far this SDK is from the floors that were measured in the same run."""

from dataclasses import dataclass

from benchmarks.floors import BOUNDS, CALL_FLOORS
from benchmarks.summary import NO_SDK, OURS, Results, median_of

CPU_PER_CALL = "cpu_ms per call"
# Our case and measure, then the floor and its measure.
PAIRS = [
    *(("cold", "process_cpu_ms", f"start-{f}", "cpu_ms") for f in ("stdlib-only", "signer+urllib3", "boto3-client")),
    ("cold-models", "process_cpu_ms", "start-stdlib+model", "cpu_ms"),
    *(("seq-200-0ms", CPU_PER_CALL, f"call-{floor}", "cpu_ms") for floor in CALL_FLOORS),
    *((case, "billed_ms", f"bound-{case}", "wall_ms") for case in BOUNDS),
]


@dataclass(frozen=True)
class Distance:
    case: str
    measure: str
    ours: float
    floor_name: str
    floor: float


def our_figure(results: Results, case: str, measure: str) -> float | None:
    if measure != CPU_PER_CALL:
        return median_of(results, case, OURS, measure)
    cpu, calls = (median_of(results, case, OURS, key) for key in ("cpu_ms", "checkpoints"))
    return cpu / calls if cpu and calls else None


def distances(results: Results) -> list[Distance]:
    return [
        Distance(case, measure, ours, name, floor)
        for case, measure, name, floor_measure in PAIRS
        if (ours := our_figure(results, case, measure)) and (floor := median_of(results, name, NO_SDK, floor_measure))
    ]
