"""Cancels the waits that workflow code has left, each of which would cost an invocation when it ended."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..protocol.records import STARTED

if TYPE_CHECKING:
    from .frame import Frame
    from .invocation import Invocation
    from .operation import Operation

_MARGIN_MS = 2000
"""A wait this close to its end is left alone: the CANCEL would likely lose the race and be refused."""


class StaleWaits:
    """The cancels wait for the last moment, as an execution that ends first needs none."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._waits: dict[Frame, dict[Operation, None]] = {}

    def add(self, wait: Operation) -> None:
        if wait.record is not None and wait.record.status == STARTED:
            self._waits.setdefault(wait.frame, {})[wait] = None

    def cancel_under(self, frame: Frame) -> bool:
        """Call before `frame` closes or the invocation suspends. Returns whether there is anything to send."""
        updates = []
        soon = self._invocation.host.epoch_ms() + _MARGIN_MS
        for holder in [holder for holder in self._waits if holder.is_within(frame)]:
            for wait in self._waits.pop(holder):
                record = wait.record
                if record and record.status == STARTED and (record.due_ms or 0) > soon and holder.writable() is holder:
                    updates.append(wait.update("CANCEL"))
        for update in updates:
            self._invocation.checkpointer.write_optional(update)
        return bool(updates)
