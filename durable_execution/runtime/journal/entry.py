"""Where a record stands in history, and the updates that write it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from ...protocol.kinds import describe
from ...protocol.records import Record, wire_name
from .checkpointer import Checkpointer


class Entry:
    """An operation, as far as history is concerned."""

    type: ClassVar[str]
    subtype: str
    name: str | None
    id: str
    context: Folder
    record: Record | None
    """What the service holds, as of its last reply."""
    label: str | None = None
    """What messages call it, if not by its kind and name."""
    item: int | None = None
    """Its index, if it is one item of an operation and shares that one's record."""
    needs_start = True
    ignored_cancellation = False
    _wire_name: str | None = None

    def __str__(self) -> str:
        return self.label or describe(self.subtype, self.name)

    @property
    def status(self) -> str | None:
        return None if self.record is None else self.record.status

    @property
    def attempt_number(self) -> int:
        return 1 if self.record is None else self.record.attempts + 1

    def matches(self, record: Record) -> bool:
        return (
            record.type == self.type
            and record.subtype == self.subtype
            and (record.name == self.name or (record.name or None) == wire_name(self.name))
        )

    def update(self, action: str, **fields: Any) -> dict[str, Any]:
        update = {"Id": self.id, "Type": self.type, "SubType": self.subtype, "Action": action, **fields}
        if self.name:
            update["Name"] = self._wire_name = self._wire_name or wire_name(self.name)
        if (parent := self.context.owner) is not None:
            parent.announce()
            update["ParentId"] = parent.id
        return update

    def announce(self, *, again: bool = False) -> None:
        """Sends a START soon, without waiting for it. Unless `again` is set, it sends none if there has been one."""
        if again or (self.record is None and self.needs_start):
            self.needs_start = False
            self.context.checkpointer.write_soon(self.update("START"))


class Folder:
    """A context, as far as history is concerned: the place that records are filed under."""

    __slots__ = ("_is_closed", "_open_children", "checkpointer", "deliveries", "owner", "parent", "sealed")

    def __init__(self, checkpointer: Checkpointer, owner: Entry | None, parent: Folder | None) -> None:
        self.checkpointer = checkpointer
        self.owner = owner
        """The CONTEXT operation that its records name as their parent. It is None at the top level."""
        self.parent = parent
        self.sealed = False
        """Whether the context is closed in history, so that the service takes nothing more under it."""
        self.deliveries = 0
        """At least so many outcomes have been delivered inside it, at any depth."""
        self._is_closed: bool = parent is not None and parent._is_closed
        self._open_children: dict[Folder, None] | None = None
        if parent is not None and not self._is_closed:
            if parent._open_children is None:
                parent._open_children = {}
            parent._open_children[self] = None

    def seal(self) -> None:
        """Tells the contexts inside, so that none has to ask all those around it."""
        self.sealed, closing = True, [self]
        if self.parent is not None and self.parent._open_children is not None:
            self.parent._open_children.pop(self, None)
        for folder in closing:
            closing += folder._open_children or ()
            folder._is_closed, folder._open_children = True, None

    def lineage(self) -> Iterator[Folder]:
        folder: Folder | None = self
        while folder is not None:
            yield folder
            folder = folder.parent

    def is_within(self, other: Folder | None) -> bool:
        folder: Folder | None = self
        while folder is not None and folder is not other:
            folder = folder.parent
        return folder is not None

    def is_writable(self) -> bool:
        return not self._is_closed

    def note(self, note_id: str, subtype: str, payload: str | None) -> list[dict[str, Any]]:
        """The updates for a *note*: a small step of the SDK's own, which says for instance that a timer fired.

        They are a START, unless history has that, and a SUCCEED, unless there is no payload yet.
        """
        identity = {"Id": note_id, "Type": "STEP", "SubType": subtype}
        # If this context or one around it is sealed, the note goes under the context around the outermost such.
        folder = self
        for each in self.lineage() if self._is_closed else ():
            if each.sealed and each.parent is not None:
                folder = each.parent
        if (parent := folder.owner) is not None:
            parent.announce()
            identity["ParentId"] = parent.id
        start = [] if note_id in self.checkpointer.state.records else [{**identity, "Action": "START"}]
        return start if payload is None else [*start, {**identity, "Action": "SUCCEED", "Payload": payload}]

    def write_note(self, note_id: str, subtype: str, payload: str | None, stored: Callable[[], None]) -> None:
        self.checkpointer.write(self.note(note_id, subtype, payload), stored)
