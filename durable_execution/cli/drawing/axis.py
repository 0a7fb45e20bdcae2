"""The time axis: to scale, but for long gaps in which the function did not run."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from .model import Drawing
from .times import offset, roughly

_SHORTEST_CUT_SECONDS = 1
_CUT_SHARE = 0.12
_ALL_CUTS_SHARE = 0.8
"""The widths of one cut and of all together, as parts of the width that is drawn to scale."""
_LEAST_SCALE_SECONDS = 0.1
"""Keeps a lone millisecond from filling the axis."""
_STEPS = (
    *(digit * 10.0**power for power in range(-3, 1) for digit in (1, 2, 5)),
    *(count * unit for unit in (1, 60) for count in (10, 15, 30, 60, 120, 300)),
    *(86_400 * days for days in (1, 7, 30, 365)),
)


class Cut(NamedTuple):
    left: float
    right: float
    label: str
    seconds: float


class Tick(NamedTuple):
    at: float
    label: str


class Axis:
    """Places each time of a drawing between 0 and 1. No event lies inside a cut."""

    def __init__(self, drawing: Drawing) -> None:
        self._origin = drawing.execution.start
        moments = {time for row in drawing.rows for span in row.spans for time in (span.start, span.end)}
        self._times = sorted(moments | {self._origin, drawing.execution.end})
        index = {time: place for place, time in enumerate(self._times)}
        changes = [0] * len(self._times)
        for span in drawing.invocations.spans:
            changes[index[span.start]] += 1
            changes[index[span.end]] -= 1
        gaps = [(b - a, bool(busy)) for (a, b), busy in zip(pairwise(self._times), accumulate(changes), strict=False)]
        longest_kept = max(_SHORTEST_CUT_SECONDS, sum(length for length, busy in gaps if busy) / 2)
        cut = {place for place, (length, busy) in enumerate(gaps) if not busy and length > longest_kept}

        to_scale = sum(length for place, (length, _) in enumerate(gaps) if place not in cut)
        cut_width = max(to_scale, _LEAST_SCALE_SECONDS) * min(_CUT_SHARE, _ALL_CUTS_SHARE / max(1, len(cut)))
        edges = [0.0, *accumulate(cut_width if place in cut else length for place, (length, _) in enumerate(gaps))]
        self._whole = edges[-1] or 1.0
        self._places = [edge / self._whole for edge in edges]
        self._cut_places = sorted(cut)
        self.cuts = [
            Cut(self._places[at], self._places[at + 1], roughly(gaps[at][0]), gaps[at][0]) for at in self._cut_places
        ]

    def place(self, time: float) -> float:
        after = min(bisect_left(self._times, time), len(self._times) - 1)
        # Only ticks fall between two moments, and never in a cut.
        return self._places[after] - (self._times[after] - time) / self._whole

    def ticks(self, columns: int) -> list[Tick]:
        """Times since the start, whose labels neither touch nor overhang on an axis this many characters wide."""
        return uncrowded((Tick(self.place(at), offset(at - self._origin)) for at in self._marks(columns)), columns, 2)

    def _marks(self, columns: int) -> Iterator[float]:
        """Where each stretch that is to scale starts, the widest first, and then round times inside them."""
        bounds = zip([0, *(at + 1 for at in self._cut_places)], [*self._cut_places, len(self._times) - 1], strict=True)
        stretches = sorted(((self._times[a], self._times[b]) for a, b in bounds), key=lambda ends: ends[0] - ends[1])
        yield self._origin
        yield from (start for start, _ in stretches)
        least = self._whole * 9 / columns
        step = next((step for step in _STEPS if step >= least), least)
        for start, end in stretches:
            for count in range(math.ceil((start - self._origin) / step), math.floor((end - self._origin) / step) + 1):
                yield min(end, max(start, self._origin + count * step))


def uncrowded(wanted: Iterable[Tick], columns: int, gap: int) -> list[Tick]:
    """Those that fit, from left to right. Of two that would be closer than `gap`, the one given first stays."""
    kept, taken = [], set[int]()
    for tick in wanted:
        column = int(tick.at * columns)
        if column + len(tick.label) <= columns and taken.isdisjoint(
            needed := range(column, column + len(tick.label) + gap)
        ):
            kept.append(tick)
            taken.update(needed)
    return sorted(kept)
