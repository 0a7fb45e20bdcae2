"""One stretch of work on a `map_steps`: from its launch until it ends, is cancelled, or rests."""

from __future__ import annotations

import asyncio
import math
from typing import TYPE_CHECKING, Any, assert_never, cast

from ...batch import BatchItem, BatchItemStatus, CompletionReason, Tally
from ...cancellation import TerminationReason
from ...durations import DELAY_SECONDS, to_seconds
from ...errors import SerializationError
from ...protocol import pages
from ...runtime import Crew, Ending, Item, Operation, Raised, Returned, Stopped
from ...serialization import decode_error
from ..outcomes import error_object, round_trip
from ..step import StepContext
from .backlog import Backlog
from .book import Book
from .reporting import Reporter
from .timing import Deadline, Pace

if TYPE_CHECKING:
    from .map_steps import MapSteps

_IN_PROCESS_SECONDS = 5
"""A longer pause is left to the service. A rest costs two operations, and a replay."""
_SOON = 1e-6
_THREAD_POLL_SECONDS = 0.01


class Shift:
    def __init__(self, operation: MapSteps, stored: list[pages.Page], tally: Tally, *, resumes: bool) -> None:
        self._operation, self._plan, self._tally = operation, operation.plan, tally
        self._kernel, self._resumes = operation.kernel, resumes
        self._crew = crew = Crew(operation)
        self._book = Book(operation, crew, self._proceed, self._give_up)
        self._book.ending = next((page.ending for page in stored if page.ending is not None), None)
        self._backlog = Backlog(len(self._plan.items), stored)
        self._reporter = Reporter(operation, tally, crew.now())
        self._size = min(self._plan.max_concurrency or math.inf, crew.size_for(self._plan.body))
        grace, timeout = self._kernel.options.cancel_grace, self._plan.body.timeout
        self._deadline = Deadline(crew.allowance(), crew.now(), grace, timeout, resumes=resumes)
        self._pace: Pace | None = None
        self._began: dict[Item, float] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._cut_off: asyncio.TimerHandle | None = None
        self._is_stopping = self._is_over = self._awaits_book = self._has_progressed = self._has_queued = False
        self._owes_a_start = resumes
        """Another invocation would have no more time. So one attempt starts however late, or rests would never end."""

    def begin(self) -> None:
        now = self._crew.now()
        if (rate := self._plan.rate) is not None:
            # At a slow rate the pause is a rest. A page marks its credit as spent, in case this invocation crashes.
            is_slow = rate < 1 or now + 2 / rate >= self._deadline.last_start
            self._awaits_book = is_slow and self._operation.has_just_rested()
            self._pace = Pace(rate, now, has_credit=self._awaits_book)
        if self._deadline.cut_off != math.inf:
            self._cut_off = self._crew.after(self._deadline.cut_off - now, self._run_out_of_time)
        self._crew.when_cancelled(self.cancel)
        if self._awaits_book and not self._is_over:
            self._book.save(even_if_empty=True)
        self._proceed()

    # Starting attempts.

    def _proceed(self) -> None:
        """Starts all that may start now, or else ends the shift or waits. Call it after anything has changed."""
        crew, book = self._crew, self._book
        if self._is_over:
            return
        if book.ending is None and self._tally.is_complete:
            book.ending = pages.Ending(CompletionReason.ALL_COMPLETED, self._backlog.started)
        if book.ending is not None or self._is_stopping or crew.is_cancelled:
            if not crew.running:
                self._end()
            return
        if self._awaits_book and book.unstored:
            return
        self._awaits_book = False
        while len(crew.running) < self._size and not book.is_behind and (due_ms := self._backlog.due_ms()) is not None:
            now, now_ms = crew.now(), self._kernel.now_ms()
            at = now + max(0, due_ms - now_ms) / 1000
            if self._pace is not None:
                at = max(at, self._paced(self._pace, now))
            if at > now + _SOON or (now >= self._deadline.last_start and not self._owes_a_start):
                self._wait_until(at, now)
                return
            self._start(*self._backlog.take(now_ms), now)

    def _paced(self, pace: Pace, now: float) -> float:
        """Attempts that queued for a thread would begin together. So one may queue, and counts once it has begun."""
        if self._plan.body.blocking and self._crew.awaits_a_thread:
            self._has_queued = True
            return max(pace.next_at, now + _THREAD_POLL_SECONDS)
        if self._has_queued:
            self._has_queued = False
            pace.count(now)
        return pace.next_at

    def _start(self, index: int, attempt: int, now: float) -> None:
        operation, crew = self._operation, self._crew
        crew.take_up()
        self._owes_a_start = False
        if self._pace is not None:
            self._pace.count(now)
        item = Item(operation, index, attempt)
        self._began[item] = now
        body = self._plan.body._replace(args=(self._plan.items[index],))
        step = StepContext(cast(Operation, item), attempt)
        crew.start(item, body, (step,), operation.variables, self._conclude, self._proceed)

    def _wait_until(self, at: float, now: float) -> None:
        is_too_late = at >= self._deadline.last_start
        if not is_too_late and at < self._alarm_at:
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm, self._alarm_at = self._crew.after(at - now, self._ring), at
        if self._crew.running:
            return
        if is_too_late or at - now > _IN_PROCESS_SECONDS:
            self._book.save()
            if not self._is_over:  # a page that cannot be stored ends it
                self._crew.stand_down(lambda: self._rest_until(at))
        else:
            self._crew.take_up()

    def _ring(self) -> None:
        self._alarm, self._alarm_at = None, math.inf
        self._proceed()

    # Their ends.

    def _conclude(self, item: Item, ending: Ending) -> None:
        began = self._began.pop(item)
        match ending:
            case Stopped():  # it stores nothing, and keeps its number
                self._backlog.put_back(item.item, item.attempt_number - 1, 0)
                return
            case Returned(value=value):
                self._on_value(item, value)
            case Raised(error):
                self._on_error(item, error)
            case _:
                assert_never(ending)
        now, self._has_progressed = self._crew.now(), True
        self._deadline.learn(now - began)
        self._reporter.note_progress(now)

    @property
    def _is_decided(self) -> bool:
        return self._book.ending is not None or self._book.is_closed

    def _on_value(self, item: Item, value: Any) -> None:
        if self._is_decided:  # the result was frozen at the decision
            return
        try:
            if self._plan.keep_results:
                payload, value = round_trip(cast(Operation, item), self._operation.codec, value)
                self._store_result(item, payload)
            else:
                value = None
                self._book.add_result(item.item, None)
        except SerializationError as error:  # another attempt would repeat the effect and fail alike
            self._fail(item, error)
        else:
            self._count(item.item, BatchItemStatus.SUCCEEDED, value, None)

    def _store_result(self, item: Item, payload: str) -> None:
        try:
            self._book.add_result(item.item, payload)
        except SerializationError as error:
            raise SerializationError(f"The result of the {item} cannot be stored. {error}") from None

    def _on_error(self, item: Item, error: Exception) -> None:
        try:
            if not self._is_decided and (delay := self._plan.retry(error, item.attempt_number)) is not None:
                seconds = to_seconds(delay, "The delay that the policy returned", limit=DELAY_SECONDS)
                self._reporter.note_failure(item, error, seconds)
                retry = item.item, item.attempt_number, self._kernel.now_ms() + math.ceil(1000 * seconds)
                self._backlog.put_back(*retry)
                self._book.add_retry(*retry)
                return
        except Exception as policy_error:
            if policy_error is not error:
                policy_error.__cause__ = error
            error = policy_error
        self._fail(item, error)

    def _fail(self, item: Item, error: Exception) -> None:
        self._reporter.note_failure(item, error, None)
        if not self._is_decided:
            self._book.add_error(item.item, stored := error_object(error))
            self._count(item.item, BatchItemStatus.FAILED, None, stored)

    def _count(self, index: int, status: BatchItemStatus, value: Any, error: dict[str, Any] | None) -> None:
        def item() -> BatchItem[Any]:
            return BatchItem(index, f"map-item-{index}", status, value, None if error is None else decode_error(error))

        try:
            reason = self._tally.count(status, item)
        except Exception as fault:
            self._give_up(fault)
        else:
            if reason is not None:
                self._book.ending = pages.Ending(reason, self._backlog.started)
                self._crew.stop(f"the batch ended: {reason}")

    # The end of the shift.

    def cancel(self) -> None:
        self._is_stopping = True
        if self._crew.running:  # they may take their time, or the function may not last
            self._book.save()
        self._proceed()

    def withdraw(self) -> None:
        if not self._is_over:
            self._crew.stop("task cancelled")
            self.cancel()

    def _give_up(self, error: Exception) -> None:
        if self._is_stopping or self._crew.is_cancelled:  # a cancelled operation writes no failure
            self._kernel.log.warning("The %s failed while being cancelled.", self._operation, exc_info=error)
        elif self._operation.context.is_writable():
            self._operation.write(self._operation.update("FAIL", Error=error_object(error)))
        self._is_stopping = self._book.is_closed = True
        self._crew.stop(f"the batch failed with {type(error).__name__}")
        self._proceed()

    def _run_out_of_time(self) -> None:
        if not self._crew.running:
            return
        self._book.save()
        if self._resumes and not self._has_progressed:
            self._reporter.note_too_long(next(iter(self._crew.running)))
            return
        self._crew.stop(TerminationReason.DEADLINE)

    def _rest_until(self, at: float) -> None:
        self._operation.rest_for(at - self._crew.now())
        self._end()

    def _end(self) -> None:
        self._is_over = True
        for timer in (self._alarm, self._cut_off):
            if timer is not None:
                timer.cancel()
        self._book.save(is_last=self._book.ending is not None)
        self._reporter.note_end()
        self._crew.disband()
