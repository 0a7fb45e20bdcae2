"""What the log says of a `map_steps`."""

from ...batch import Tally
from ...runtime import Item, Operation, log_failed_attempt
from ..outcomes import error_object

_PROGRESS_SECONDS = 30
_LOGGED_FAILURES = 100
"""In one invocation. A million stack traces would cost more than the job."""


class Reporter:
    def __init__(self, operation: Operation, tally: Tally, now: float) -> None:
        self._operation, self._tally, self._log = operation, tally, operation.kernel.log
        self._due = now + _PROGRESS_SECONDS
        self._failures = 0
        self._has_reported = False

    def note_progress(self, now: float) -> None:
        if now >= self._due:
            self._due, self._has_reported = now + _PROGRESS_SECONDS, True
            self._report()

    def note_end(self) -> None:
        if self._has_reported or self._failures > _LOGGED_FAILURES:
            self._report()

    def _report(self) -> None:
        tally = self._tally
        counts = {"itemsTotal": tally.total, "itemsSucceeded": tally.succeeded, "itemsFailed": tally.failed}
        self._log.logger(self._operation).info(
            "The %s has finished %s of %s items, of which %s failed.",
            self._operation,
            *(f"{count:,}" for count in (tally.succeeded + tally.failed, tally.total, tally.failed)),
            extra={**counts, "attemptsFailed": self._failures},
        )

    def note_failure(self, item: Item, error: Exception, retry_seconds: float | None) -> None:
        self._failures += 1
        if self._failures <= _LOGGED_FAILURES:
            seconds = retry_seconds and round(retry_seconds, 3)
            log_failed_attempt(self._log, item, item.attempt_number, error_object(error), seconds, undoes=False)
        elif self._failures == _LOGGED_FAILURES + 1:
            self._log.logger(self._operation).warning(
                "More attempts of the %s fail. This invocation only counts them from here on.", self._operation
            )

    def note_too_long(self, item: Item) -> None:
        self._log.logger(item, item.attempt_number).error(
            "The %s has had a whole invocation, and the function is about to time out. Pass timeout= to "
            "ctx.map_steps(), or raise the function's timeout.",
            item,
        )
