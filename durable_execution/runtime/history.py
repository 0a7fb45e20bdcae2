"""The execution's state, as far as this invocation knows it."""

from __future__ import annotations

from typing import Any

from ..protocol.records import IN_MILLISECONDS, Record

_OUR_ENDS = ("STEP", "CONTEXT")


class History:
    """Read from the invocation's event and its further pages, and kept up by checkpoint replies."""

    def __init__(self, event: Any) -> None:
        try:
            self.arn: str = event["DurableExecutionArn"]
            self.first_token: str = event["CheckpointToken"]
            page = event["InitialExecutionState"]
            self.marker: str = page.get("NextMarker") or ""
            self.records = {wire["Id"]: Record(wire, IN_MILLISECONDS) for wire in page.get("Operations") or ()}
            updated = event.get("UpdatedOperationIds")
            self._updated = None if updated is None else frozenset(updated)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(
                "This event is not a durable invocation. Create the function with a DurableConfig and invoke a "
                "version or an alias. To run the handler locally, use durable_execution.testing.LocalRunner."
            ) from error
        self._last_write_ms = 0

    def loaded(self) -> Record:
        """Call when every page is in. Returns the EXECUTION operation."""
        self._last_write_ms = max(
            (record.end_ms if record.type in _OUR_ENDS else record.start_ms for record in self.records.values()),
            default=0,
        )
        for record in self.records.values():
            if record.type == "EXECUTION":
                return record
        raise ValueError("This event is not a durable invocation: its state has no EXECUTION operation.")

    def was_updated(self, record: Record) -> bool:
        """Whether the service changed it while the execution was suspended."""
        return self.is_news(record) if self._updated is None else record.id in self._updated

    def is_news(self, record: Record) -> bool:
        """Whether no earlier invocation saw this completion. It decides only what is logged."""
        if record.type in _OUR_ENDS:
            return False
        if self._updated is None:
            return record.end_ms > self._last_write_ms
        return record.id in self._updated and record.end_ms >= self._last_write_ms
