"""A drawing as one HTML file. Its script builds the rows from JSON, so a user's text is never parsed as markup."""

import base64
import hashlib
import html
import json
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

from ...client.views import RecordedError
from ...protocol.events import Event
from ...terminal import safe_text
from ...testing.bulk_jobs import FailedItem, Sample
from ...testing.cost import Cost, money
from ...testing.readable import readable_json
from ...testing.root_cause import root_cause
from ...testing.timeline import timeline
from .axis import Axis
from .model import Drawing
from .rows import FAILURES, UNFINISHED, Attempt, Row, summary, tone_of
from .times import duration, instant, offset

_PAYLOAD_CHARACTERS = 20_000
_LINE_CHARACTERS = 300
_LOG_EVENTS = 5000
_MARKED_CUTS = 60
_LISTED_ITEMS = 100
_AXIS_COLUMNS = (40, 60, 90, 130)
"""The script takes the ticks for the widest of these that fits."""

Json = dict[str, Any]


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def page(drawing: Drawing, events: Sequence[Event], cost: Cost) -> str:
    style, script = asset("page.css"), asset("page.js") + 'showDrawing(JSON.parse(byId("data").textContent));\n'
    return Template(asset("page.html")).substitute(
        chart=asset("chart.html"),
        title=html.escape(_line(drawing.execution.name or "execution")),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # With no "<", nothing in it can close its element.
        data=json.dumps(page_data(drawing, events, cost), separators=(",", ":")).replace("<", "\\u003c"),
    )


def page_data(drawing: Drawing, events: Sequence[Event], cost: Cost) -> Json:
    """What the script's `showDrawing` takes."""
    axis, execution = Axis(drawing), drawing.execution
    invocations = drawing.invocations.attempts
    failed = sum(attempt.outcome == "failed" for attempt in invocations)
    figures = {
        "Started": instant(execution.start),
        "Duration" if execution.timed else "Until last event": duration(execution.end - execution.start),
        "In invocations": duration(sum(attempt.end - attempt.start for attempt in invocations)),
        "Invocations": f"{len(invocations):,}" + (f" ({failed:,} failed)" if failed else ""),
        "Operations": f"{drawing.recorded:,}",
    }
    if drawing.executions > 1:
        figures["Executions"] = f"{drawing.executions:,}"
    if failed_items := sum(len(_failed_items(row)) for row in drawing.operations):
        figures["Failed items"] = f"{failed_items:,}"  # their rows may be in a context that starts folded
    figures["Estimated cost"] = money(cost.dollars)
    seen: Counter[str] = Counter()
    rows = [_row(row, axis, execution.start) for row in drawing.rows]
    for row, drawn in zip(drawing.rows, rows, strict=True):
        # A row keeps its key as history grows. A successor uses its predecessor's ids again.
        seen[identity := row.facts.get("Id", row.kind)] += 1
        drawn["key"] = f"{seen[identity]} {identity}"
    log = timeline(events[:_LOG_EVENTS])
    if (left_out := len(events) - _LOG_EVENTS) > 0:
        log.append(f"… and {left_out:,} more events, which `show --json` prints")
    return {
        "figures": figures,
        "cost": str(cost),
        "published": _cut(drawing.published),
        "legend": drawing.legend,
        "cutCount": len(axis.cuts),
        "cuts": axis.cuts if len(axis.cuts) <= _MARKED_CUTS else [],
        "ticks": [(columns, axis.ticks(columns)) for columns in _AXIS_COLUMNS],
        "rows": rows,
        "log": "\n".join(log),
        "logTitle": "Event log" + (f" (the first {_LOG_EVENTS:,} of {len(events):,} events)" if left_out > 0 else ""),
    }


def _failed_items(row: Row) -> list[FailedItem]:
    return row.job.failures if row.job else row.failed_items


def _row(row: Row, axis: Axis, origin: float) -> Json:
    errors = [attempt for attempt in row.attempts if attempt.error]
    remark = "  ·  ".join(filter(None, (row.content, row.reply and f"reply: {row.reply}", row.note)))
    if row.error:
        remark = summary(row.error)
    elif errors and errors[-1].error:
        remark = f"{errors[-1].title}: {summary(errors[-1].error)}"
    sample = Sample(_LISTED_ITEMS)
    items = list(filter(sample.takes, _failed_items(row)))
    first = f"{row.member} {items[0].item}: {items[0].why}" if items else None
    remark = "  ·  ".join(filter(None, (row.job.progress if row.job else None, remark, first)))
    times = {"Started": f"{instant(row.start)} (+{offset(row.start - origin)})"} if row.facts else {}
    if row.timed:
        times["Ended"] = f"{instant(row.end)} (+{offset(row.end - origin)})"
    # Spans that would cover the same pixels are drawn once.
    spans = dict.fromkeys((round(axis.place(s.start), 4), round(axis.place(s.end), 4), s.look) for s in row.spans)
    listed = not row.depth or len(row.attempts) > 1 or not row.timed
    return _present(
        name=_line(row.name) if row.name and row.depth else None,
        wholeName=_cut(safe_text(row.name)) if row.name and len(row.name) > _LINE_CHARACTERS else None,
        kind=_line(row.kind),
        depth=row.depth,
        state=row.state,
        tone=tone_of(row.state),
        took=row.took,
        failuresInside=row.failures_inside if row.children else None,
        notable=row.state in (*UNFINISHED, "received", "ended", "on hold", "unread") and row.kind != "hold",
        remark=_line(remark),
        erred=row.state in (*FAILURES, "refused")
        or bool(items or (row.job and not row.job.is_known))
        or any(attempt.outcome.startswith("failed") for attempt in row.attempts),
        note=None if row.note == row.result else _cut(row.note),
        spans=list(spans),
        facts=times | {label: _line(value) for label, value in row.facts.items()},
        input=_cut(row.input),
        result=_cut(row.result),
        body=_cut(row.body),
        reply=_cut(row.reply),
        error=None if listed and errors else _error(row.error),
        attempts=[_attempt(attempt, origin) for attempt in row.attempts] if listed else None,
        progress=row.job and row.job.progress,
        items=[_item(item, row.member, origin) for item in items],
        otherItems=sample.others,
    )


def _item(failure: FailedItem, noun: str, origin: float) -> Json:
    return {
        "title": f"{noun} {failure.item}",
        "outcome": "failed",
        "when": f"stored at +{offset(failure.at - origin)}",
        "error": _error(failure.error) or {"summary": _cut(failure.why)},
    }


def _attempt(attempt: Attempt, origin: float) -> Json:
    return _present(
        title=attempt.title,
        outcome=attempt.outcome,
        when=f"started {instant(attempt.start)} (+{offset(attempt.start - origin)}), "
        f"took {duration(attempt.end - attempt.start)}",
        request=attempt.request_id and _line(f"request {attempt.request_id}"),
        error=_error(attempt.error),
        result=None if attempt.outcome == "succeeded" else _cut(attempt.result),
    )


def _error(error: RecordedError | None) -> Json | None:
    if error is None:
        return None
    root = root_cause(error)
    trace = "\n".join(str(frame).rstrip("\n") for frame in error.stack_trace)
    origin = (root.summary and f"root cause: {root.summary}", root.place and f"at {root.place}") if root else ()
    return _present(
        summary=_cut(summary(error)),
        origin=_cut("\n".join(filter(None, origin))),
        data=_cut(error.data and readable_json(error.data)),
        trace=_cut(trace),
    )


def _present(**members: Any) -> Json:
    return {key: value for key, value in members.items() if value}


def _line(text: str) -> str:
    return safe_text(text if len(text) <= _LINE_CHARACTERS else text[:_LINE_CHARACTERS] + "…")


def _cut(text: str | None) -> str | None:
    if text is None or len(text) <= _PAYLOAD_CHARACTERS:
        return text
    return (
        f"{text[:_PAYLOAD_CHARACTERS]}\n… and {len(text) - _PAYLOAD_CHARACTERS:,} more characters, which --json prints"
    )


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
