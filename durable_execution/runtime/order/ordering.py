"""The order of completions, which history alone must determine."""

import json

from ...protocol.kinds import ORDER
from ...protocol.records import SUCCEEDED
from ..journal.entry import Folder
from ..journal.state import ExecutionState
from .deliverable import CANCELLATION, SERVICE, Deliverable

Key = tuple[int, int, int]
"""An outcome's end time in milliseconds, its operation's rank, and its operation's turn."""

_REORDERED = SERVICE + 1
"""The rank of an outcome that an order record has placed."""


class DeliveryOrder:
    """Gives each completion its key, and notices one that arrives after its turn."""

    def __init__(self, state: ExecutionState) -> None:
        self._state = state
        self._moved: dict[str, Key] = {}
        self._postponed: set[str] = set()
        """The order records that are started but not finished."""
        for record in state.loaded:
            if record.subtype == ORDER and record.status == SUCCEEDED:
                moved = json.loads(record.result)
                self._moved[moved["event"]] = (moved["ms"], _REORDERED, moved["turn"])
            elif record.subtype == ORDER:
                self._postponed.add(record.id)
        self._turn = max((turn for _, _, turn in self._moved.values()), default=0)
        self._newest_ms = 0
        self.delivered: list[tuple[int, Key, Folder]] = []
        """Each delivery, with the newest time delivered up to then."""

    def key(self, operation: Deliverable, end_ms: int) -> Key:
        if self._moved and (moved := self._moved.get(operation.event_name)):
            return moved
        return end_ms, operation.rank, operation.turn

    def note(self, operation: Deliverable, key: Key) -> None:
        if key[0] > self._newest_ms:
            self._newest_ms = key[0]
        self.delivered.append((self._newest_ms, key, operation.context))
        operation.context.deliveries += 1 if operation.inside is None else 1 + operation.inside.deliveries

    def is_late(self, operation: Deliverable, key: Key) -> bool:
        """Whether a replay would deliver this before something that workflow code has seen without it."""
        own = 0 if operation.inside is None else operation.inside.deliveries
        if operation.requested_at + own == len(self.delivered):  # as in a sequence, however deeply it is nested
            return False
        for index in range(len(self.delivered) - 1, operation.requested_at - 1, -1):
            newest_ms, other, context = self.delivered[index]
            if newest_ms < key[0]:
                break
            # A context's own children do not count: a replay that knows its outcome skips them.
            if other > key and not context.is_within(operation.inside):
                return True
        return False

    def could_tie(self, operation: Deliverable) -> bool:
        """Whether ending in the millisecond of the newest delivery might make the operation late."""
        return self.is_late(operation, (self._newest_ms, CANCELLATION - 1, 0))

    def record_id(self, operation: Deliverable) -> str:
        return self._state.id_for(f"{operation.event_name}/order")

    def postpone(self, operation: Deliverable) -> str:
        """Notes that its timestamp no longer counts. Returns the id of the order record that must say so."""
        self._postponed.add(record_id := self.record_id(operation))
        return record_id

    def is_postponed(self, operation: Deliverable) -> bool:
        return bool(self._postponed) and self.record_id(operation) in self._postponed

    def move_last(self, operation: Deliverable, end_ms: int) -> tuple[Key, str]:
        """A key after everything delivered, and the payload of the order record that fixes it."""
        self._turn += 1
        ms = max(self._newest_ms, end_ms)
        payload = json.dumps({"event": operation.event_name, "ms": ms, "turn": self._turn})
        return (ms, _REORDERED, self._turn), payload
