"""X-Ray's trace header, `Root=1-TIME-RANDOM;Parent=SPAN;Sampled=1`, in which Lambda carries a trace."""

import re
from typing import NamedTuple

_ROOT = re.compile(r"1-([0-9a-f]{8})-([0-9a-f]{24})", re.IGNORECASE)
_PARENT = re.compile(r"[0-9a-f]{16}", re.IGNORECASE)
_SENDABLE = re.compile(r"[!-~][ -~]{0,8191}")


class TraceHeader(NamedTuple):
    trace_id: int
    span_id: int
    """0 if it names no parent."""
    sampled: bool

    def __str__(self) -> str:
        digits = f"{self.trace_id:032x}"
        return f"Root=1-{digits[:8]}-{digits[8:]};Parent={self.span_id:016x};Sampled={self.sampled:d}"


def read(text: str | None) -> TraceHeader | None:
    fields = _fields(text)
    if (root := _ROOT.fullmatch(fields.get("Root", ""))) is None or not (trace_id := int(root[1] + root[2], 16)):
        return None
    parent = _PARENT.fullmatch(fields.get("Parent", ""))
    return TraceHeader(trace_id, int(parent[0], 16) if parent else 0, fields.get("Sampled") == "1")


def to_send(chosen: object, received: str | None) -> str:
    """Keeps the `Lineage` of the header that was received, by which Lambda detects recursive loops."""
    if isinstance(chosen, str) and "Lineage" not in _fields(chosen) and (lineage := _fields(received).get("Lineage")):
        chosen = f"{chosen};Lineage={lineage}"
    if not (isinstance(chosen, str) and _SENDABLE.fullmatch(chosen) and read(chosen)):
        raise ValueError(f"{chosen!r:.200} is not an X-Ray trace header of at most 8,192 ASCII characters.")
    return chosen


def _fields(text: str | None) -> dict[str, str]:
    return {name: value for name, _, value in (part.strip().partition("=") for part in (text or "").split(";"))}
