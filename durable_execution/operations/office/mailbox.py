"""The service has no signals, so an inbox is a window of open callbacks, its slots. This takes in their answers.

Slots belong to no context, and workflow code does not make them. A replay expects all that history has from its start,
and new ones open only once it has caught up.
"""

from __future__ import annotations

import asyncio
import json
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ...cancellation import TerminationReason
from ...protocol import kinds, messages
from ...protocol.continuations import input_digest
from ...protocol.limits import utf8_size
from ...protocol.messages import MESSAGE_BYTES, UNREAD_BYTES, UNREAD_MESSAGES, WINDOW, id_digest
from ...protocol.records import SUCCEEDED
from ...runtime import SERVICE, Call, Kernel, Operation, Scope
from ...serialization.json_text import dump
from ..child import ChildContext

if TYPE_CHECKING:
    from .receiving import Receiver

_LEFT, _CLOSED = "inbox/left", "inbox/closed"


class Unread(NamedTuple):
    position: int
    """Counts the inherited messages, and then the slots."""
    id: str
    body: str
    class_name: str | None
    text: str


class Slot(Operation):
    type = "CALLBACK"
    rank = SERVICE
    suspends_for = TerminationReason.CALLBACK_PENDING
    observed = heeds_token = starts_grace = False

    def launch(self) -> None:
        self.write(self.update("START"))


class Mailbox:
    def __init__(self, kernel: Kernel, scope: Scope, review_soon: Callable[[], None]) -> None:
        self.kernel, self.scope, self._review_soon = kernel, scope, review_soon
        self.slots: list[Slot] = []
        self.taken_in = 0
        """How many slots are answered, with no gap."""
        self.is_opening = True
        self.notes_due = 0
        self._posted: set[str] = set()
        self._is_open = False
        self._unread: deque[Unread] = deque()
        self._unread_bytes = 0
        self._waiters: list[asyncio.Future[None]] = []
        inherited = kernel.envelope.messages if kernel.envelope else []
        self._seen: dict[str, str | None] = dict.fromkeys(kernel.envelope.ids if kernel.envelope else ())
        """Each id's digest, with its body unless a predecessor had that."""
        self._inherited = len(inherited)
        for position, text in enumerate(inherited):
            self._take_in(position, text)
        left = kernel.read_note(_LEFT)
        self._left: dict[str, int | str] | None = None if left is None else json.loads(left)
        for _ in range(sum(record.subtype == kinds.SLOT for record in kernel.records())):
            self._add_slot()
        self._taken_in_before = max(0, len(self.slots) - WINDOW) if self.slots else None
        """At least so many slots were answered when an earlier invocation was last idle."""
        self._latest_event: int | None = None

    @property
    def is_used(self) -> bool:
        return self._is_open or bool(self.slots or self._inherited)

    @property
    def is_closed(self) -> bool:
        """Whether history says that the workflow has closed it."""
        return self.kernel.note(_CLOSED) is not None

    def open(self, scope: Scope, declared: Any) -> Receiver:
        from .receiving import Receiver

        if self.kernel.is_running and (self._is_open or (self._left and self._left["by"] != scope.context.path)):
            raise RuntimeError(
                "An execution has one inbox, and it was opened before. Call ctx.inbox() once, and not in a child "
                "context that may be retried."
            )
        if isinstance(declared, str):
            raise TypeError(f"ctx.inbox() takes the messages' type, not its name. Write ctx.inbox({declared:.100}).")
        self._is_open, self._latest_event = True, self.kernel.deliveries
        for folder in scope.context.lineage():
            if isinstance(folder.owner, ChildContext):
                folder.owner.before_closing += (lambda: self._leave(scope.context.path),)
        self._review_soon()
        return Receiver(self, scope.context, declared)

    def _leave(self, path: str) -> None:
        """A replay will skip the context that read the inbox, so history must say how far it got."""
        if self._left is None:
            read = self._unread[0].position if self._unread else self._inherited + self.taken_in
            self._left = {"by": path, "read": read}
            self.kernel.post_note(_LEFT, kinds.INBOX_LEFT, dump(self._left))

    def close(self) -> None:
        self.stop_opening()
        self.post(_CLOSED, kinds.INBOX_CLOSED, "null")

    def stop_opening(self) -> None:
        self.is_opening = False

    # Slots.

    def open_slots(self) -> None:
        if not self.is_opening or not (self._is_open or self._left) or self.is_closed:
            return
        room = (UNREAD_BYTES - self._unread_size()) // MESSAGE_BYTES
        for _ in range(self.taken_in + min(WINDOW, room, UNREAD_MESSAGES - len(self._unread)) - len(self.slots)):
            self._add_slot()

    def _add_slot(self) -> None:
        number = len(self.slots)
        slot = Slot(Call.at(self.kernel, self.scope, f"inbox/{number}", messages.slot_name(number)), kinds.SLOT)
        slot.followers = (self._on_answer,)
        self.slots.append(slot)
        slot.stand_by()

    def open_ones(self) -> list[Slot]:
        return [slot for slot in self.slots[self.taken_in :] if not slot.settled]

    def _on_answer(self) -> None:
        while self.taken_in < len(self.slots) and (slot := self.slots[self.taken_in]).settled:
            record, position = slot.final_record(), self._inherited + self.taken_in
            self.taken_in, self._latest_event = self.taken_in + 1, self.kernel.deliveries
            if record.status == SUCCEEDED:
                self._take_in(position, record.result)
            elif record.error.get("ErrorType") != kinds.SEAL_ERROR:
                self.refuse(position, None, "Its slot was failed. Send a message as the callback's success.")
        self._review_soon()
        self.wake()

    def _take_in(self, position: int, text: str) -> None:
        letter = messages.read_message(text)
        if letter.id is not None:
            if (digest := id_digest(letter.id)) in self._seen:
                if (first := self._seen[digest]) is not None and input_digest(first) != input_digest(letter.body):
                    self.refuse(position, None, f"Its id, {letter.id!r}, was used before with another body.")
                return
            self._seen[digest] = letter.body
        if letter.id is None or letter.fault is not None:
            self.refuse(position, letter.id, letter.fault or "")
        else:
            self._unread.append(Unread(position, letter.id, letter.body, letter.class_name, text))
            self._unread_bytes += utf8_size(text) + 1

    # Unread messages.

    def unread(self) -> deque[Unread]:
        while not self._is_open and self._left and self._unread and self._unread[0].position < int(self._left["read"]):
            self.take()
        return self._unread

    def _unread_size(self) -> int:
        self.unread()
        return self._unread_bytes

    def take(self) -> Unread:
        taken = self._unread.popleft()
        self._unread_bytes -= utf8_size(taken.text) + 1
        self._review_soon()
        return taken

    def settled_ids(self) -> list[str]:
        """The digests that a successor inherits."""
        unread = {id_digest(each.id) for each in self.unread()}
        return [digest for digest in self._seen if digest not in unread][-messages.INHERITED_IDS :]

    async def change(self) -> None:
        """Waits for an answer to a slot, or for `wake`."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        try:
            await waiter
        finally:
            self._waiters.remove(waiter)

    def wake(self, _reason: str | None = None) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    def was_passed(self) -> bool:
        """Whether the slots show that an earlier invocation ran on from the point that workflow code is at."""
        if (before := self._taken_in_before) is None:
            return False
        if not self._is_open and self._left is None:
            return True
        return self.taken_in < before or (self.taken_in == before and self._latest_event == self.kernel.deliveries)

    # Notes.

    def was_refused(self, position: int) -> bool:
        return self.kernel.note(f"refusal/{position}") is not None

    def refuse(self, position: int, message_id: str | None, reason: str) -> None:
        label = "A message" if message_id is None else f"The message {message_id!r}"
        note = dump({"id": message_id, "reason": reason})
        self.post(f"refusal/{position}", kinds.REFUSAL, note, f"{label} was refused. {reason}")

    def post(self, path: str, subtype: str, payload: str, warning: str | None = None) -> None:
        """Stores a note and logs the warning, unless an earlier invocation did."""
        kernel = self.kernel

        def write() -> None:
            self.notes_due -= 1
            if warning is not None:
                kernel.log.warning("%s", warning)
            kernel.post_note(path, subtype, payload)

        if path not in self._posted and kernel.note(path) is None:
            self._posted.add(path)
            self.notes_due += 1
            kernel.when_live(write)
