"""Operations as the service reports them, and updates as it takes them."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from typing import Any, Final

from .limits import NAME_CHARACTERS

ErrorObject = dict[str, Any]

STARTED: Final = "STARTED"
PENDING: Final = "PENDING"
READY: Final = "READY"
SUCCEEDED: Final = "SUCCEEDED"
FAILED: Final = "FAILED"
CANCELLED: Final = "CANCELLED"
TIMED_OUT: Final = "TIMED_OUT"
STOPPED: Final = "STOPPED"
OUTCOMES: Final = frozenset({SUCCEEDED, FAILED, TIMED_OUT, STOPPED})
"""The final statuses that workflow code is told of. CANCELLED only tidies up a wait that it had left already."""

CANCEL_REQUEST: Final = "CancelRequest"
"""The SubType of the callback that cancels an execution."""

TYPE_NAMES: Final = {
    "EXECUTION": "Execution",
    "STEP": "Step",
    "WAIT": "Wait",
    "CALLBACK": "Callback",
    "CONTEXT": "Context",
    "CHAINED_INVOKE": "ChainedInvoke",
}
STATUS_NAMES: Final = {status: status.title().replace("_", "") for status in (STARTED, CANCELLED, *OUTCOMES)}
"""The type of an event in history is the name of its operation's type, followed by that of its new status."""
DETAILS: Final = {type_: f"{name}Details" for type_, name in TYPE_NAMES.items()}

_NO_DETAILS: dict[str, Any] = {}
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_SHORT_PAYLOAD = 256
_SHORT_UPDATE_BYTES = 6 * _SHORT_PAYLOAD + 1500
"""A character takes at most 6 bytes, and the rest holds the longest ids, name and options. 200 fit in a batch."""

EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
IN_MILLISECONDS: Final = 1
IN_SECONDS: Final = 1000
"""What a timestamp is multiplied by. An invocation's event has them in milliseconds, and API replies in seconds."""


def to_ms(timestamp: float, unit: int = IN_SECONDS) -> int:
    # A float may fall a hair short of the millisecond that it stands for.
    return int(timestamp * unit + 0.001)


def moment(epoch_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=epoch_ms)


class Record:
    """One operation's state in history. Times are epoch milliseconds."""

    __slots__ = ("_details", "_unit", "end_ms", "id", "name", "parent_id", "start_ms", "status", "subtype", "type")

    def __init__(self, wire: dict[str, Any], unit: int) -> None:
        self.id: str = wire["Id"]
        self.type: str = wire["Type"]
        self.status: str = wire["Status"]
        self.subtype: str | None = wire.get("SubType")
        self.name: str | None = wire.get("Name")
        self.parent_id: str | None = wire.get("ParentId")
        start, end = wire["StartTimestamp"], wire.get("EndTimestamp")
        self.start_ms: int = start * unit if type(start) is int else to_ms(start, unit)
        self.end_ms: int = end * unit if type(end) is int else self.start_ms if end is None else to_ms(end, unit)
        self._details: dict[str, Any] = wire.get(DETAILS.get(self.type, "")) or _NO_DETAILS
        self._unit = unit

    @property
    def result(self) -> str:
        """The service may leave out an empty payload."""
        return self._details.get("Result") or ""

    @property
    def input(self) -> str:
        return self._details.get("InputPayload") or ""

    @property
    def error(self) -> ErrorObject:
        return self._details.get("Error") or {}

    @property
    def attempts(self) -> int:
        """How many attempts have finished."""
        return self._details.get("Attempt") or 0

    @property
    def callback_id(self) -> str:
        return self._details.get("CallbackId") or ""

    @property
    def replay_children(self) -> bool:
        return bool(self._details.get("ReplayChildren"))

    @property
    def due_ms(self) -> int | None:
        """When a wait or a retry delay ends."""
        due = self._details.get("ScheduledEndTimestamp") or self._details.get("NextAttemptTimestamp")
        return None if due is None else to_ms(due, self._unit)


def _to_json(value: dict[str, Any]) -> bytes:
    # A lone surrogate becomes its JSON escape.
    return _encode(value).encode("utf-8", "backslashreplace")


def size_bound(update: dict[str, Any]) -> int:
    """At least the bytes that an update adds to a request. Only a large one is encoded to find out."""
    if "Error" in update or len(update.get("Payload", "")) > _SHORT_PAYLOAD:
        return len(_to_json(update)) + 1
    return _SHORT_UPDATE_BYTES


def checkpoint_request(checkpoint_token: str, client_token: str, updates: list[dict[str, Any]]) -> bytes:
    return _to_json({"CheckpointToken": checkpoint_token, "ClientToken": client_token, "Updates": updates})


def wire_name(name: str | None) -> str | None:
    """Escapes and shortens a name to the printable ASCII that the service takes. Different names stay different."""
    if not name:
        return None
    if not (name.isascii() and name.isprintable()):
        name = "".join(char if " " <= char <= "~" else char.encode("unicode_escape").decode() for char in name)
    if len(name) > NAME_CHARACTERS:
        suffix = "~" + hashlib.blake2b(name.encode(), digest_size=6).hexdigest()
        name = name[: NAME_CHARACTERS - len(suffix)] + suffix
    return name
