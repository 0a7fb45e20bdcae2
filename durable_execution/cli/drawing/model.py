"""What a history shows: a row for each execution, one for their invocations and one for each operation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...client.history import split_chain
from ...client.state import Wire, operations_in
from ...protocol.events import ENDINGS, Entry, Event
from ...protocol.kinds import HAND_OVER, HOLD, MAP_ITERATION, ORDER, PARALLEL_BRANCH, PUBLISH, TIMER, label_of
from ...protocol.qualifiers import execution_name_of
from ...protocol.records import CANCEL_REQUEST, TYPE_NAMES
from ...serialization.json_text import object_in
from ...testing.batches import MEMBERS, batch_in
from ...testing.readable import readable_json, readable_name
from ...testing.wording import HOLD_REASONS, envelope_in, is_seal, note_in
from .bulk import Bulk
from .failures import count_failures, read_batch
from .inbox import Inbox
from .rows import FAILURES, LEGEND, UNFINISHED, Attempt, Look, Row, Span, error_in, payload_in
from .times import duration, instant

_LOOKS: dict[str, Look] = {"STEP": "ran", "CONTEXT": "context"}
_TEXT_FACTS = {"FunctionName": "Function", "DurableExecutionArn": "Execution", "CallbackId": "Callback id"}
_DURATION_FACTS = {"Duration": "Waits for", "Timeout": "Timeout", "HeartbeatTimeout": "Heartbeat timeout"}
_PLACE = "Place in its chain"


@dataclass(frozen=True)
class Drawing:
    execution: Row
    """Of a chain, it stands for the whole, and has each execution as a child."""
    invocations: Row
    operations: list[Row]
    """Depth first, with siblings in start order."""
    recorded: int
    """How many operations history has. Some share a row, or have none."""
    published: str | None
    executions: int = 1

    @property
    def rows(self) -> list[Row]:
        return [self.invocations, self.execution, *self.operations]

    @property
    def legend(self) -> dict[Look, str]:
        used = {span.look for row in self.rows for span in row.spans}
        return {look: words for look, words in LEGEND.items() if look in used}


def drawing_of(events: Sequence[Event]) -> Drawing:
    """`events` is what `read_history` returned."""
    parts = [_drawing_of_one(part) for part in split_chain(events)]
    drawing = parts[0] if len(parts) == 1 else _joined(parts)
    count_failures(drawing.rows)
    return drawing


def _joined(parts: list[Drawing]) -> Drawing:
    first, last = parts[0].execution, parts[-1].execution
    start, end = min(part.execution.start for part in parts), max(part.execution.end for part in parts)
    chain = Row(first.name, "chain", start, end, last.state, timed=last.timed)
    chain.input, chain.result, chain.error = first.input, last.result, last.error
    _add_bar(chain, "context")
    invocations = Row(None, "invocations", start, end, timed=False, note=parts[-1].invocations.note)
    for part in parts:
        execution = part.execution
        execution.facts["Name"] = execution.name or ""
        execution.name, execution.kind = None, f"execution {execution.facts.get(_PLACE, 1)}"
        chain.children.append(execution)
        for row in (execution, *part.operations):
            row.depth += 1
        invocations.spans += part.invocations.spans
        invocations.attempts += [
            attempt._replace(title=f"{attempt.title} of {execution.kind}") for attempt in part.invocations.attempts
        ]
    invocations.state = f"{len(invocations.attempts):,} ended"
    recorded = sum(part.recorded for part in parts)
    return Drawing(chain, invocations, list(_depth_first(chain)), recorded, parts[-1].published, len(parts))


def _drawing_of_one(events: Sequence[Event]) -> Drawing:
    root, *wires = operations_in(events)
    entries = [Entry(event) for event in events]
    own_entries: dict[str | None, list[Entry]] = {}
    for entry in entries:
        own_entries.setdefault(entry.event.get("Id"), []).append(entry)
    execution, envelope, recorded = _execution(entries), envelope_in(entries[0]), len(wires)
    inbox, latest = Inbox(execution, envelope), wires[-1]["Id"] if wires else None
    # A context is never folded, whatever another SDK calls it, as its children need it.
    parents = {wire.get("ParentId") for wire in wires}
    wires = [wire for wire in wires if wire["Id"] in parents or not inbox.takes(wire, own_entries[wire["Id"]])]
    bulk = Bulk(entries)
    wires = [wire for wire in wires if wire["Id"] in parents or wire["Id"] not in bulk.folded]
    rows = {wire["Id"]: _operation(wire, own_entries[wire["Id"]]) for wire in wires}
    published = readable_json(envelope.published) if envelope and envelope.published else None
    if envelope is not None:
        execution.input = readable_json(envelope.input)
        execution.facts |= {_PLACE: str(envelope.generation + 1), "Predecessor": str(envelope.previous_arn)}
    cancelled_at = next((row.end for row in rows.values() if row.state == "received"), None)
    if cancelled_at is not None and execution.error and execution.error.type == "ExecutionCanceled":
        execution.state = "cancelled"
        execution.note = "It was cancelled from outside, which the service records as FAILED."
    else:
        cancelled_at = None
    _add_bar(execution, "context")
    execution.spans += _pauses(entries, execution.end)
    for wire in wires:  # in start order, so a parent is settled before its children
        row, parent = rows[wire["Id"]], rows.get(wire.get("ParentId"), execution)
        row.depth = parent.depth + 1
        parent.children.append(row)
        if parent.kind == "wait for callback" and row.kind == "step":
            row.kind = "submitter"
        if not row.timed:
            _settle(row, wire, parent, cancelled_at)
        if wire.get("SubType") == PUBLISH and row.state == "published":
            published = row.result
        elif wire.get("SubType") == HAND_OVER and row.state == "succeeded":
            _hand_over(row, execution)
        elif wire.get("SubType") == HOLD:
            _hold(row, execution, is_latest=wire["Id"] == latest)  # a rollback does not end its wait
        if wire["Id"] in bulk.jobs or wire["Id"] in bulk.folded:
            row.result = None  # a page is not for people to read
        if wire["Id"] in bulk.jobs:
            bulk.fill(row, wire["Id"])
        elif wire["Type"] != "STEP":
            _add_bar(row, _LOOKS.get(wire["Type"], "waited"))
        else:
            _add_attempts(row, own_entries[wire["Id"]], record=bool(label_of(wire.get("SubType", "")).state))
    for wire in wires:
        if wire["Type"] == "CONTEXT" and wire.get("SubType") in MEMBERS:
            read_batch(rows[wire["Id"]], wire["SubType"], own_entries[wire["Id"]][-1].payload("Result"))
    execution.facts["Id"] = root["Id"]
    if folded := inbox.rows():
        execution.children = sorted([*folded, *execution.children], key=lambda row: row.start)
    return Drawing(execution, _invocations(entries, execution), list(_depth_first(execution)), recorded, published)


def _hand_over(row: Row, execution: Row) -> None:
    arn = (row.result or "").strip('"')
    if successor := execution_name_of(arn):
        row.note, execution.facts["Successor"] = f"to {successor}", arn
    if execution.state == "succeeded":  # and its result only points at the successor
        execution.state, execution.result = "continued", None


def _hold(row: Row, execution: Row, *, is_latest: bool) -> None:
    row.note = HOLD_REASONS.get(row.name or "", "")
    if row.state == "succeeded":
        row.state = "ended"
    elif is_latest and row.name == "nondeterminism" and execution.state == "running":
        execution.state = "on hold"


def _execution(entries: list[Entry]) -> Row:
    times = [entry.at for entry in entries]
    row = Row(entries[0].event.get("Name"), "execution", min(times), max(times), "running", timed=False)
    row.input = payload_in(entries[0], "Input")
    for entry in entries:
        if entry.type in ENDINGS:
            row.state, row.timed = entry.verb_in_words, True
            row.result, row.error = payload_in(entry, "Result"), error_in(entry)
            row.facts["Status"] = row.state.upper().replace(" ", "_")
        elif entry.type in ("ExecutionPaused", "ExecutionResumed") and not row.timed:
            row.state = "paused" if entry.type == "ExecutionPaused" else "running"
    if not row.timed:
        row.note = f"It had not ended by its last event, at {instant(row.end)}."
    return row


def _pauses(entries: list[Entry], end: float) -> Iterator[Span]:
    since = None
    for entry in entries:
        if entry.type == "ExecutionPaused" and since is None:
            since = entry.at
        elif entry.type == "ExecutionResumed" and since is not None:
            yield Span(since, entry.at, "delay")
            since = None
    if since is not None:
        yield Span(since, end, "delay")


def _invocations(entries: list[Entry], execution: Row) -> Row:
    row = Row(None, "invocations", execution.start, execution.end, timed=False)
    unreported = None  # history lists an invocation only once it has ended
    for entry in entries:
        if entry.type == "InvocationCompleted":
            start, end = sorted(entry.details.get(key) or entry.at for key in ("StartTimestamp", "EndTimestamp"))
            title = f"invocation {len(row.attempts) + 1}"
            outcome, request_id = "failed" if entry.has_error else "ended", entry.details.get("RequestId")
            row.attempts.append(Attempt(title, start, end, outcome, error_in(entry), request_id=request_id))
            row.spans.append(Span(start, end, "failed" if entry.has_error else "invocation"))
            unreported = None
        elif unreported is None and entry.type.endswith("Started") and entry.type != "ExecutionStarted":
            unreported = entry.at
    if unreported is not None:
        row.spans.append(Span(unreported, execution.end, "cancelled" if execution.timed else "open"))
        row.note = "History does not show the end of the last invocation."
    row.state = f"{len(row.attempts):,} ended"
    return row


def _operation(wire: Wire, entries: list[Entry]) -> Row:
    subtype = wire.get("SubType") or TYPE_NAMES[wire["Type"]]
    start, first, last = wire["StartTimestamp"], entries[0].details, entries[-1]
    name = None if subtype == CANCEL_REQUEST else wire.get("Name")  # its name only repeats its kind
    label = label_of(subtype)
    row = Row(name and readable_name(name), label.in_history, start, start, timed="EndTimestamp" in wire)
    row.input = payload_in(entries[0], "Input")
    row.facts = {"Status": wire["Status"], "Id": wire["Id"]}
    if name and name != row.name:
        row.facts["Stored name"] = name
    row.facts |= {title: str(first[key]) for key, title in _TEXT_FACTS.items() if key in first}
    row.facts |= {title: duration(first[key]) for key, title in _DURATION_FACTS.items() if first.get(key)}
    if "ScheduledEndTimestamp" in first:
        row.facts["Due"] = instant(first["ScheduledEndTimestamp"])
    if row.timed:
        row.end = max(start, wire["EndTimestamp"])
        row.state = wire["Status"].lower().replace("_", " ")
        row.result, row.error = payload_in(last, "Result"), error_in(last)
        if subtype == CANCEL_REQUEST and is_seal(last):
            row.state, row.error, row.timed = "unused", None, False
        elif subtype == CANCEL_REQUEST:  # failing the callback cancels too
            row.state, row.note = "received", _reason(row.error.message if row.error else row.result)
            row.error = None
        elif row.state == "succeeded" and label.state and (note := note_in(subtype, last.payload("Result"))):
            row.name, row.state, row.note = note.about, note.state or label.state, note.text
            row.result = note.text or None
        elif row.state == "succeeded" and label.state:
            row.state = label.state
            row.note = _reason((object_in(row.result or "") or {}).get("reason"))
        elif subtype in MEMBERS and (batch := batch_in(last.payload("Result"))) and batch.count_of("cancelled"):
            row.note = batch.summary
    return row


def _settle(row: Row, wire: Wire, parent: Row, cancelled_at: float | None) -> None:
    """Names the state of an operation that has no outcome. It is `cancelled` only where a record says so."""
    row.end = max(row.start, parent.end)
    if wire.get("SubType") == CANCEL_REQUEST:
        row.state = "unused"
    elif wire.get("SubType") == ORDER:  # its timer is overdue, or was given up before it was reported
        row.state, row.end = "noted", row.start
    elif not parent.timed and parent.state not in UNFINISHED:
        row.state = {"PENDING": "delayed"}.get(wire["Status"], "started" if wire["Type"] in _LOOKS else "waiting")
    elif cancelled_at is not None and row.start <= cancelled_at <= row.end:
        row.state, row.end = "cancelled", cancelled_at
    elif wire.get("SubType") in (MAP_ITERATION, PARALLEL_BRANCH) and parent.timed and parent.note:
        row.state = "cancelled"  # the batch's note counts it
    elif wire.get("SubType") == TIMER:  # as is usual for a timeout
        row.state = "not fired"
    else:
        row.state = "left open"
        if parent.timed:
            row.note = f"no outcome when {'the execution' if not parent.depth else parent.name or 'its context'} ended"


def _add_bar(row: Row, look: Look) -> None:
    if row.state == "unused":
        return
    if row.state == "received":
        row.spans.append(Span(row.end, row.end, "record"))
    elif row.state in UNFINISHED:
        row.spans.append(Span(row.start, row.end, "cancelled"))
    else:
        row.spans.append(Span(row.start, row.end, look if row.timed or row.state == "not fired" else "open"))
        if row.state in FAILURES:
            row.spans.append(Span(row.end, row.end, "failed"))


def _add_attempts(row: Row, entries: list[Entry], *, record: bool) -> None:
    if record and row.timed:
        row.spans.append(Span(row.end, row.end, "record"))
        return
    began = delayed = None
    for entry in entries:
        at = entry.at
        if delayed is not None:
            row.spans.append(Span(delayed, at, "delay"))
            delayed = None
        if entry.type == "StepStarted":
            began = at if began is None else began
            continue
        began = at if began is None else min(began, at)  # an SDK need not record the start
        failed = entry.type != "StepSucceeded"
        outcome = "failed" if failed else "succeeded"
        if delay := entry.retry_delay:
            outcome, delayed = f"{'failed' if failed else 'checked'}, next in {duration(delay)}", at
        title = f"attempt {entry.attempt or len(row.attempts) + 1}"
        row.attempts.append(Attempt(title, began, at, outcome, error_in(entry), payload_in(entry, "Result")))
        row.spans.append(Span(began, at, "failed" if failed else "ran"))
        began = None
    since = delayed if began is None else began
    if since is not None:
        look: Look = "cancelled" if row.state in UNFINISHED else "delay" if began is None else "open"
        row.spans.append(Span(since, max(since, row.end), look))


def _depth_first(root: Row) -> Iterator[Row]:
    stack = root.children[::-1]
    while stack:
        yield (row := stack.pop())
        stack += reversed(row.children)


def _reason(reason: object) -> str:
    return f"reason: {reason}" if reason else ""
