"""Tells one `map_steps` in a timeline, in a few lines however many pages it has."""

from collections.abc import Iterator

from ..protocol.events import Entry
from ..serialization.faults import clip
from .bulk_jobs import Job, Sample
from .root_cause import where

_LISTED_FAILURES = 10
_ERROR_CHARACTERS = 160


class BulkStory:
    def __init__(self, job: Job) -> None:
        self._job, self._sample = job, Sample(_LISTED_FAILURES)
        self._tenths = self._told_pages = 0
        self._told_others = ""

    def page(self, entry: Entry, *, is_last: bool) -> Iterator[str]:
        """Progress is told at each tenth, with each failure that is listed, and at the first unreadable page."""
        job, was_known = self._job, self._job.is_known
        listed = list(filter(self._sample.takes, job.read(entry)))
        for failure in listed:
            yield f"item {failure.item} failed  {clip(failure.why, _ERROR_CHARACTERS)}{where(failure.error)}"
        tenths = 10 * job.done // (job.total or 1)
        if is_last:
            yield from self.close(job.outcome)
        elif listed or tenths > self._tenths or job.is_known != was_known:
            yield self.progress()
        self._tenths = tenths

    def progress(self) -> str:
        self._told_pages = self._job.pages
        return self._job.progress

    def close(self, words: str) -> Iterator[str]:
        yield from self._others()
        yield f"{words}, {self.progress()}"

    def catch_up(self, *, with_others: bool) -> Iterator[str]:
        """What the pages since the last line have changed."""
        if with_others:
            yield from self._others()
        if self._told_pages < self._job.pages:
            yield self.progress()

    def _others(self) -> Iterator[str]:
        if (others := self._sample.others) != self._told_others:
            self._told_others = others
            yield others
