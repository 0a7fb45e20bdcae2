"""An execution's history as lines of text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..client.views import error_line, recorded_error
from ..protocol import kinds
from ..protocol.events import ENDINGS, Entry
from ..protocol.kinds import label_of
from ..protocol.messages import id_digest
from ..protocol.qualifiers import execution_name_of
from ..protocol.records import CANCEL_REQUEST
from ..serialization.faults import clip
from ..terminal import safe_text
from .batches import MEMBERS, batch_in, failures_counted_in
from .bulk_jobs import FailedItem, Job, Jobs, Sample
from .bulk_story import BulkStory
from .readable import readable_json, readable_name, readable_payload
from .root_cause import where
from .wording import HOLD_REASONS, envelope_in, is_seal, letter_in, note_in

Json = Mapping[str, Any]

_TEXT_CHARACTERS = 80
_LISTED_FAILURES = 10
_WITHOUT_OUTCOME = {kinds.TIMER: "not fired", CANCEL_REQUEST: "unused"}
"""It is usual for these to have none. Any other operation is "left open"."""


def timeline(events: Iterable[Json]) -> list[str]:
    """One line for each event of GetDurableExecutionHistory's JSON, oldest first, timed from the first.

    History has no event for a cancel. An operation that is still open when its context or the execution ends gets a
    line there, which says that it was left open. An inbox's slots and their seals get none, and its messages do.
    The pages of a `map_steps` are folded into its progress.
    """
    narrator, rows, origin = Narrator(), [], None
    for event in events:
        origin = event["EventTimestamp"] if origin is None else origin
        time = clock_time(event["EventTimestamp"] - origin)
        rows += [(time, text) for text in narrator.tell(event)]
    rows += [(time, text) for text in narrator.catch_up()]
    width = max((len(time) for time, _ in rows), default=0)
    return [f"{time:>{width}}  {safe_text(text)}" for time, text in rows]


@dataclass
class _Operation:
    label: str
    parent_id: str | None
    depth: int
    subtype: str | None = None
    attempts: int = 0
    has_members: bool = False
    """Of a map or a parallel: whether its items have records, which those of a flat one lack."""
    failed_children: int = 0

    def says(self, text: str) -> str:
        return f"{'  ' * self.depth}{self.label}: {text}"


class Narrator:
    """Tells one execution, or each of a chain in turn. With `whole_answers`, replies and refusals are not cut."""

    def __init__(self, *, whole_answers: bool = False) -> None:
        self._whole_answers = whole_answers
        self._reset()

    def _reset(self) -> None:
        """A successor uses its predecessor's ids again."""
        self._open: dict[str, _Operation] = {}
        self._seen: dict[str | None, _Operation] = {}
        self._invocations = 0
        self._jobs = Jobs()
        self._stories: dict[str, BulkStory] = {}
        """Of the jobs that have not ended."""
        self._message_ids: set[str] = set()
        self._has_inbox = self._has_handed_over = False

    def tell(self, event: Json) -> Iterator[str]:
        entry = Entry(event)
        if entry.type == "InvocationCompleted":
            yield from self.catch_up(with_others=False)
            self._invocations += 1
            request_id = entry.details.get("RequestId") if entry.has_error else None
            request = f"  request {clip(request_id, _TEXT_CHARACTERS)}" if request_id else ""
            yield f"-- invocation {self._invocations} {'failed' if entry.has_error else 'ended'}{_data(entry)}{request}"
        elif entry.type == "ExecutionStarted":
            yield from self._tell_start(entry)
        elif entry.subject == "Execution":
            if entry.type in ENDINGS:
                yield from self._leave(None)
            has_continued = self._has_handed_over and entry.verb == "Succeeded"
            yield "execution continued as new" if has_continued else f"execution {entry.verb_in_words}{_data(entry)}"
        elif entry.subject == "Callback" and event.get("SubType") == kinds.SLOT:
            yield from self._tell_slot(entry)
        elif is_seal(entry):
            self._open.pop(event["Id"], None)
        elif (job := self._jobs.of(entry)) is not None:
            yield from self._tell_job(entry, job)
        elif entry.operation_type:
            yield from self._tell_operation(entry)
        else:  # the service may add event types
            yield entry.type

    def catch_up(self, *, with_others: bool = True) -> Iterator[str]:
        """The progress that folding has held back. Call it after the last event."""
        for job_id, story in self._stories.items():
            yield from map(self._seen[job_id].says, story.catch_up(with_others=with_others))

    def _tell_job(self, entry: Entry, job: Job) -> Iterator[str]:
        is_own = entry.event["Id"] == job.id
        operation = self._operation(entry.event, entry.subject) if is_own else self._seen[job.id]
        story = self._stories.get(job.id) or self._stories.setdefault(job.id, BulkStory(job))
        if entry.type == "StepSucceeded":
            yield from map(operation.says, story.page(entry, is_last=is_own))
        elif entry.type == "WaitStarted":
            yield operation.says(f"{story.progress()}, rests for {_span(entry.details.get('Duration') or 1)}")
        elif is_own and entry.verb != "Started":
            *others, last = story.close(entry.verb_in_words)
            yield from map(operation.says, [*others, last + _error(entry)])
        elif is_own and job.id not in self._open:
            self._open[job.id] = operation
            yield operation.says("started")
        if is_own and entry.verb != "Started":
            self._open.pop(job.id, None)
            del self._stories[job.id]

    def _tell_start(self, entry: Entry) -> Iterator[str]:
        self._reset()
        if (envelope := envelope_in(entry)) is None:
            yield f"execution started{_data(entry)}"
            return
        yield f"execution {envelope.generation + 1} started{_quoted(readable_json(envelope.input))}"
        self._message_ids.update(envelope.ids)
        for text in envelope.messages:
            yield self._message(text, "inherited")

    def _tell_slot(self, entry: Entry) -> Iterator[str]:
        if entry.verb == "Started":
            if not self._has_inbox:
                self._has_inbox = True
                yield "  inbox: opened"
        elif entry.verb == "Succeeded":
            yield self._message(entry.payload("Result"), "arrived")
        elif not is_seal(entry):
            yield f"  message: arrived as an error{_data(entry)}"

    def _message(self, text: str | None, how: str) -> str:
        letter, content = letter_in(text)
        if letter.id is not None:
            if (digest := id_digest(letter.id)) in self._message_ids:
                how = "dropped as a repeat"
            self._message_ids.add(digest)
        return f"  {_named('message', letter.id)}: {how}{_quoted(content)}"

    def _record(self, entry: Entry, operation: _Operation, state: str) -> str:
        subtype = entry.event["SubType"]
        if (note := note_in(subtype, entry.payload("Result"))) is None:
            return operation.says(state if state == "noted" or subtype == kinds.INBOX_LEFT else state + _data(entry))
        label, state = (
            (_named("message", note.about), "replied")
            if subtype == kinds.REPLY
            else (_named(operation.label, note.about), note.state or state)
        )
        is_whole = self._whole_answers and subtype in (kinds.REPLY, kinds.REFUSAL)
        text = note.text if is_whole else clip(note.text, _TEXT_CHARACTERS)
        return replace(operation, label=label).says(f"{state}  {text}" if text else state)

    def _tell_operation(self, entry: Entry) -> Iterator[str]:
        event, subtype = entry.event, entry.event.get("SubType")
        operation = self._operation(event, entry.subject)
        if entry.subject == "Step" and (state := label_of(subtype or "").state):  # gets only one line
            if entry.verb == "Succeeded" and subtype != kinds.SUCCESSOR:  # the hand-over names it
                yield self._record(entry, operation, state)
            return
        if entry.subject == "Step" and subtype in (kinds.SEAL, kinds.HAND_OVER) and entry.verb != "Failed":
            self._open.pop(event["Id"], None)
            if subtype == kinds.HAND_OVER and entry.verb == "Succeeded":
                self._has_handed_over = True
                yield operation.says(f"succeeded{_quoted(execution_name_of(entry.payload('Result') or ''))}")
            return
        if entry.verb == "Started" or entry.retry_delay:
            self._open[event["Id"]] = operation
        else:
            self._open.pop(event["Id"], None)
            if entry.subject == "Context":
                yield from self._leave(event["Id"])
            if entry.verb in ("Failed", "TimedOut", "Stopped") and operation.parent_id in self._seen:
                self._seen[operation.parent_id].failed_children += 1
        if entry.type == "ContextSucceeded" and operation.subtype in MEMBERS:
            yield from map(operation.says, _batch_lines(entry, operation, MEMBERS[operation.subtype]))
            return
        text = entry.verb_in_words + (_terms(entry.details) if entry.verb == "Started" else "")
        if subtype == kinds.HOLD and entry.verb == "Started" and event.get("Name") in HOLD_REASONS:
            text += f", as {HOLD_REASONS[event['Name']]}"
        elif subtype == kinds.HOLD and entry.verb == "Succeeded":
            text = "ended"
        elif operation.subtype == CANCEL_REQUEST and entry.verb in ("Succeeded", "Failed"):
            text = "received"
        elif entry.subject == "Step":
            attempt = entry.attempt or operation.attempts + 1
            if entry.verb != "Started":
                operation.attempts = attempt
            text = f"attempt {attempt} {text}" + (f", next in {_span(entry.retry_delay)}" if entry.retry_delay else "")
        yield operation.says(text + _data(entry))

    def _operation(self, event: Json, kind: str) -> _Operation:
        if event["Id"] not in self._seen:
            subtype, parent = event.get("SubType"), self._seen.get(event.get("ParentId"))
            label = clip(label_of(subtype or kind).in_history, _TEXT_CHARACTERS)
            if parent is not None:
                parent.has_members |= label in MEMBERS.values()
                if label == "step" and parent.subtype == kinds.WAIT_FOR_CALLBACK:
                    label = "submitter"
            if subtype != CANCEL_REQUEST:  # its name only repeats its kind
                label = _named(label, readable_name(event.get("Name") or ""))
            depth = parent.depth + 1 if parent else 1
            self._seen[event["Id"]] = _Operation(label, event.get("ParentId"), depth, subtype)
        return self._seen[event["Id"]]

    def _leave(self, context_id: str | None) -> Iterator[str]:
        """The open operations at any depth under a context that ends, or under the execution."""
        ended = {context_id}
        for operation_id, operation in list(self._open.items()):  # in start order, so parents come first
            if context_id is None or operation.parent_id in ended:
                ended.add(operation_id)
                story = self._stories.pop(operation_id, None)
                words = _WITHOUT_OUTCOME.get(operation.subtype or "", "left open")
                lines = story.close(words) if story else [words]
                yield from map(self._open.pop(operation_id).says, lines)


def _batch_lines(entry: Entry, operation: _Operation, noun: str) -> Iterator[str]:
    stored = entry.payload("Result")
    if (batch := batch_in(stored)) is None:
        if count := max(operation.failed_children, failures_counted_in(stored)):
            yield f"had failures, {count:,} failed"
        else:
            yield f"{'succeeded' if operation.has_members else 'ended'}{_data(entry)}"
        return
    if not operation.has_members:  # else each has had its line
        sample = Sample(_LISTED_FAILURES)
        for index, member in enumerate(batch.members):
            if member.state == "failed" and sample.takes(failure := FailedItem(index, entry.at, member.error, None)):
                yield f"{noun} {index} failed{_quoted(failure.why)}{where(member.error)}"
    has_failures = batch.count_of("failed") or (operation.has_members and operation.failed_children)
    yield f"{'had failures' if has_failures else 'succeeded'}, {batch.summary}"


def _terms(details: Json) -> str:
    spans = {"Duration": "for", "Timeout": "timeout", "HeartbeatTimeout": "heartbeat timeout"}
    terms = [f"{words} {_span(details[key])}" for key, words in spans.items() if details.get(key)]
    if function := details.get("FunctionName"):
        terms.append(f"calls {function}")
    return "".join(f", {term}" for term in terms)


def _data(entry: Entry) -> str:
    """The event's error, result or input."""
    key = "Result" if entry.details.get("Result") else "Input"
    return _error(entry) or _quoted(readable_payload(entry, key))


def _error(entry: Entry) -> str:
    error = recorded_error(entry.payload("Error"))
    return _quoted(error_line(error)) + where(error)


def _named(kind: str, name: str | None) -> str:
    return f"{kind} {clip(name, _TEXT_CHARACTERS)}" if name else kind


def _quoted(text: str | None) -> str:
    return f"  {clip(text, _TEXT_CHARACTERS)}" if text and text != "null" else ""


def clock_time(seconds: float) -> str:
    whole, milliseconds = divmod(max(0, round(seconds * 1000)), 1000)
    days, hours, minutes, whole = _split(whole)
    return f"{f'{days}d ' if days else ''}{hours:02}:{minutes:02}:{whole:02}.{milliseconds:03}"


def _span(seconds: int) -> str:
    return " ".join(f"{count}{unit}" for count, unit in zip(_split(seconds), "dhms", strict=True) if count)


def _split(seconds: int) -> tuple[int, int, int, int]:
    return seconds // 86_400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60
