"""How an execution stands, and which callbacks it waits for."""

from dataclasses import dataclass, field
from datetime import datetime

from ..chains.reader import OPEN_STATUSES
from ..protocol.continuations import read_envelope, read_pointer, unescape
from ..protocol.kinds import SLOT
from ..protocol.records import CANCEL_REQUEST, moment, to_ms, wire_name
from .state import Wire, unanswered
from .views import RecordedError, recorded_error

STATUSES = (*OPEN_STATUSES, "SUCCEEDED", "FAILED", "TIMED_OUT", "STOPPED", "DELETING")


@dataclass(frozen=True, kw_only=True)
class ExecutionInfo:
    """An execution at one moment. A listing leaves `input`, `payload` and `error` as None."""

    arn: str
    name: str
    status: str
    """RUNNING (also while suspended), PAUSING, PAUSED, SUCCEEDED, FAILED, TIMED_OUT, STOPPED or DELETING."""
    started_at: datetime
    ended_at: datetime | None
    input: str | None = field(default=None, repr=False)
    """The input, as JSON text."""
    payload: str | None = field(default=None, repr=False)
    """The result, as JSON text."""
    error: RecordedError | None = None
    successor: str | None = None
    """The ARN of the execution that it continued as. Such an execution has SUCCEEDED, and has no `payload`."""

    @property
    def cancelled(self) -> bool:
        """Whether a cancel ended it. The service has no status for that, and says FAILED."""
        return self.status == "FAILED" and self.error is not None and self.error.type == "ExecutionCanceled"


def execution_info(wire: Wire) -> ExecutionInfo:
    """From GetDurableExecution's reply or an entry of a listing, with timestamps in epoch seconds."""
    arn, name, result = wire["DurableExecutionArn"], wire["DurableExecutionName"], wire.get("Result")
    envelope, successor = read_envelope(wire.get("InputPayload"), name), read_pointer(result, arn)
    return ExecutionInfo(
        arn=arn,
        name=name,
        status=wire["Status"],
        started_at=moment(to_ms(wire["StartTimestamp"])),
        ended_at=moment(to_ms(wire["EndTimestamp"])) if wire.get("EndTimestamp") else None,
        input=wire.get("InputPayload") if envelope is None else envelope.input,
        payload=None if successor else result and unescape(result, arn),
        successor=successor,
        error=recorded_error(wire.get("Error")),
    )


@dataclass(frozen=True)
class CallbackInfo:
    """A callback that waits for its answer."""

    id: str
    name: str | None


def open_callbacks(operations: list[Wire], name: str | None) -> list[CallbackInfo]:
    """Names are in start order, and the newest callback of each is first. The SDK's own are left out."""
    by_name: dict[str | None, list[Wire]] = {}
    for wire, label in unanswered(operations):
        wanted = name is None or label == wire_name(name)
        if wanted and wire["Type"] == "CALLBACK" and wire.get("SubType") not in (CANCEL_REQUEST, SLOT):
            by_name.setdefault(label, []).append(wire)
    # One that the workflow gave up on stays open. Those that it opened together keep their order.
    return [
        CallbackInfo(wire["CallbackDetails"]["CallbackId"], label)
        for label, namesakes in by_name.items()
        for wire in sorted(namesakes, key=lambda wire: -wire["StartTimestamp"])
    ]
