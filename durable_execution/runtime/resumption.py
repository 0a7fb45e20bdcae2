"""Has Lambda invoke again soon, without an error. Raising would show as a failed invocation, and bring a back-off."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from ..protocol import ids
from ..protocol.ids import digest
from ..protocol.records import STARTED

if TYPE_CHECKING:
    from .invocation import Invocation

RESUME_SUBTYPE: Final = "Resume"
_FRUITLESS = 20
"""After so many in a row with nothing stored between them, a step can never fit, and that is worth an error."""


async def ask_to_resume(invocation: Invocation) -> bool:
    """Stores a one-second wait. Returns whether the service will invoke for it."""
    records = invocation.history.records
    earlier = [record.start_ms for record in records.values() if record.subtype == RESUME_SUBTYPE]
    progress_ms = max(record.end_ms for record in records.values() if record.subtype != RESUME_SUBTYPE)
    if sum(start_ms > progress_ms for start_ms in earlier) >= _FRUITLESS:
        return False
    wait_id = ids.compose(invocation.claims.id_format, digest(f"resume/{len(earlier)}"))
    start = {"Id": wait_id, "Type": "WAIT", "SubType": RESUME_SUBTYPE, "Action": "START"}
    invocation.checkpointer.write([{**start, "WaitOptions": {"WaitSeconds": 1}}], lambda: None)
    await invocation.checkpointer.drain()
    # If the call took a second, the wait's end may have come in its reply, and then it earns no invocation.
    return wait_id in records and records[wait_id].status == STARTED
