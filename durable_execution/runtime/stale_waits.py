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
        self._under: dict[Frame, dict[Operation, None]] = {}
        """Each wait is listed for every frame around it, so that closing one of many contexts takes no search."""

    def add(self, wait: Operation) -> None:
        if wait.record is not None and wait.record.status == STARTED:
            for frame in wait.frame.lineage():
                self._under.setdefault(frame, {})[wait] = None

    def cancel_under(self, frame: Frame) -> bool:
        """Call before `frame` closes or the invocation suspends. Returns whether there is anything to send."""
        if not (waits := list(self._under.get(frame, ()))):
            return False
        for wait in waits:
            for around in wait.frame.lineage():
                del self._under[around][wait]
        soon = self._invocation.host.epoch_ms() + _MARGIN_MS
        wanted = [wait for wait in waits if _runs_past(wait, soon) and wait.frame.writable() is wait.frame]
        for wait in reversed(wanted):  # each goes to the front of the queue
            self._invocation.checkpointer.write_optional(wait.update("CANCEL"))
        return bool(wanted)


def _runs_past(wait: Operation, epoch_ms: int) -> bool:
    return wait.record is not None and wait.record.status == STARTED and (wait.record.due_ms or 0) > epoch_ms
