"""Keeps the execution's listing in the directory up to date."""

from collections.abc import Callable
from functools import partial

from ...chains.directory import BaseDirectory, Listing
from ...protocol import raw_json
from ...protocol.continuations import Envelope, Origin
from ...protocol.records import STARTED
from ...runtime import Kernel
from .mailbox import Mailbox
from .publisher import Publisher


class Lister:
    """It lists only what history holds. Each invocation writes at least once, which mends a write that was lost."""

    successor: tuple[str, Envelope] | None = None

    def __init__(
        self, kernel: Kernel, directory: BaseDirectory, origin: Origin, mailbox: Mailbox, publisher: Publisher
    ) -> None:
        self._kernel, self._directory, self._origin = kernel, directory, origin
        self._mailbox, self._publisher = mailbox, publisher
        self._generation = kernel.envelope.generation if kernel.envelope else 0
        self._is_new = self._generation > 0
        self._written: int | None = None
        self._is_writing = self._has_failed = False
        self._after: Callable[[], None] | None = None

    def review(self) -> None:
        if self._is_writing or not self._kernel.is_running or self._after is not None:
            return
        is_storing = any(slot.record is None for slot in self._mailbox.open_ones()) or (
            self._publisher.count and self._kernel.note(f"publish/{self._publisher.count - 1}") is None
        )
        if not is_storing and (listing := self._listing(is_ending=False)).revision != self._written:
            self._write(listing, self._is_new, self.review)

    def close(self, then: Callable[[], None]) -> None:
        """Makes the last write, and calls `then`."""
        self._after = then
        if self._is_writing:
            return
        if self.successor is None:
            self._write(self._listing(is_ending=True), self._is_new, then)
        else:
            arn, envelope = self.successor
            self._write(Listing(self._origin, envelope.generation, -1, arn, {}, envelope.published, False), True, then)

    def _listing(self, *, is_ending: bool) -> Listing:
        kernel, mailbox = self._kernel, self._mailbox
        is_closed = is_ending or mailbox.is_closed
        slots = {
            number: slot.record.callback_id
            for number, slot in enumerate(mailbox.slots[mailbox.taken_in :], mailbox.taken_in)
            if slot.record is not None and slot.record.status == STARTED and not is_closed
        }
        note = kernel.read_note(f"publish/{self._publisher.count - 1}")
        published = self._publisher.stored if note is None else raw_json.members(note)["value"]
        revision = len(mailbox.slots) + self._publisher.count + mailbox.is_closed + is_ending
        return Listing(self._origin, self._generation, revision, kernel.arn, slots, published, is_closed)

    def _write(self, listing: Listing, is_new: bool, then: Callable[[], None]) -> None:
        def store() -> str:
            try:
                self._directory._store(listing, is_new=is_new)
            except Exception as error:
                return f"{type(error).__name__}: {error}"
            return ""

        self._is_writing, self._written = True, listing.revision
        done = partial(self._on_written, then)
        self._kernel.transfer(store, done, lambda error: done(str(error)), upload=True)

    def _on_written(self, then: Callable[[], None], error: str) -> None:
        self._is_writing = False
        if not error:
            self._is_new = False
        elif not self._has_failed:
            self._has_failed = True
            self._kernel.log.warning(
                "Could not write to the directory, so senders read history, and its published value may lag. %s", error
            )
            if self._after is None and self._kernel.is_running:
                self._kernel.come_back_later("directory")
        if self._after is not None and then is not self._after:
            self.close(self._after)
        else:
            then()
