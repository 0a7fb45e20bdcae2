"""What a test reads from history."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..protocol.kinds import WAIT_FOR_CALLBACK
from ..protocol.records import IN_SECONDS, OUTCOMES, SUCCEEDED, ErrorObject, Record, moment
from ..serialization import UNDECLARED, decode_error, stored_codec


@dataclass(frozen=True)
class RecordedError:
    """An error as the service holds it."""

    type: str | None
    message: str | None
    data: str | None = field(default=None, repr=False)
    stack_trace: tuple[str, ...] = field(default=(), repr=False)

    @property
    def exception(self) -> Exception:
        """The error rebuilt as its own class with its fields, if that class is loaded."""
        stored = {"ErrorType": self.type, "ErrorMessage": self.message, "ErrorData": self.data}
        return decode_error({**stored, "StackTrace": list(self.stack_trace)})

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


def recorded_error(stored: ErrorObject | None) -> RecordedError | None:
    if not stored:
        return None
    trace = tuple(stored.get("StackTrace") or ())
    return RecordedError(stored.get("ErrorType"), stored.get("ErrorMessage"), stored.get("ErrorData"), trace)


def error_line(error: RecordedError | None) -> str:
    """Its type and message, as far as it has them."""
    return ": ".join(filter(None, (error.type, error.message))) if error else ""


@dataclass(frozen=True)
class RecordedOperation:
    """An operation's state in history. One that was cancelled keeps the status it had, usually STARTED."""

    name: str | None
    type: str
    subtype: str | None
    status: str
    attempts: int
    """How many attempts of a step have finished."""
    payload: str | None = field(repr=False)
    """The result, as it is stored."""
    error: RecordedError | None
    id: str = field(repr=False)
    parent_id: str | None = field(repr=False)
    started_at: datetime = field(repr=False)
    ended_at: datetime | None = field(repr=False)

    @property
    def result(self) -> Any:
        """The payload read as JSON, without its declared type. A callback's answer stays text."""
        if self.type == "CALLBACK" or self.subtype == WAIT_FOR_CALLBACK:
            return self.payload
        return stored_codec(UNDECLARED, None).decode(self.payload) if self.payload else None


def recorded_operation(wire: dict[str, Any]) -> RecordedOperation:
    record = Record(wire, IN_SECONDS)
    return RecordedOperation(
        name=record.name,
        type=record.type,
        subtype=record.subtype,
        status=record.status,
        attempts=record.attempts,
        payload=record.result if record.status == SUCCEEDED else None,
        error=recorded_error(record.error),
        id=record.id,
        parent_id=record.parent_id,
        started_at=moment(record.start_ms),
        ended_at=moment(record.end_ms) if record.status in OUTCOMES or "EndTimestamp" in wire else None,
    )
