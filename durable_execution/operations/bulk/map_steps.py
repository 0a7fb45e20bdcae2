"""The operation. Its record is a step that succeeds with the last page, and earlier pages are notes beside it."""

from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from itertools import chain, repeat
from typing import Any, cast

from ...batch import BatchItem, BatchItemStatus, BatchResult, CompletionReason, Tally
from ...cancellation import TerminationReason
from ...errors import SerializationError
from ...protocol import ids
from ...protocol.kinds import MAP_STEPS
from ...protocol.pages import Page
from ...protocol.records import SUCCEEDED, Record
from ...runtime import Call, Operation, Rest
from ...serialization import Codec
from ..outcomes import read_result, rebuilt_error
from ..stored import StoredOperation
from .plan import Plan
from .shift import Shift


class MapSteps(StoredOperation):
    """Workflow code sees only the final result, so the order in which items end needs no record."""

    type = "STEP"
    has_body = True
    suspends_for = TerminationReason.WAIT_SCHEDULED
    _shift: Shift | None = None

    def __init__(self, call: Call, plan: Plan, codec: Codec) -> None:
        super().__init__(call, MAP_STEPS)
        self.plan, self.codec = plan, codec
        self.offloaded: dict[str, str] = {}
        """The text of each reference that this invocation has made or fetched."""
        self._rest = Rest.last_of(self)
        self._resumes = self.record is not None and not self.is_with_service()

    async def result(self) -> BatchResult[Any]:
        if self.plan.keep_results:
            self.require_storable()
        self.variables = copy_context()
        record = await self.outcome()
        if record.status != SUCCEEDED:
            raise rebuilt_error(self, record.error)
        result = self._result()
        if self.plan.completion is None:
            result.raise_for_errors()
        return result

    # Its pages.

    def page_path(self, number: int) -> str:
        return ids.page_path(self.stem, number)

    def page_records(self) -> list[Record]:
        records: list[Record] = []
        while (record := self.kernel.note(self.page_path(len(records)))) is not None:
            records.append(record)
        return [*records, self.final_record()] if self.status == SUCCEEDED else records

    def _pages(self) -> Iterator[Page]:
        """One at a time, as they may hold a million results."""
        for record in self.page_records():
            page = Page(record.result)
            if page.total != len(self.plan.items):
                raise self.refuse_other_items()
            if page.reference in self.offloaded:
                page.take_in(self.offloaded[page.reference])
            yield page

    def _with_values(self, then: Callable[[], None]) -> None:
        """Calls `then` once all that pages keep in a payload store is here."""
        records = [record for record in self.page_records() if '"offloaded":' in record.result]
        missing = {Page(record.result).reference for record in records} - {None, *self.offloaded}

        def arrived(reference: str, text: str) -> None:
            self.offloaded[reference] = text
            missing.remove(reference)
            if not missing:
                then()

        if not missing:
            then()
        elif self.store is None:
            message = f"The results of the {self} are in a payload store. Give it the serializer that it had."
            self.kernel.termination.fault(SerializationError(message))
        else:
            for reference in cast(list[str], list(missing)):
                self.fetch(reference, partial(arrived, reference))

    def _items_in(self, page: Page) -> Iterator[BatchItem[Any]]:
        payloads, succeeded = page.results(), BatchItemStatus.SUCCEEDED
        if self.plan.keep_results and len(payloads) < page.successes:
            raise self.diverged(f"The {self} began with keep_results=False, so its results are gone. Pass that again.")
        values = map(partial(read_result, self, self.codec), payloads) if self.plan.keep_results else repeat(None)
        for index, value in zip(chain.from_iterable(page.succeeded), values, strict=False):
            yield BatchItem(index, f"map-item-{index}", succeeded, value)
        for index, error in zip(page.failed, page.errors(), strict=True):
            yield BatchItem(index, f"map-item-{index}", BatchItemStatus.FAILED, None, rebuilt_error(self, error))

    def _result(self) -> BatchResult[Any]:
        items: list[Any] = [None] * len(self.plan.items)
        for page in self._pages():
            for item in self._items_in(page):
                items[item.index] = item
        assert page.ending is not None
        reason, started = CompletionReason(page.ending.reason), page.ending.started
        for index in () if reason is CompletionReason.ALL_COMPLETED else range(len(items)):
            if items[index] is None:
                status = BatchItemStatus.CANCELLED if index < started else BatchItemStatus.SKIPPED
                items[index] = BatchItem(index, f"map-item-{index}", status)
        return BatchResult(tuple(items), reason)

    def deliver(self) -> None:
        if self.status == SUCCEEDED:
            self._with_values(partial(Operation.deliver, self))
        else:
            Operation.deliver(self)

    # Its work.

    def launch(self) -> None:
        self.announce()
        if callable(self.plan.completion):  # it is shown the items that earlier invocations finished
            self.begin_work()
            self._with_values(self._begin_after_download)
        else:
            self._begin_shift()

    def _begin_after_download(self) -> None:
        if not self.settled:
            self._begin_shift()
        self.end_work()

    def _begin_shift(self) -> None:
        pages, tally = list(self._pages()), Tally(self.plan.completion, len(self.plan.items))
        for page in pages:
            try:
                tally.restore(page.successes, len(page.failed), partial(self._items_in, page))
            except SerializationError as error:
                self.kernel.termination.fault(error)
                return
        self._shift, self._resumes = Shift(self, pages, tally, resumes=self._resumes), False
        self._shift.begin()

    def withdraw(self) -> None:
        if self._shift is not None and self.kernel.is_running:
            self._shift.withdraw()
        super().withdraw()

    # Its rests.

    def rest_for(self, seconds: float) -> None:
        self._rest = Rest(self, 0 if self._rest is None else self._rest.number + 1)
        self._rest.begin(seconds)

    def has_just_rested(self) -> bool:
        """Whether history shows that no attempt has started since the last rest began."""
        rest, pages = None if self._rest is None else self._rest.record, self.page_records()
        return rest is not None and not (pages and pages[-1].start_ms >= rest.end_ms)

    def is_with_service(self) -> bool:
        return self._rest is not None and self._rest.is_running

    def on_left_open(self) -> None:
        if self._rest is not None:
            self._rest.give_up()
