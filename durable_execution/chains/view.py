"""What a sender needs to know of one execution, folded from its history."""

import json
import threading
from collections.abc import Iterable

from ..protocol import kinds, raw_json
from ..protocol.continuations import Envelope, read_envelope
from ..protocol.events import ENDINGS, Entry, Event
from ..protocol.messages import id_digest, read_message, slot_number
from ..protocol.qualifiers import execution_name_of
from ..protocol.records import CANCEL_REQUEST


class View:
    """It may lag behind the service, but what it holds stays true. Threads may share it."""

    envelope: Envelope | None = None
    published: str | None = None
    is_closed = False
    """Whether the workflow has closed its inbox."""
    cancel: str | None = None
    """What became of the cancel request: "asked" or "sealed"."""
    successor_name: str | None = None
    successor_arn: str | None = None
    ending: str | None = None
    trouble: str | None = None
    """Why the hand-over's last attempt failed, or that the execution is on hold."""

    def __init__(self, arn: str) -> None:
        self.arn = arn
        self.events = 0
        self.slots_opened = 0
        self.replies: dict[str, str] = {}
        self.refusals: dict[str, str] = {}
        self.unread: set[str] = set()
        self._inherited: set[str] = set()
        self._held: set[str | None] = set()
        self._answered: set[int] = set()
        self._numbers: dict[str, int] = {}
        self._open: dict[int, str] = {}
        self._next_slot = 0
        self._lock = threading.Lock()

    def holds(self, message_id: str) -> bool:
        """Whether a slot took the message, or the predecessor handed it over."""
        return message_id in self._held

    def settled_earlier(self, message_id: str) -> bool:
        """Whether an earlier execution was done with the message, so that here it is only a repeat."""
        return bool(self._inherited) and id_digest(message_id) in self._inherited

    def shows_answer_to(self, slot: int) -> bool:
        return slot in self._answered

    def lowest_open_slot(self) -> tuple[int, str] | None:
        """Its number and callback id. A sender must try this one, or a later message could overtake an earlier."""
        with self._lock:
            while self._next_slot in self._answered:
                self._next_slot += 1
            callback_id = None if self.is_closed else self._open.get(self._next_slot)
            return None if callback_id is None else (self._next_slot, callback_id)

    def pass_slot(self, slot: int) -> None:
        """Notes that it is closed, as are all before it."""
        with self._lock:
            self._open.pop(slot, None)
            self._next_slot = max(self._next_slot, slot + 1)

    def add_slots(self, slots: dict[int, str]) -> None:
        """Takes in those that a directory lists as open."""
        with self._lock:
            self._next_slot = max(self._next_slot, min(slots, default=0))
            self._open = {slot: each for slot, each in (self._open | slots).items() if slot >= self._next_slot}

    def take_in(self, events: Iterable[Event]) -> None:
        with self._lock:
            for event in events:
                if event["EventId"] == self.events + 1:  # else another thread has read it first
                    self._apply(Entry(event), event.get("SubType"))
                    self.events += 1

    def _apply(self, entry: Entry, subtype: str | None) -> None:
        if entry.type == "ExecutionStarted":
            self._begin(entry.payload("Input"))
        elif entry.type in ENDINGS:
            self.ending = entry.verb_in_words
        elif subtype == kinds.SLOT:
            self._apply_to_slot(entry)
        elif subtype == CANCEL_REQUEST and entry.verb != "Started":
            self.cancel = "sealed" if (entry.payload("Error") or {}).get("ErrorType") == kinds.SEAL_ERROR else "asked"
        elif subtype in (kinds.SEAL, kinds.HAND_OVER) and entry.verb == "Failed":
            self.trouble = (entry.payload("Error") or {}).get("ErrorMessage")
        elif subtype == kinds.HOLD and entry.event.get("Name") == "nondeterminism":
            self.trouble = "It is on hold, as its code does not match its history. See its log."
        elif entry.type == "StepSucceeded":
            self._apply_note(subtype, entry.payload("Result"))

    def _begin(self, given: str | None) -> None:
        if (envelope := read_envelope(given, execution_name_of(self.arn))) is not None:
            self.published, self._inherited = envelope.published, set(envelope.ids)
            self._held = {read_message(text).id for text in envelope.messages}
            self.envelope = envelope._replace(input="", messages=[], ids=[])  # a client keeps many views

    def _apply_to_slot(self, entry: Entry) -> None:
        if entry.verb == "Started":
            self._numbers[entry.event["Id"]] = slot = slot_number(entry.event["Name"])
            self._open[slot], self.slots_opened, self.trouble = entry.details["CallbackId"], slot + 1, None
        else:
            self._answered.add(slot := self._numbers.pop(entry.event["Id"]))
            self._open.pop(slot, None)
            self._held.add(read_message(entry.payload("Result") or "").id)

    def _apply_note(self, subtype: str | None, payload: str) -> None:
        match subtype:
            case kinds.REPLY:
                members = raw_json.members(payload)
                self.replies[json.loads(members["id"])] = members["value"]
            case kinds.REFUSAL:
                refusal = json.loads(payload)
                self.refusals[refusal["id"]] = refusal["reason"]
            case kinds.PUBLISH:
                self.published = raw_json.members(payload)["value"]
            case kinds.INBOX_CLOSED:
                self.is_closed = True
            case kinds.UNREAD:
                self.unread = set(json.loads(payload)["ids"])
            case kinds.SUCCESSOR:
                self.successor_name = json.loads(payload)["name"]
            case kinds.HAND_OVER:
                self.successor_arn = json.loads(payload)
