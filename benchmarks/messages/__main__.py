"""Measures what a message costs under `serve`. Exits with 1 if a target is missed."""

import argparse
import sys

from benchmarks.messages.chain import Chain, Cost
from benchmarks.messages.rig import start_rig
from benchmarks.tables import print_table

WINDOW = 1000
"""About one execution. Within one, a replay grows with each message, so single messages cannot be compared."""
_SHORT = 200
"""Messages in each of the short cases, which then have no hand-over."""
_HISTORY = "GetDurableExecutionHistory"
_HEADER = ["operations", "invocations", "history reads", "other Lambda calls", "table reads", "table writes"]


def short_cases(count: int, *, directory: bool) -> dict[str, Cost]:
    suffix = ", directory" * directory
    with start_rig(directory=directory) as rig:
        return {
            f"send{suffix}": Chain(rig).send(count),
            f"ask{suffix}": Chain(rig).send(count, ask=True),
            f"burst{suffix}": Chain(rig).send(count, burst=True),
        }


def long_chain(windows: int) -> tuple[dict[str, Cost], dict[str, Cost]]:
    """Each window of sends with a directory, and then one send from each kind of new client."""
    costs = {}
    with start_rig(directory=True) as rig:
        chain = Chain(rig)
        for first in range(0, windows * WINDOW, WINDOW):
            costs[f"{first + 1} to {first + WINDOW}"] = chain.send(WINDOW)
            print(f"{first + WINDOW} of {windows * WINDOW} messages sent", file=sys.stderr)
        return costs, {
            "directory": chain.send(1, client=chain.new_client()),
            "no directory": chain.send(1, client=chain.new_client(directory=False)),
        }


def counts(cost: Cost) -> list[float]:
    """For each message, in the order of `_HEADER`."""
    history, reads, writes = (cost.calls[name] for name in (_HISTORY, "GetItem", "PutItem"))
    others = cost.calls.total() - history - reads - writes
    return [
        each / cost.messages for each in (cost.operations, len(cost.invocation_seconds), history, others, reads, writes)
    ]


def targets(short: dict[str, Cost], windows: list[Cost]) -> list[tuple[str, float, float]]:
    """Each one's name, figure and upper limit."""
    first, last = windows[0], windows[-1]
    sends = [*windows, short["send, directory"], short["burst, directory"]]
    return [
        *((f"operations: {name}", counts(cost)[0], 1 + name.startswith("ask")) for name, cost in short.items()),
        ("history reads by all sends with a directory", sum(cost.calls[_HISTORY] for cost in sends), 0),
        ("last window / first: CPU", last.cpu_seconds / first.cpu_seconds, 1.5),
        ("last window / first: operations", last.operations / first.operations, 1.5),
        ("last window / first: calls", last.calls.total() / first.calls.total(), 1.5),
    ]


def print_costs(title: str, costs: dict[str, Cost]) -> None:
    rows: list[list[float | str | None]] = []
    for name, cost in costs.items():
        ordered = sorted(cost.invocation_seconds)
        seconds = sum(ordered) / cost.messages, cost.sender_seconds / cost.messages
        spread = " to ".join(f"{1000 * ordered[len(ordered) * share // 100]:.1f}" for share in (5, 95))
        figures = (f"{each:.3f}".rstrip("0").rstrip(".") for each in counts(cost))
        rows.append([name, *figures, *(1000 * each for each in seconds), spread, cost.hand_overs])
    header = ["case", *_HEADER, "function ms", "sender ms", "an invocation's ms, 5% to 95%", "hand-overs in all"]
    print_table(f"{title} (for each message; times are CPU)", header, rows)


def report(short: dict[str, Cost], windows: dict[str, Cost], newcomers: dict[str, Cost]) -> int:
    print_costs("Short cases", short)
    print_costs("One chain, with a directory", windows)
    print_costs("Then a new client", newcomers)
    judged = targets(short, list(windows.values()))
    print_table(
        "Targets",
        ["target", "figure", "at most", "outcome"],
        [[name, figure, limit, "met" if figure <= limit else "MISSED"] for name, figure, limit in judged],
    )
    return int(any(figure > limit for _, figure, limit in judged))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.messages", description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000, help="the long chain's length (default: 10000)")
    length = parser.parse_args(argv).messages
    if length < 2 * WINDOW or length % WINDOW:
        parser.error(f"--messages must be a multiple of {WINDOW}, and at least {2 * WINDOW}")
    short = short_cases(_SHORT, directory=False) | short_cases(_SHORT, directory=True)
    return report(short, *long_chain(length // WINDOW))


if __name__ == "__main__":
    sys.exit(main())
