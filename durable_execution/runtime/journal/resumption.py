"""Has Lambda invoke again soon, without an error. Raising would show as a failed invocation, and bring a back-off."""

from typing import Any

from ...protocol.kinds import HOLD, RESUME
from ...protocol.records import STARTED
from .checkpointer import Checkpointer
from .state import ExecutionState

_FRUITLESS = 20
"""After so many in a row with nothing stored between them, a step can never fit, and that is worth an error."""
_FIRST_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 60, 6 * 3600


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


def hold_update(state: ExecutionState, cause: str) -> dict[str, Any] | None:
    """A wait after which to try again, twice as long as the last one in a row. None if such a wait is running."""
    holds = [record for record in state.records.values() if record.subtype == HOLD]
    if any(record.name == cause and record.status == STARTED for record in holds):
        return None
    progress_ms = max(record.start_ms for record in state.records.values() if record.subtype != HOLD)
    in_a_row = sum(record.name == cause and record.end_ms > progress_ms for record in holds)
    seconds = min(_FIRST_HOLD_SECONDS << min(in_a_row, 20), _LONGEST_HOLD_SECONDS)
    identity = {"Id": state.id_for(f"hold/{cause}/{len(holds)}"), "Type": "WAIT", "SubType": HOLD, "Name": cause}
    return {**identity, "Action": "START", "WaitOptions": {"WaitSeconds": seconds}}
