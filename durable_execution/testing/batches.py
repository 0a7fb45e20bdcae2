"""Reads what became of the items of a map or a parallel from its result, which succeeds whatever they did.

Nothing here raises: the result may be another SDK's or serializer's, be in S3, or have been left out of the history.
"""

from collections import Counter
from typing import Any, NamedTuple

from ..client.views import RecordedError, error_line, recorded_error
from ..protocol import kinds
from ..serialization.json_text import object_in
from .bulk_jobs import counted
from .readable import readable_value

MEMBERS = {kinds.MAP: "item", kinds.PARALLEL: "branch"}
"""What the members of each kind of batch are called."""
_STATES = ("failed", "succeeded", "cancelled", "left open")
"""Failures come first, as a line may be cut."""


class Member(NamedTuple):
    state: str
    result: str | None
    error: RecordedError | None


class Batch(NamedTuple):
    members: list[Member]
    reason: str

    def count_of(self, state: str) -> int:
        return sum(member.state == state for member in self.members)

    @property
    def summary(self) -> str:
        counts = Counter(member.state for member in self.members)
        parts = [f"{counts[state]:,} {state}" for state in _STATES if counts[state]]
        early = "" if self.reason in ("", "ALL_COMPLETED") else f" ({self.reason})"
        return (", ".join(parts) or counted(0, "item")) + early

    def lines(self, noun: str) -> list[str]:
        return [
            f"{noun} {index}: {member.state}  {error_line(member.error) or readable_value(member.result or '')}".strip()
            for index, member in enumerate(self.members)
        ]


def batch_in(result: str | None) -> Batch | None:
    """This SDK's result, or that of AWS's SDKs."""
    match object_in(result or ""):
        case {"reason": str(reason), "items": list(items), **others} if not others:
            pairs = items
        case {"all": list(items), **others} if all(isinstance(item, dict) for item in items):
            reason = str(others.get("completionReason", ""))
            pairs = [[item.get("status"), item.get("error")] for item in items]
        case _:
            return None
    members = [member for pair in pairs if (member := _member(pair)) is not None]
    return Batch(members, reason) if len(members) == len(pairs) else None


def failures_counted_in(result: str | None) -> int:
    """AWS's SDKs store only counts in place of a large result."""
    count = (object_in(result or "") or {}).get("failureCount")
    return count if type(count) is int and count > 0 else 0


def _member(pair: Any) -> Member | None:
    match pair:
        case ["FAILED", dict(stored)]:
            error = {key: stored[key] for key in ("ErrorType", "ErrorMessage", "ErrorData") if _is_text(stored, key)}
            trace = stored.get("StackTrace")
            return Member("failed", None, recorded_error(error | {"StackTrace": trace if type(trace) is list else []}))
        case ["SUCCEEDED" | "FAILED" | "CANCELLED" as status, stored]:
            return Member(status.lower(), stored if isinstance(stored, str) else None, None)
        case ["STARTED", _]:
            return Member("left open", None, None)
    return None


def _is_text(stored: dict[str, Any], key: str) -> bool:
    return isinstance(stored.get(key), str)
