"""The SDK's own records: small steps that say, for instance, that a timer fired or a completion came late."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .frame import Frame
    from .operation import Operation

READING_SUBTYPE = "Reading"


def note_updates(frame: Frame, note_id: str, subtype: str, payload: str | None) -> list[dict[str, Any]]:
    """The START, unless history has that, and the SUCCEED, unless there is no payload yet."""
    identity = {"Id": note_id, "Type": "STEP", "SubType": subtype}
    if (parent := frame.writable().owner) is not None:
        parent.announce()
        identity["ParentId"] = parent.id
    start = [] if note_id in frame.invocation.history.records else [{**identity, "Action": "START"}]
    return start if payload is None else [*start, {**identity, "Action": "SUCCEED", "Payload": payload}]


def write_note(
    frame: Frame,
    note_id: str,
    subtype: str,
    payload: str | None,
    stored: Callable[[], None],
    ends: Operation | None = None,
) -> None:
    frame.invocation.checkpointer.write(note_updates(frame, note_id, subtype, payload), stored, ends)
