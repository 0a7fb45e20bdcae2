"""Warns as an execution nears one of the service's quotas."""

from collections.abc import Callable, Iterable

from ...protocol.limits import EXECUTION_BYTES, EXECUTION_OPERATIONS, MB, utf8_size
from ...protocol.records import OUTCOMES, SUCCEEDED, Record
from .state import ExecutionState

WARN_AT_OPERATIONS = EXECUTION_OPERATIONS * 4 // 5
WARN_AT_BYTES = EXECUTION_BYTES * 4 // 5


class Quotas:
    """Only the invocation that sees a mark passed gives the warning. Later ones start beyond it, and say nothing."""

    def __init__(self, state: ExecutionState, warn: Callable[..., None]) -> None:
        self._state, self._warn = state, warn
        self._operations, self._bytes = usage(state.records.values())
        self._bytes += utf8_size(state.execution.input)
        self._told_of_operations = self._operations >= WARN_AT_OPERATIONS
        self._told_of_bytes = False
        if self._bytes >= WARN_AT_BYTES:
            # Answers to callbacks and invokes can pass the mark while no invocation is running.
            _, unseen = usage(filter(state.is_news, state.records.values()))
            self._told_of_bytes = self._bytes - unseen >= WARN_AT_BYTES
            self._review()

    def count(self, changed: dict[str, Record]) -> None:
        """Call before history takes these records in."""
        known = self._state.records
        operations, size = usage(changed.values())
        if earlier := changed.keys() & known.keys():
            counted_operations, counted_size = usage([known[key] for key in earlier])
            operations, size = operations - counted_operations, size - counted_size
        self._operations += operations
        self._bytes += size
        self._review()

    def _review(self) -> None:
        if self._operations >= WARN_AT_OPERATIONS and not self._told_of_operations:
            self._told_of_operations = True
            self._warn(
                f"This execution has used at least {self._operations:,} of its {EXECUTION_OPERATIONS:,} operations, "
                "retries and polls included, and fails if it needs more. Do more in each step, poll less often, use "
                "map_steps or flat=True, or share the work out with ctx.invoke.",
                extra={"quota": "operations", "quotaUsed": self._operations},
            )
        if self._bytes >= WARN_AT_BYTES and not self._told_of_bytes:
            self._told_of_bytes = True
            self._warn(
                f"This execution has stored about {self._bytes // MB} of its {EXECUTION_BYTES // MB} MB, and fails if "
                "it needs more. Return keys in place of large values, or use S3Offload with a lower threshold.",
                extra={"quota": "bytes", "quotaUsed": self._bytes},
            )


def usage(records: Iterable[Record]) -> tuple[int, int]:
    """The operations and bytes that these records stand for."""
    operations = size = 0
    for record in records:
        attempts = record.attempts
        if attempts < 2 and record.status == SUCCEEDED:  # nearly every record
            operations += 1
            size += len(result) if (result := record.result).isascii() else utf8_size(result)
            continue
        # A retry counts from the moment that it is scheduled.
        operations += max(attempts + (record.status not in OUTCOMES), 1)
        # Only the last poll's state and the last attempt's error are kept, so they stand for the earlier ones.
        size += utf8_size(record.result) * (max(attempts, 1) if record.subtype == "WaitForCondition" else 1)
        if error := record.error:
            size += utf8_size(str(error)) * max(attempts, 1)
    return operations, size
