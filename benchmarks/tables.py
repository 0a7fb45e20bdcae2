"""Prints the figures as Markdown tables."""

from benchmarks.distances import Distance
from benchmarks.summary import Results
from benchmarks.targets import Verdict

COLUMNS = ["billed_ms", "wall_ms", "cpu_ms", "rss_mb", "threads", "checkpoints", "updates", "bytes_sent", "invocations"]
# More measures, by the first word of a case's name.
NOTES = {
    "cold": ["import_ms", "process_cpu_ms"],
    "bulk": ["operations", "microdollars"],
    "items": ["operations", "microdollars"],
    "replay": ["state_calls"],
    "suspend": ["first_ms"],
    "cancel": ["last_stop_ms"],
    "fault": ["faults"],
    "warm": ["rss_growth_mb", "thread_growth", "task_growth", "fd_growth"],
}


def cell(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return " ".join((value or "").split())
    return f"{value:.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:.1f}" if value >= 20 else f"{value:.2f}"


def print_table(title: str, header: list[str], rows: list[list[float | str | None]]) -> None:
    if not rows:
        return
    table = [header, *([cell(value) for value in row] for row in rows)]
    widths = [max(len(row[i]) for row in table) for i in range(len(header) - 1)] + [len(header[-1])]
    table.insert(1, ["-" * width for width in widths])
    print(f"\n## {title}\n")
    for row in table:
        print("| " + " | ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)) + " |")


def print_medians(results: Results) -> None:
    summaries = [(case, sdk, summary) for case, by_sdk in results.items() for sdk, summary in by_sdk.items()]
    columns = [column for column in COLUMNS if any(column in summary.median for *_, summary in summaries)]
    rows: list[list[float | str | None]] = []
    for case, sdk, summary in summaries:
        median, problems = summary.median, summary.problems
        notes = [f"{key}={cell(median[key])}" for key in NOTES.get(case.split("-")[0], []) if key in median]
        notes += [f"FAILED {len(problems)}/{len(summary.runs)}: {problems[0]}"] if problems else []
        spread = "/".join(f"{share:.0%}" for share in summary.spread) if len(summary.runs) > 1 else ""
        rows.append([case, sdk, *map(median.get, columns), spread, " ".join(notes)])
    print_table(
        "Medians (spread is (max - min) / median, wall/CPU)", ["case", "sdk", *columns, "spread", "notes"], rows
    )


def print_distances(distances: list[Distance]) -> None:
    print_table(
        "Distance from the floors",
        ["case", "measure", "ours", "floor", "floor is", "difference", "ratio"],
        [[d.case, d.measure, d.ours, d.floor, d.floor_name, d.ours - d.floor, d.ours / d.floor] for d in distances],
    )


def print_verdicts(verdicts: list[Verdict]) -> None:
    rows: list[list[float | str | None]] = []
    for v in verdicts:
        limit = f"{v.target.comparison} {v.target.limit}{'x' if v.target.against else ''}"
        rows.append([v.target.case, v.target.measure, v.ours, v.baseline, v.baseline_name, v.ratio, limit, v.outcome])
    print_table("Targets", ["case", "measure", "ours", "baseline", "baseline is", "ratio", "target", "verdict"], rows)
