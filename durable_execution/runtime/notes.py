"""The SDK's own records: small steps that say a timer fired, a token fired or a completion came late."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .frame import Frame
    from .operation import Operation


def note_update(frame: Frame, note_id: str, subtype: str, action: str) -> dict[str, Any]:
    update = {"Id": note_id, "Type": "STEP", "SubType": subtype, "Action": action}
    if (parent := frame.writable().owner) is not None:
        parent.announce()
        update["ParentId"] = parent.id
    return update


def write_note(
    frame: Frame,
    note_id: str,
    subtype: str,
    payload: str,
    stored: Callable[[], None],
    ends: Operation | None = None,
) -> None:
    start = note_update(frame, note_id, subtype, "START")
    succeed = {**start, "Action": "SUCCEED", "Payload": payload}
    started = note_id in frame.invocation.history.records
    frame.invocation.checkpointer.write([succeed] if started else [start, succeed], stored, ends)
