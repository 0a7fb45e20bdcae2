"""The SDK's own records: small steps that say a timer fired, a token fired or a completion came late."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .frame import Frame
    from .operation import Operation


def write_note(
    frame: Frame, note_id: str, subtype: str, payload: str, stored: Callable[[], None], ends: Operation | None = None
) -> None:
    identity = {"Id": note_id, "Type": "STEP", "SubType": subtype}
    if (parent := frame.writable().owner) is not None:
        parent.announce()
        identity["ParentId"] = parent.id
    updates = [{**identity, "Action": "START"}, {**identity, "Action": "SUCCEED", "Payload": payload}]
    frame.invocation.checkpointer.write(updates, stored, ends)
