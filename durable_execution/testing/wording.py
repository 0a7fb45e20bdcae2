"""Puts messages, and the records of an inbox or a hand-over, into words for a timeline or a drawing.

Nothing here raises: a history may be another SDK's, or have been saved without its payloads.
"""

import json
from typing import NamedTuple

from ..protocol import kinds, raw_json
from ..protocol.continuations import Envelope, read_envelope
from ..protocol.events import Entry
from ..protocol.messages import Letter, read_message
from .readable import readable_json

HOLD_REASONS = {
    "nondeterminism": "the code does not match the history",
    "directory": "the directory could not be written",
}


class Note(NamedTuple):
    """What one of the SDK's records says."""

    about: str | None
    """A message's id, or a patch's name."""
    text: str
    state: str | None = None
    """In place of its label's."""


def letter_in(text: str | None) -> tuple[Letter, str]:
    """A message, and its type and body as one text. What is no message stays as it came."""
    letter = read_message(text or "")
    letter = letter._replace(body=readable_json(letter.body))
    return letter, (text or "") if letter.fault else " ".join(filter(None, (letter.class_name, letter.body)))


def note_in(subtype: str | None, payload: str | None) -> Note | None:
    """None for any other record, and for a payload of another form."""
    if subtype not in (kinds.REPLY, kinds.REFUSAL, kinds.PUBLISH, kinds.PATCH, kinds.UNREAD):
        return None
    try:
        members = raw_json.members(readable_json(payload or ""))
        match subtype:
            case kinds.REPLY:
                return Note(_text(members["id"]), members["value"])
            case kinds.REFUSAL:
                return Note(_text(members["id"]), _text(members["reason"]) or "")
            case kinds.PUBLISH:
                return Note(None, members["value"])
            case kinds.PATCH:
                return Note(_text(members["name"]), "", "new code" if members["patched"] == "true" else "old code")
        return Note(None, ", ".join(unread_ids(payload)))
    except (ValueError, LookupError, RecursionError):
        return None


def unread_ids(payload: str | None) -> list[str]:
    try:
        return [_text(each) or "" for each in raw_json.items(raw_json.members(payload or "")["ids"])]
    except (ValueError, LookupError, RecursionError):
        return []


def _text(member: str) -> str | None:
    return None if (value := json.loads(member)) is None else str(value)


def is_seal(entry: Entry) -> bool:
    """Whether the execution closed this callback itself. With the error left out, that is by far the likeliest."""
    if entry.type != "CallbackFailed":
        return False
    if entry.left_out("Error"):
        return entry.event.get("SubType") == kinds.SLOT
    return bool((entry.payload("Error") or {}).get("ErrorType") == kinds.SEAL_ERROR)


def envelope_in(start: Entry) -> Envelope | None:
    """What the execution that begins with this event was handed by its predecessor."""
    try:
        envelope = read_envelope(start.payload("Input"), start.event.get("Name") or "")
        return envelope and envelope._replace(ids=[str(digest) for digest in envelope.ids])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
