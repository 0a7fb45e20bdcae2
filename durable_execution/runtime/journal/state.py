"""The execution's state, as far as this invocation knows it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...errors import NonDeterminismError
from ...protocol import ids
from ...protocol.kinds import MARK
from ...protocol.records import IN_MILLISECONDS, Record

if TYPE_CHECKING:
    from ...protocol.continuations import Envelope

_OUR_ENDS = ("STEP", "CONTEXT")


class ExecutionState:
    """The latest record of each operation. It is read from the invocation's event, and kept up by each reply."""

    execution: Record
    input: str
    """What the handler is given. For a successor, that is one part of the execution's input."""
    envelope: Envelope | None = None
    id_format = 1
    refusal: NonDeterminismError | None = None
    """Why this release cannot go on with the execution at all."""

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

    def on_loaded(self) -> None:
        """Call when every page is in."""
        self._last_write_ms = max(
            (record.end_ms if record.type in _OUR_ENDS else record.start_ms for record in self.records.values()),
            default=0,
        )
        if (execution := next((each for each in self.records.values() if each.type == "EXECUTION"), None)) is None:
            raise ValueError("This event is not a durable invocation: its state has no EXECUTION operation.")
        self.execution = execution
        self.loaded = [record for record in self.records.values() if record.type != "EXECUTION"]
        """The other records, as they were when the invocation began."""
        self.subtypes = {record.subtype for record in self.loaded}
        self.input = execution.input
        try:
            self.id_format = ids.format_of(self.loaded)
            if MARK in self.input:
                self._open_envelope()
        except NonDeterminismError as error:
            self.refusal = error

    def _open_envelope(self) -> None:
        from ...protocol.continuations import NewerFormatError, read_envelope
        from ...protocol.qualifiers import execution_name_of

        try:
            self.envelope = read_envelope(self.input, execution_name_of(self.arn))
        except NewerFormatError as error:
            raise NonDeterminismError(str(error)) from None
        if self.envelope is not None:
            self.input = self.envelope.input

    def id_for(self, path: str) -> str:
        """The id of a record that the SDK keeps for itself."""
        return ids.compose(self.id_format, ids.digest(path))

    def unique(self, path: str) -> str:
        if self.id_format == 1:
            return ids.digest(f"{self.execution.id}:{path}")
        # An execution's id comes back when its name is used again, so its start time is mixed in.
        return ids.digest(f"{self.execution.id}:{self.execution.start_ms}:{path}")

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
