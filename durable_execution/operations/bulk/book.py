"""Fills pages with outcomes, and stores them in order."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ...errors import SerializationError
from ...protocol.kinds import PAGE
from ...protocol.limits import EXECUTION_BYTES, MB, utf8_size
from ...protocol.pages import PAGE_BYTES, Draft, Ending
from ...protocol.records import ErrorObject
from ...runtime import Crew
from ..outcomes import is_oversized

if TYPE_CHECKING:
    from .map_steps import MapSteps

_OFFLOADED_BYTES = 4 * MB
_MOST_UNSTORED = 4
_MOST_BYTES = EXECUTION_BYTES - 5 * MB
"""At the quota the service would end the execution, and no handler of errors or undo step would run."""
_PAGES_TO_DOUBLE = 500
"""The time between pages doubles after so many. So a day's job writes 3,500, and a crash costs a 700th of it."""


class _Sheet:
    """A page on its way to history. It has no payload while its values are being uploaded."""

    payload: str | None = None

    def __init__(self, draft: Draft, ending: Ending | None, *, is_last: bool) -> None:
        self.draft, self.ending, self.is_last = draft, ending, is_last


class Book:
    ending: Ending | None = None
    """Once this is set, the next page says so. A crash can then neither lose the decision nor change it."""
    is_closed = False
    """Once this is set, nothing more is stored."""

    def __init__(
        self, operation: MapSteps, crew: Crew, on_stored: Callable[[], None], on_fault: Callable[[Exception], None]
    ) -> None:
        self._operation, self._crew, self._on_stored, self._on_fault = operation, crew, on_stored, on_fault
        self._store = operation.store
        self._draft = self._new_draft()
        self._queue: deque[_Sheet] = deque()
        self._pages = len(records := operation.page_records())
        self._bytes = sum(utf8_size(record.result) for record in records)
        self._timer: asyncio.TimerHandle | None = None
        self.unstored = 0

    def _new_draft(self) -> Draft:
        return Draft(None if self._store is None else _OFFLOADED_BYTES)

    @property
    def is_behind(self) -> bool:
        """Whether items must wait for the service, or memory would fill with what a crash can lose."""
        return self.unstored >= _MOST_UNSTORED

    def add_result(self, index: int, payload: str | None) -> None:
        """Raises `SerializationError` if no page could hold it."""
        if not self._draft.add_result(index, payload):
            if not self._new_draft().add_result(index, payload):
                raise SerializationError(
                    f"It is {utf8_size(payload or ''):,} bytes, and a page holds at most {PAGE_BYTES:,}, in which "
                    "quotes count twice. Return a key to the data, or use the serializer S3Offload."
                )
            self.save()
            self._draft.add_result(index, payload)
        self._save_later()

    def add_error(self, index: int, error: ErrorObject) -> None:
        while not self._draft.add_error(index, error):
            self.save()
        self._save_later()

    def add_retry(self, index: int, attempts: int, due_ms: int) -> None:
        while not self._draft.add_retry(index, attempts, due_ms):
            self.save()
        self._save_later()

    def _save_later(self) -> None:
        if self._timer is None:
            seconds = self._operation.plan.save_every * 2 ** (self._pages / _PAGES_TO_DOUBLE)
            self._timer = self._crew.after(seconds, self.save)

    def save(self, *, even_if_empty: bool = False, is_last: bool = False) -> None:
        """The last page is the operation's own outcome."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self.is_closed or not (self._draft or even_if_empty or is_last):
            return
        sheet, self._draft = _Sheet(self._draft, self.ending, is_last=is_last), self._new_draft()
        self._queue.append(sheet)
        self.unstored += 1
        self._operation.begin_work()
        values = sheet.draft.values()
        payload = self._write(sheet, values, None)
        if self._store is not None and (
            is_oversized(payload) or (values != "{}" and self._store._should_store(values))
        ):
            uploaded = partial(self._on_uploaded, sheet, values)
            failed = partial(self._on_upload_failed, sheet)
            self._operation.kernel.transfer(partial(self._store._store, values), uploaded, failed, upload=True)
        else:
            self._send(sheet, payload)

    def _write(self, sheet: _Sheet, values: str | None, reference: str | None) -> str:
        return sheet.draft.write(self._operation.stem, len(self._operation.plan.items), sheet.ending, values, reference)

    def _on_uploaded(self, sheet: _Sheet, values: str, reference: str) -> None:
        self._operation.offloaded[reference] = values
        self._send(sheet, self._write(sheet, None, reference))

    def _on_upload_failed(self, sheet: _Sheet, error: SerializationError) -> None:
        if not self.is_closed:
            self._on_fault(SerializationError(f"The results of the {self._operation} cannot be stored. {error}"))
        self._send(sheet, "")

    def _send(self, sheet: _Sheet, payload: str) -> None:
        """Pages are found by counting, so one whose upload was quicker waits for those before it."""
        sheet.payload, operation = payload, self._operation
        while self._queue and (payload_now := self._queue[0].payload) is not None:
            is_last = self._queue.popleft().is_last
            if self._bytes > _MOST_BYTES and not self.is_closed:
                self._on_fault(self._overflow_error())
            if self.is_closed or not operation.context.is_writable():
                self._stored()
            elif is_last:
                operation.write(operation.update("SUCCEED", Payload=payload_now))
                self._stored()
            else:
                self._crew.post(operation.page_path(self._pages), PAGE, payload_now, self._stored)
                self._pages += 1
                self._bytes += utf8_size(payload_now)

    def _overflow_error(self) -> SerializationError:
        return SerializationError(
            f"The outcomes of the {self._operation} have filled {self._bytes // MB} of the execution's "
            f"{EXECUTION_BYTES // MB} MB. Use the serializer S3Offload, pass keep_results=False, or tolerate fewer "
            "failures."
        )

    def _stored(self) -> None:
        self.unstored -= 1
        self._on_stored()
        self._operation.end_work()
