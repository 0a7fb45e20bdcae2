"""A drawing as lines for a terminal."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby

from ...client.views import RecordedError
from ...terminal import safe_text
from ...testing.bulk_jobs import FailedItem, Job, Sample
from ...testing.cost import Cost
from ...testing.root_cause import root_cause
from .axis import Axis, Tick, uncrowded
from .model import Drawing
from .rows import FAILURES, UNFINISHED, Look, Row, summary
from .times import duration, instant

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _BLUE, _MAGENTA, _CYAN = "1", "2", "31", "32", "33", "34", "35", "36"
_PENS: dict[Look, tuple[str, str]] = {
    "delay": ("·", _DIM),
    "context": ("━", _DIM),
    "waited": ("─", _BLUE),
    "open": ("»", _CYAN),
    "cancelled": ("░", _YELLOW),
    "invocation": ("▄", _MAGENTA),
    "ran": ("█", _GREEN),
    "record": ("◆", _MAGENTA),
    "message": ("●", _CYAN),
    "failed": ("x", _RED),
}
"""Where two share a column, the later in this table is drawn."""
_RANKS = {look: rank for rank, look in enumerate(_PENS)}
_CUT = "┊"
_GLYPHS, _PLAIN_GLYPHS = "·━─»░▄█◆●┊│├└…", ".=->/o#*@:||`~"
_TO_PLAIN = str.maketrans(_GLYPHS, _PLAIN_GLYPHS)
_LEAST_WIDTH = 30
_LEAST_CHART = 12
_STATE_WIDTH = 9
_ERRORS_PER_ROW = 3
_LISTED_ITEMS = 5

Piece = tuple[str, str]
"""Text, and its style."""


def draw(drawing: Drawing, cost: Cost, *, width: int, colour: bool, encoding: str) -> Iterator[str]:
    terminal = _Terminal(drawing, max(width, _LEAST_WIDTH), colour, encoding)
    yield from terminal.lines()
    yield ""
    yield from terminal.paragraphs(str(cost))


class _Terminal:
    def __init__(self, drawing: Drawing, width: int, colour: bool, encoding: str) -> None:
        self._drawing, self._width, self._colour, self._encoding = drawing, width, colour, encoding
        self._plain = _GLYPHS.encode(encoding, "ignore").decode(encoding) != _GLYPHS
        self._axis = Axis(drawing)
        rows = drawing.rows
        self._state_width = max(_STATE_WIDTH, *(len(row.state) for row in rows))
        self._took_width = max(len(row.took) for row in rows)
        room = width - self._state_width - self._took_width - 3
        wanted = max(2 * row.depth + _columns(" ".join(self._label(row))) for row in rows)
        self._name_width = min(wanted, max(room // 2, 20), room)
        self._chart_width = room - self._name_width - 2
        if self._chart_width < _LEAST_CHART:
            self._name_width, self._chart_width = min(wanted, room), 0
        # Cuts too close to tell apart would only hide the bars.
        self._cuts = self._axis.cuts if len(self._axis.cuts) * 4 <= self._chart_width else []
        self._background: list[Piece] = [(" ", "")] * self._chart_width
        for cut in self._cuts:
            self._background[self._column((cut.left + cut.right) / 2)] = (_CUT, _DIM)

    def lines(self) -> Iterator[str]:
        execution = self._drawing.execution
        yield self._line([(self._fit(self._text(execution.name or "execution"), self._width), _BOLD)])
        count, executions = self._drawing.recorded, self._drawing.executions
        state = f"{execution.state} after {execution.took}" if execution.timed else execution.state
        yield from self._wrapped(
            [
                (state, _state_style(execution.state)),
                (f"started {instant(execution.start)}", ""),
                *([(f"{executions:,} executions", "")] if executions > 1 else []),
                (f"{count:,} operation{'' if count == 1 else 's'}", ""),
            ]
        )
        values = {"input": execution.input, "state": self._drawing.published, "result": execution.result}
        for label, payload in values.items():
            if payload is not None:
                yield self._line([(f"{label:<7}", _DIM), (self._fit(self._text(payload), self._width - 7), "")])
        yield ""
        if self._chart_width:
            yield from self._scale()
        for row, lead, rest in self._tree():
            yield self._row(row, lead)
            room = self._width - len(rest) - 2
            for text, style in _remarks(row, room):
                yield self._line([(self._own(f"{rest}  "), _DIM), (self._fit(self._text(text), room), style)])
        if self._chart_width:
            yield ""
            yield from self._wrapped(self._legend())

    def paragraphs(self, text: str) -> Iterator[str]:
        for paragraph in text.split("\n"):
            for line in textwrap.wrap(self._text(paragraph), self._width, subsequent_indent="    "):
                yield self._fit(line, self._width)

    def _scale(self) -> Iterator[str]:
        columns, cuts = self._chart_width, []
        for cut in sorted(self._cuts, key=lambda cut: -cut.seconds):
            centred = self._column((cut.left + cut.right) / 2) - (len(cut.label) - 1) // 2
            cuts.append(Tick((max(0, min(centred, columns - len(cut.label))) + 0.5) / columns, cut.label))
        for title, ticks in (("compressed", uncrowded(cuts, columns, 1)), ("time", self._axis.ticks(columns))):
            line = ""
            for tick in ticks:
                line = line.ljust(self._column(tick.at)) + tick.label
            if line:
                yield self._line([(f"{title}  ".rjust(self._width - self._chart_width) + line, _DIM)])

    def _tree(self) -> Iterator[tuple[Row, str, str]]:
        """Each row, with the branches to draw before it and before the lines under it."""
        yield self._drawing.invocations, "", ""
        stack = [(self._drawing.execution, "", "")]
        deepest = max(2, self._name_width - 10)
        while stack:
            row, lead, rest = stack.pop()
            yield row, lead, rest + ("│" if row.children else "")
            if len(rest) + 2 > deepest:
                rest = "…" + rest[3:] if len(rest) > 2 else ""
            for place, child in enumerate(reversed(row.children)):
                stack.append((child, rest + ("├ " if place else "└ "), rest + ("│ " if place else "  ")))

    def _label(self, row: Row) -> tuple[str, str]:
        return (self._text(row.name), self._text(row.kind)) if row.name and row.depth else (self._text(row.kind), "")

    def _row(self, row: Row, lead: str) -> str:
        name, kind = self._label(row)
        room = self._name_width - len(lead)
        name = self._fit(name, room)
        room -= _columns(name)
        kind = f" {kind}" if _columns(kind) < room else ""
        return self._line(
            [
                (self._own(lead), _DIM),
                (name, ""),
                (kind, _DIM),
                (" " * (room - _columns(kind) + 2), ""),
                (row.state.ljust(self._state_width), _state_style(row.state)),
                (f" {row.took:>{self._took_width}}  ", ""),
                *self._bars(row),
            ]
        )

    def _bars(self, row: Row) -> Iterator[Piece]:
        if not self._chart_width:
            return
        cells = self._background.copy()
        # A pause is drawn over an execution's own bar.
        for span in (
            row.spans
            if row.spans and row.spans[0].look == "context"
            else sorted(row.spans, key=lambda s: _RANKS[s.look])
        ):
            first, last = self._column(self._axis.place(span.start)), self._column(self._axis.place(span.end))
            cells[first : last + 1] = [_PENS[span.look]] * (last + 1 - first)
        for (glyph, style), run in groupby(cells):
            yield self._own(glyph) * len(list(run)), style

    def _legend(self) -> Iterator[Piece]:
        for look, words in self._drawing.legend.items():
            yield self._own(f"{_PENS[look][0]} {words}"), _PENS[look][1]
        if self._cuts:
            yield self._own(f"{_CUT} compressed"), _DIM
        elif self._axis.cuts:
            yield f"{len(self._axis.cuts):,} waits compressed", _DIM

    def _column(self, place: float) -> int:
        return min(int(place * self._chart_width), self._chart_width - 1)

    def _wrapped(self, pieces: Iterable[Piece]) -> Iterator[str]:
        line: list[Piece] = []
        for text, style in pieces:
            if line and sum(len(earlier) for earlier, _ in line) + len(text) > self._width:
                yield self._line(line)
                line = []
            line += [(self._fit(text, self._width), style), ("   ", "")]
        yield self._line(line)

    def _line(self, pieces: Iterable[Piece]) -> str:
        return "".join(
            f"\x1b[{style}m{text}\x1b[0m" if self._colour and style and text else text for text, style in pieces
        ).rstrip()

    def _own(self, glyphs: str) -> str:
        return glyphs.translate(_TO_PLAIN) if self._plain else glyphs

    def _text(self, text: str) -> str:
        """A user's text as it will be printed, so that it can be measured."""
        # Terminals disagree on the width of a symbol that U+FE0F turns into an emoji.
        text = unicodedata.normalize("NFC", text[: 4 * self._width]).replace("\ufe0f", "")
        return safe_text(text).encode(self._encoding, "backslashreplace").decode(self._encoding)

    def _fit(self, text: str, room: int) -> str:
        if _columns(text) <= room:
            return text
        kept = ""
        for character in text:
            if (room := room - _columns(character)) < 1:
                break
            kept += character
        return kept + self._own("…")


def _remarks(row: Row, room: int) -> Iterator[Piece]:
    if row.job is not None:
        yield from _progress(row.job, room)
        yield from _items(row.job.failures, "item", room)
    elif not any(child.kind == row.member for child in row.children):  # else each has a row
        yield from _items(row.failed_items, row.member, room)
    failed = [(attempt, attempt.error) for attempt in row.attempts if attempt.error]
    if len(failed) > _ERRORS_PER_ROW:
        yield f"{len(failed) - _ERRORS_PER_ROW:,} earlier errors, then:", _DIM
    for attempt, error in failed[-_ERRORS_PER_ROW:]:
        yield f"{attempt.title}: {summary(error)}", _RED
        yield from _origin(error, room)
        if row.kind == "invocations" and not row.depth:  # what finds it in the function's log
            yield f"started {instant(attempt.start)}, took {duration(attempt.end - attempt.start)}", _DIM
            if attempt.request_id:
                yield f"request {attempt.request_id}", _DIM
    if row.error and not failed:
        yield summary(row.error), _state_style(row.state)
        yield from _origin(row.error, room)
    if row.depth and len(row.attempts) > len(failed) + 1:
        yield f"{len(row.attempts):,} attempts", _DIM
    if row.state == "waiting" and "Due" in row.facts:
        yield f"due {row.facts['Due']}", _DIM
    if row.content:
        yield row.content, ""
    if row.reply is not None:
        yield f"reply: {row.reply}", ""
    if row.note:
        yield row.note, _RED if row.state == "had failures" else _DIM


def _progress(job: Job, room: int) -> Iterator[Piece]:
    """Counts are wrapped, as a cut could hide a failure."""
    style = _RED if job.failures else "" if job.is_known else _YELLOW
    yield from ((line, style) for line in textwrap.wrap(job.progress, max(room, 1)))


def _items(failures: list[FailedItem], noun: str, room: int) -> Iterator[Piece]:
    sample, origins = Sample(_LISTED_ITEMS), set()
    for failure in filter(sample.takes, failures):
        yield f"{noun} {failure.item}: {failure.why}", _RED
        if failure.error is not None and (origin := (failure.kind, root_cause(failure.error))) not in origins:
            origins.add(origin)
            yield from _origin(failure.error, room)
    yield from ((line, _RED) for line in textwrap.wrap(sample.others, max(room, 1)))


def _origin(error: RecordedError, room: int) -> Iterator[Piece]:
    if (root := root_cause(error)) is None:
        return
    if root.summary:
        yield f"root cause: {root.summary}", _DIM
    if (place := root.place) is not None:
        # A line is cut at its end, which is the part of a path that matters.
        yield f"at {place.short if len(f'at {place}') > room else place}", _DIM


def _state_style(state: str) -> str:
    return _RED if state in FAILURES else _YELLOW if state in UNFINISHED else _GREEN if state == "succeeded" else ""


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (character for character in text if unicodedata.category(character) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)
