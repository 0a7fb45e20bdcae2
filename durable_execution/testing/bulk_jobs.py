"""Reads how far each `map_steps` has come from its pages, and puts that into words.

Nothing here raises: a page may be damaged, or have been left out of the history.
"""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from ..batch import CompletionReason
from ..client.views import RecordedError, error_line, recorded_error
from ..protocol.events import Entry
from ..protocol.ids import STEM, digest, page_path, rest_path
from ..protocol.kinds import MAP_STEPS, PAGE, REST
from ..protocol.limits import BULK_ITEMS
from ..protocol.pages import Page
from ..serialization.faults import clip
from ..serialization.json_text import object_in

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_PARTS = {("STEP", PAGE): page_path, ("WAIT", REST): rest_path}
"""What gives the path of each one's id."""
_COUNTED_KINDS = 5
_KIND_CHARACTERS = 60


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class FailedItem(NamedTuple):
    item: int
    at: float
    """When its page was stored."""
    error: RecordedError | None
    reference: str | None
    """Where its page's errors are, if they were offloaded."""

    @property
    def kind(self) -> str:
        if self.error is None:
            return "unreadable" if self.reference is None else "offloaded"
        return clip(self.error.type or "untyped", _KIND_CHARACTERS)

    @property
    def why(self) -> str:
        if self.error is None:
            return "its error cannot be read" if self.reference is None else f"error offloaded to {self.reference}"
        return error_line(self.error) or "an error with no type or message"


class Job:
    """One `map_steps`, as far as the pages that it was given say."""

    def __init__(self, operation_id: str) -> None:
        self.id = operation_id
        self.total: int | None = None
        self.done = self.pages = 0
        """`done` includes the items that failed."""
        self.failures: list[FailedItem] = []
        self._retrying: set[int] = set()
        self._reason: str | None = None
        self._damaged = self._left_out = 0

    def read(self, entry: Entry) -> list[FailedItem]:
        """Takes in the page of a StepSucceeded, and returns its failures."""
        self.pages += 1
        if entry.payload("Result") is None and entry.left_out("Result"):
            self._left_out += 1
            return []
        try:
            page = self._checked(Page(entry.payload("Result")))
        except _DAMAGE:
            self._damaged += 1
            return []
        self.total, self.done = page.total, self.done + page.successes + len(page.failed)
        self._retrying.update(index for index, _, _ in page.retries)
        for indices in (*page.succeeded, page.failed) if self._retrying else ():
            self._retrying.difference_update(indices)
        if page.ending is not None:
            self._reason = page.ending.reason
            self._retrying.clear()
        place = page.reference and _place(page.reference)
        failures = [
            FailedItem(index, entry.at, error, place) for index, error in zip(page.failed, _errors(page), strict=True)
        ]
        self.failures += failures
        return failures

    def _checked(self, page: Page) -> Page:
        indices = [*page.failed, *(index for index, _, _ in page.retries)]
        if not (
            _are(int, [page.total, *indices])
            and page.total <= BULK_ITEMS
            and self.total in (None, page.total)
            and all(0 <= index < page.total for index in indices)
            and all(0 <= run.start <= run.stop <= page.total for run in page.succeeded)
            and self.done + page.successes + len(page.failed) <= page.total
            and isinstance(page.reference, str | None)
            and (page.ending is None or CompletionReason(page.ending.reason))
        ):
            raise ValueError("The page's members do not fit together.")
        return page

    @property
    def is_known(self) -> bool:
        """Whether every page could be read, so that no failure is missing."""
        return not (self._damaged or self._left_out)

    @property
    def outcome(self) -> str:
        """Its record succeeds whatever became of the items, so that is said only if none can have failed."""
        if self.failures:
            return "had failures"
        is_whole = self.done == self.total or self._reason not in (None, CompletionReason.ALL_COMPLETED)
        return "succeeded" if self.is_known and is_whole else "ended"

    @property
    def progress(self) -> str:
        parts = []
        if self.total is not None:
            parts.append(f"{'' if self.is_known else 'at least '}{self.done:,} of {self.total:,}")
        if self.failures:
            parts.append(f"{len(self.failures):,} failed")
        if self._retrying:
            parts.append(f"{len(self._retrying):,} awaiting retry")
        if self._reason not in (None, CompletionReason.ALL_COMPLETED):
            parts.append(f"ended by {self._reason}")
        for count, fate in ((self._damaged, "damaged"), (self._left_out, "left out of this history")):
            if count:
                parts.append(f"failures unknown in {counted(count, 'page')} {fate}")
        return ", ".join(parts) or "no item stored"


def _place(reference: str) -> str:
    match object_in(reference):
        case {"v": {"bucket": str(bucket), "key": str(key)}}:
            return f"s3://{bucket}/{key}"
    return reference


def _are(kind: type, values: Collection[Any]) -> bool:
    return all(type(value) is kind for value in values)


def _errors(page: Page) -> list[RecordedError | None]:
    """One for each failed item. The indices stand even if the errors are elsewhere, or damaged."""
    with suppress(*_DAMAGE):
        errors = list(page.errors())
        texts = [error.get(key) or "" for error in errors for key in ("ErrorType", "ErrorMessage", "ErrorData")]
        if len(errors) == len(page.failed) and _are(str, texts):
            return [recorded_error(error) for error in errors]
    return [None] * len(page.failed)


class Jobs:
    """Finds the job of each of one execution's events, which it must be given in order.

    The ids of pages and rests follow from their operation's, so this needs no payload.
    """

    def __init__(self) -> None:
        self._known: dict[str, Job] = {}
        self._expected: dict[str, tuple[Job, int]] = {}

    def of(self, entry: Entry) -> Job | None:
        """A page that belongs to no operation is a job by itself, so that its failures are still told."""
        kind = entry.operation_type or "", entry.event.get("SubType", "")
        if kind != ("STEP", MAP_STEPS) and kind not in _PARTS:
            return None
        own_id = entry.event["Id"]
        if own_id in self._known:
            return self._known[own_id]
        if kind not in _PARTS:
            self._known[own_id] = job = Job(own_id)
            for path_of in _PARTS.values():
                self._expect(job, path_of, 0)
        elif (expected := self._expected.pop(own_id[:STEM], None)) is not None:
            self._known[own_id], number = expected
            self._expect(self._known[own_id], _PARTS[kind], number + 1)
        elif entry.operation_type == "STEP":
            self._known[own_id] = Job(own_id)
        return self._known.get(own_id)

    def _expect(self, job: Job, path_of: Callable[[str, int], str], number: int) -> None:
        self._expected[digest(path_of(job.id[:STEM], number))] = job, number


class Sample:
    """Chooses the failures to list: the first `size`, and then the first of each of as many other types of error."""

    def __init__(self, size: int) -> None:
        self._size, self._listed = size, 0
        self._kinds: set[str] = set()
        self._others: Counter[str] = Counter()

    def takes(self, failure: FailedItem) -> bool:
        if self._listed < self._size * (1 if failure.kind in self._kinds else 2):
            self._listed += 1
            self._kinds.add(failure.kind)
            return True
        self._others[failure.kind] += 1
        return False

    @property
    def others(self) -> str:
        """Accounts for every failure that was not taken."""
        commonest, total = self._others.most_common(_COUNTED_KINDS), self._others.total()
        parts = [f"{count:,} {kind}" for kind, count in commonest]
        if rest := total - sum(count for _, count in commonest):
            parts.append(f"{rest:,} of other types")
        return f"{total:,} more failed: {', '.join(parts)}" if total else ""
