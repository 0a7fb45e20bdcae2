"""What `ctx.parallel`, `ctx.map` and `ctx.map_steps` take and return."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, TypeVar, cast, overload

from .cancellation import CancellationToken

T = TypeVar("T", covariant=True)


class Branch(Generic[T]):
    """A branch of `ctx.parallel` with arguments, a name, or a token that cancels it alone.

    A replay must give the same branches. One that its own token cancels counts as neither a success nor a failure.

    ```python
    await ctx.parallel([Branch(fulfil, "A-1", name="books"), Branch(fulfil, "A-2", name="toys")])
    ```
    """

    @overload
    def __init__(
        self,
        body: Callable[..., Awaitable[T]],
        /,
        *args: Any,
        name: str | None = None,
        token: CancellationToken | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self, body: Callable[..., T], /, *args: Any, name: str | None = None, token: CancellationToken | None = None
    ) -> None: ...
    def __init__(
        self, body: Callable[..., Any], /, *args: Any, name: str | None = None, token: CancellationToken | None = None
    ) -> None:
        self._body = body
        self._args = args
        self._name = name
        self._token = token


class CompletionReason(StrEnum):
    """Why a batch ended."""

    ALL_COMPLETED = "ALL_COMPLETED"
    MIN_SUCCESSFUL_REACHED = "MIN_SUCCESSFUL_REACHED"
    FAILURE_TOLERANCE_EXCEEDED = "FAILURE_TOLERANCE_EXCEEDED"
    CUSTOM_COMPLETION = "CUSTOM_COMPLETION"
    """The function that was given as `completion=` returned True."""


@dataclass(frozen=True)
class Completion:
    """When a batch ends early. A tolerance trips only when it is exceeded; the percentage is of all items.

    Failures do not end a batch that has no tolerance set, so `Completion()` runs everything.

    An early end cancels the running items, and never starts the queued ones. A replay comes to the same decision.

    ```python
    batch = await ctx.map(["A-1", "A-2", "A-3"], fulfil, completion=Completion(min_successful=1))
    assert batch.reason == CompletionReason.MIN_SUCCESSFUL_REACHED
    ```
    """

    min_successful: int | None = None
    tolerated_failures: int | None = None
    tolerated_failure_percent: float | None = None

    def __post_init__(self) -> None:
        require_count(self.min_successful, "min_successful", 1)
        require_count(self.tolerated_failures, "tolerated_failures", 0)
        percent = self.tolerated_failure_percent
        if percent is not None and (type(percent) not in (int, float) or not 0 <= percent <= 100):
            raise ValueError(f"tolerated_failure_percent must be a number from 0 to 100, or None, not {percent!r}.")


def require_count(value: object, what: str, least: int) -> None:
    if value is not None and (not isinstance(value, int) or isinstance(value, bool) or value < least):
        raise ValueError(f"{what} must be a whole number of {least} or more, or None, not {value!r}.")


def _decide(rule: Completion, succeeded: int, failed: int, total: int) -> CompletionReason | None:
    """Why the batch ends now, if the rule ends it."""
    too_many = rule.tolerated_failures is not None and failed > rule.tolerated_failures
    percent = rule.tolerated_failure_percent
    if too_many or (percent is not None and failed * 100 / total > percent):
        return CompletionReason.FAILURE_TOLERANCE_EXCEEDED
    # When the last item reaches the minimum, AWS's SDK reports that all completed.
    if rule.min_successful is not None and succeeded >= rule.min_successful and succeeded + failed < total:
        return CompletionReason.MIN_SUCCESSFUL_REACHED
    return None


class BatchItemStatus(StrEnum):
    """How an item stood when its batch was decided."""

    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    """Stopped by its own token, or still running when the batch ended."""
    SKIPPED = "SKIPPED"
    """Still queued when the batch ended."""


@dataclass(frozen=True, eq=False)
class BatchItem(Generic[T]):
    """One branch's outcome. `result` is set only if it succeeded, and `error` only if it failed."""

    index: int
    name: str
    status: BatchItemStatus
    result: T | None = None
    error: Exception | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BatchItem) and self._comparable() == other._comparable()

    def __hash__(self) -> int:
        return hash((self.index, self.name, self.status))

    def _comparable(self) -> tuple[Any, ...]:
        # Each run rebuilds the errors, and exceptions compare by identity.
        return self.index, self.name, self.status, self.result, type(self.error), str(self.error)


@dataclass(frozen=True)
class BatchResult(Generic[T]):
    """Every item in index order, as it stood when the batch was decided, and the `reason` that it ended.

    A replay gives an equal result. An item that was cancelled or skipped is in `items`, but in neither `results` nor
    `errors`.

    ```python
    batch = await ctx.map(["A-1", "A-2"], fulfil, completion=Completion())
    for item in batch.items:
        ctx.logger.info("%s is %s: %s", item.name, item.status, item.error or item.result)
    ```
    """

    items: tuple[BatchItem[T], ...]
    reason: CompletionReason

    @property
    def results(self) -> list[T]:
        """The results of the items that succeeded."""
        return [cast(T, item.result) for item in self.items if item.status == BatchItemStatus.SUCCEEDED]

    @property
    def errors(self) -> list[Exception]:
        """The errors of the items that failed."""
        return [item.error for item in self.items if item.error is not None]

    def raise_for_errors(self) -> None:
        """Raises the first failed item's error, as its own class. If none failed, it does nothing.

        A replay raises the same error. An item that was cancelled has not failed.

        ```python
        batch = await ctx.map(["A-1", "A-2"], fulfil, completion=Completion())  # lets every item finish
        batch.raise_for_errors()
        ```
        """
        if errors := self.errors:
            note = f"{len(errors)} of the batch's {len(self.items)} items failed; this is the first."
            if len(errors) > 1 and note not in getattr(errors[0], "__notes__", ()):
                errors[0].add_note(note)
            raise errors[0]


class BatchProgress(Generic[T]):
    """What a function that is given as `completion=` decides by."""

    def __init__(self, total: int, succeeded: int, failed: int, finished: Sequence[BatchItem[T]]) -> None:
        self.total = total
        self.succeeded = succeeded
        self.failed = failed
        self.finished = finished
        """The items that have succeeded or failed. The last one has just done so."""


CompletionRule = Callable[[BatchProgress[Any]], object]
_FAIL_FAST = Completion(tolerated_failures=0)


class Tally:
    """Counts a batch's outcomes, and applies its `completion=`. Items are made only for a function to look at."""

    def __init__(self, rule: Completion | CompletionRule | None, total: int) -> None:
        self._rule, self.total = _FAIL_FAST if rule is None else rule, total
        self.succeeded = self.failed = 0
        self._finished: list[BatchItem[Any]] = []

    @property
    def is_complete(self) -> bool:
        return self.succeeded + self.failed == self.total

    def restore(self, succeeded: int, failed: int, items: Callable[[], Iterable[BatchItem[Any]]]) -> None:
        """Takes in outcomes that an earlier invocation has applied the rule to."""
        self.succeeded += succeeded
        self.failed += failed
        if not isinstance(self._rule, Completion):
            self._finished += items()

    def count(self, status: BatchItemStatus, item: Callable[[], BatchItem[Any]]) -> CompletionReason | None:
        """Why the batch ends now, if it does. It raises what the user's function does."""
        if status is BatchItemStatus.SUCCEEDED:
            self.succeeded += 1
        else:
            self.failed += 1
        if isinstance(self._rule, Completion):
            return _decide(self._rule, self.succeeded, self.failed, self.total)
        self._finished.append(item())
        is_enough = self._rule(BatchProgress(self.total, self.succeeded, self.failed, self._finished))
        if isinstance(is_enough, Coroutine):  # it would count as true
            is_enough.close()
            raise TypeError("completion= returned a coroutine. It must decide at once, and return True or False.")
        return CompletionReason.CUSTOM_COMPLETION if is_enough else None
