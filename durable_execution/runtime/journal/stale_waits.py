"""Cancels the waits that workflow code has left, each of which would cost an invocation when it ended."""

from ...protocol.records import STARTED
from .checkpointer import Checkpointer
from .entry import Entry, Folder

_MARGIN_MS = 2000
"""A wait this close to its end is left alone: the CANCEL would likely lose the race and be refused."""


class StaleWaits:
    """It sends the cancels at the last moment, because an execution that ends first needs none."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self._checkpointer = checkpointer
        self._under: dict[Folder, dict[Entry, None]] = {}
        """Each wait is listed for every folder around it, so that closing one of many contexts takes no search."""

    def add(self, wait: Entry) -> None:
        if wait.status == STARTED:
            for folder in wait.context.lineage():
                self._under.setdefault(folder, {})[wait] = None

    def cancel_under(self, folder: Folder) -> bool:
        """Call before `folder` closes or the invocation suspends. Returns whether there is anything to send."""
        if not (waits := list(self._under.get(folder, ()))):
            return False
        for wait in waits:
            for around in wait.context.lineage():
                del self._under[around][wait]
        soon = self._checkpointer.machine.epoch_ms() + _MARGIN_MS
        wanted = [wait for wait in waits if _runs_past(wait, soon) and wait.context.is_writable()]
        for wait in reversed(wanted):  # each goes to the front of the queue
            self._checkpointer.write_optional(wait.update("CANCEL"))
        return bool(wanted)


def _runs_past(wait: Entry, epoch_ms: int) -> bool:
    return wait.record is not None and wait.record.status == STARTED and (wait.record.due_ms or 0) > epoch_ms
