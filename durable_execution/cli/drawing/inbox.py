"""Folds an inbox's slots, seals, replies and refusals into one row for the inbox and one for each message."""

from ...client.state import Wire
from ...protocol import kinds
from ...protocol.continuations import Envelope
from ...protocol.events import Entry
from ...protocol.messages import id_digest
from ...testing.wording import is_seal, letter_in, note_in, unread_ids
from .rows import Row, Span, error_in, payload_in, summary


class Inbox:
    """Give `takes` every operation in start order, and then ask for `rows`."""

    def __init__(self, execution: Row, envelope: Envelope | None) -> None:
        self._execution, self._envelope = execution, envelope
        self._slots: list[list[Entry]] = []
        self._notes: list[Entry] = []

    def takes(self, wire: Wire, entries: list[Entry]) -> bool:
        """Whether the operation needs no row of its own."""
        subtype, last = wire.get("SubType"), entries[-1]
        if subtype == kinds.SLOT and wire["Type"] == "CALLBACK":
            self._slots.append(entries)
            return True
        if wire["Type"] != "STEP":
            return False
        if subtype in (kinds.SEAL, kinds.SUCCESSOR, kinds.INBOX_LEFT):  # of interest only if they went wrong
            return all(entry.verb != "Failed" for entry in entries)
        is_read = subtype == kinds.INBOX_CLOSED or note_in(subtype, last.payload("Result")) is not None
        if is_read and subtype in (kinds.REPLY, kinds.REFUSAL, kinds.UNREAD, kinds.INBOX_CLOSED):
            self._notes.append(last)
            return True
        return False

    def rows(self) -> list[Row]:
        messages = self._messages()
        for entry in self._notes:
            self._apply(entry, messages)
        return [*([self._own_row()] if self._slots else []), *messages.rows]

    def _own_row(self) -> Row:
        execution, start = self._execution, self._slots[0][0].at
        closings = [entries[-1].at for entries in self._slots if is_seal(entries[-1])]
        closings += [entry.at for entry in self._notes if entry.event["SubType"] == kinds.INBOX_CLOSED]
        is_closed = bool(closings) or execution.timed
        end = max(start, min(closings, default=execution.end))
        row = Row(None, "inbox", start, end, "closed" if is_closed else "open", depth=1, timed=is_closed)
        row.facts["Slots"] = f"{len(self._slots):,}"
        row.spans.append(Span(start, end, "waited" if is_closed else "open"))
        if not is_closed and all(entries[-1].verb != "Started" for entries in self._slots):
            row.note = "no slot is free, so senders wait"
        return row

    def _messages(self) -> "_Messages":
        messages = _Messages(self._envelope.ids if self._envelope else [])
        for text in self._envelope.messages if self._envelope else ():
            messages.add(text, self._execution.start, "inherited")
        for *_, last in self._slots:
            if last.verb == "Succeeded":
                messages.add(payload_in(last, "Result"), last.at, "arrived").facts["Slot"] = last.event.get("Name", "")
            elif last.verb != "Started" and not is_seal(last):
                error = error_in(last)
                messages.add(summary(error) if error else None, last.at, "arrived")
        return messages

    def _apply(self, entry: Entry, messages: "_Messages") -> None:
        subtype, payload = entry.event["SubType"], entry.payload("Result")
        if subtype == kinds.UNREAD:
            for message_id in unread_ids(payload):
                messages.find(message_id, entry.at).state = "unread"
        elif (note := note_in(subtype, payload)) is not None:
            row = messages.find(note.about, entry.at)
            if subtype == kinds.REFUSAL:
                row.state, row.note = "refused", note.text
            else:
                row.state, row.reply, row.end = "replied", note.text, max(row.start, entry.at)
                row.spans += [Span(row.start, row.end, "waited"), Span(row.end, row.end, "message")]


class _Messages:
    def __init__(self, settled: list[str]) -> None:
        """`settled` has the digests of the ids that earlier executions were done with."""
        self.rows: list[Row] = []
        self._settled = set(settled)
        self._by_id: dict[str, Row] = {}
        self._nameless: list[Row] = []

    def add(self, text: str | None, at: float, state: str) -> Row:
        letter, content = letter_in(text)
        row = self._new(letter.id, at, state)
        row.class_name, row.body = letter.class_name, content if letter.fault else letter.body
        if letter.id is None:
            self._nameless.append(row)
        elif letter.id in self._by_id or id_digest(letter.id) in self._settled:
            row.state, row.note = "repeat", "dropped, as an earlier message had its id"
        else:
            self._by_id[letter.id] = row
        return row

    def find(self, message_id: str | None, at: float) -> Row:
        """What has no id is refused in the order of its slots. A damaged history may lack the message."""
        if message_id is None:
            return self._nameless.pop(0) if self._nameless else self._new(None, at, "arrived")
        return self._by_id.get(message_id) or self._new(message_id, at, "arrived")

    def _new(self, message_id: str | None, at: float, state: str) -> Row:
        self.rows.append(row := Row(message_id, "message", at, at, state, depth=1, spans=[Span(at, at, "message")]))
        if message_id is not None:
            row.facts["Id"] = message_id
        return row
