"""Has Lambda invoke again soon, without an error. Raising would show as a failed invocation, and bring a back-off."""

from ...protocol.kinds import RESUME
from ...protocol.records import STARTED
from .checkpointer import Checkpointer

_FRUITLESS = 20
"""After so many in a row with nothing stored between them, a step can never fit, and that is worth an error."""


async def ask_to_resume(checkpointer: Checkpointer) -> bool:
    """Stores a one-second wait. Returns whether the service will invoke for it."""
    records = checkpointer.state.records
    earlier = [record.start_ms for record in records.values() if record.subtype == RESUME]
    progress_ms = max(record.end_ms for record in records.values() if record.subtype != RESUME)
    if sum(start_ms > progress_ms for start_ms in earlier) >= _FRUITLESS:
        return False
    wait_id = checkpointer.state.id_for(f"resume/{len(earlier)}")
    start = {"Id": wait_id, "Type": "WAIT", "SubType": RESUME, "Action": "START"}
    await checkpointer.write_now({**start, "WaitOptions": {"WaitSeconds": 1}})
    # If the call took a second, the wait's end may have come in its reply, and then it earns no invocation.
    return wait_id in records and records[wait_id].status == STARTED
