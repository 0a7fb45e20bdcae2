"""The order of completions, which history alone must determine."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

from ..protocol import ids
from ..protocol.ids import digest
from ..protocol.records import SUCCEEDED, Record

if TYPE_CHECKING:
    from .frame import Frame
    from .operation import Operation

Key = tuple[int, int, int]
"""End time in milliseconds, rank, and turn: the order in which workflow code created the operations."""

# Ranks settle ties. The service can end something just after one of our calls, but within its millisecond.
CANCELLATION: Final = 0
OURS: Final = 1
SERVICE: Final = 2
_REORDERED: Final = 3

ORDER_SUBTYPE: Final = "Order"


class DeliveryOrder:
    """Gives each completion its key, and notices one that arrives after its turn."""

    def __init__(self, records: Iterable[Record], id_format: int) -> None:
        self._id_format = id_format
        self._moved: dict[str, Key] = {}
        self._postponed: set[str] = set()
        """The order records that are started but not finished."""
        for record in records:
            if record.subtype == ORDER_SUBTYPE and record.status == SUCCEEDED:
                moved = json.loads(record.result)
                self._moved[moved["event"]] = (moved["ms"], _REORDERED, moved["turn"])
            elif record.subtype == ORDER_SUBTYPE:
                self._postponed.add(record.id)
        self._turn = max((turn for _, _, turn in self._moved.values()), default=0)
        self._newest_ms = 0
        self.delivered: list[tuple[int, Key, Frame]] = []
        """Each delivery, with the newest time delivered up to then."""

    def key(self, operation: Operation, end_ms: int) -> Key:
        if self._moved and (moved := self._moved.get(operation.event_name)):
            return moved
        return end_ms, operation.rank, operation.turn

    def note(self, operation: Operation, key: Key) -> None:
        if key[0] > self._newest_ms:
            self._newest_ms = key[0]
        self.delivered.append((self._newest_ms, key, operation.frame))

    def is_late(self, operation: Operation, key: Key) -> bool:
        """Whether a replay would deliver this before something that workflow code has seen without it."""
        if operation.requested_at == len(self.delivered):  # as for each step of a sequence
            return False
        for index in range(len(self.delivered) - 1, operation.requested_at - 1, -1):
            newest_ms, other, frame = self.delivered[index]
            if newest_ms < key[0]:
                break
            # A context's own children do not count: a replay that knows its outcome skips them.
            if other > key and not frame.is_within(operation.inside):
                return True
        return False

    def could_tie(self, operation: Operation) -> bool:
        """Whether ending in the millisecond of the newest delivery might make the operation late."""
        return self.is_late(operation, (self._newest_ms, CANCELLATION - 1, 0))

    def record_id(self, operation: Operation) -> str:
        return ids.compose(self._id_format, digest(f"{operation.event_name}/order"))

    def postpone(self, operation: Operation) -> str:
        """From now on, its timestamp gives it no place. Returns the id of the order record that must say so."""
        self._postponed.add(record_id := self.record_id(operation))
        return record_id

    def is_postponed(self, operation: Operation) -> bool:
        return bool(self._postponed) and self.record_id(operation) in self._postponed

    def move_last(self, operation: Operation, end_ms: int) -> tuple[Key, str]:
        """A key after everything delivered, and the payload of the order record that fixes it."""
        self._turn += 1
        ms = max(self._newest_ms, end_ms)
        payload = json.dumps({"event": operation.event_name, "ms": ms, "turn": self._turn})
        return (ms, _REORDERED, self._turn), payload
