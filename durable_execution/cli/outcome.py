"""Prints how an execution stands, in one form for `run`, `start` and `list`."""

from __future__ import annotations

import json
import logging
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TextIO

from .common import FAILED, OK, tell

if TYPE_CHECKING:
    from ..client import ExecutionInfo


def summary(info: ExecutionInfo) -> dict[str, Any]:
    return {
        "arn": info.arn,
        "name": info.name,
        "status": info.status,
        "started_at": _iso(info.started_at),
        "ended_at": info.ended_at and _iso(info.ended_at),
    }


def mute_failure_lines() -> None:
    """For `run`, whose progress and outcome tell the same failures in a form that is meant for a person."""
    from ..runtime import is_failure_line

    logging.getLogger("durable_execution").addFilter(lambda record: not is_failure_line(record))


def report_outcome(info: ExecutionInfo, out: TextIO, *, as_json: bool, **more: Any) -> int:
    """Writes an execution's result to `out`, or its error to stderr. Returns the exit code. `more` joins the JSON."""
    from ..client.views import error_line
    from ..testing.root_cause import root_cause

    error = info.error
    root = error and root_cause(error)
    if as_json:
        fields: Any = error and {"type": error.type, "message": error.message, "stack_trace": error.stack_trace}
        if fields and root:
            fields["root_cause"] = {"summary": root.summary, "place": root.place and root.place._asdict()}
        document = {**summary(info), "result": value_of(info.payload), "error": fields, **more}
        print(json.dumps(document, indent=2), file=out)
    elif info.status == "SUCCEEDED":
        print(_printable_json(info.payload or "null"), file=out)
    elif info.status != "RUNNING":
        for line in "\n".join(frame.rstrip("\n") for frame in error.stack_trace).splitlines() if error else ():
            tell(line)
        if root:
            tell(str(root))
        tell(f"The execution ended as {info.status}. {error_line(error)}".rstrip())
    return OK if info.status in ("SUCCEEDED", "RUNNING") else FAILED


def json_line(value: Any) -> str:
    return _printable_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def value_of(payload: str | None) -> Any:
    try:
        return json.loads(payload or "null", parse_constant=str)
    except (ValueError, RecursionError):  # another SDK's serializer may write any text
        return payload


def _printable_json(text: str) -> str:
    """The same JSON value, with what a terminal would act on as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else json.dumps(c)[1:-1] for c in text.replace("\r\n", "\n"))


def _iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
