"""What the map and parallel handlers say about a finished batch."""

from typing import Any

from durable_execution import BatchItemStatus, BatchResult

Report = dict[str, str | int]


def counts(batch: BatchResult[Any]) -> Report:
    """How many items succeeded, out of those that started."""
    started = [item for item in batch.items if item.status != BatchItemStatus.SKIPPED]
    return {"successCount": len(batch.results), "totalCount": len(started)}


def ending(batch: BatchResult[Any]) -> Report:
    """The counts, and why the batch ended."""
    return counts(batch) | {"completionReason": batch.reason.value}


def failures(batch: BatchResult[Any]) -> Report:
    """The ending, and how many items failed."""
    return ending(batch) | {"failureCount": len(batch.errors)}


def verdict(batch: BatchResult[Any]) -> Report:
    """The failures, and a status that any one of them turns to FAILED."""
    return failures(batch) | {"status": "FAILED" if batch.errors else "SUCCEEDED"}
