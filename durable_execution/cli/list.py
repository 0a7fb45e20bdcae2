"""`list`: a function's executions."""

from __future__ import annotations

import argparse
import re
import sys
from itertools import islice
from typing import TYPE_CHECKING

from ..terminal import safe_text
from .common import OK, Subparsers, connect, print_json, tell
from .outcome import summary
from .remote import UNITS, add_remote_parser, past_time

if TYPE_CHECKING:
    from ..client import ExecutionInfo

_DESCRIPTION = """\
Lists a function's executions, newest first. Times are in UTC.
A TIME is an age, such as 90s, 15m, 12h or 7d, or is in ISO 8601, such as 2026-03-01 or 2026-03-01T09:30+01:00."""


def add_parser(subparsers: Subparsers) -> None:
    from ..client.info import STATUSES

    parser = add_remote_parser(subparsers, "list", "list a function's executions", _DESCRIPTION, _list, directory=False)
    parser.add_argument(
        "function", metavar="FUNCTION", help="a name or ARN; add :VERSION or :ALIAS for one version only"
    )
    parser.add_argument(
        "--status",
        action="append",
        type=str.upper,
        choices=STATUSES,
        metavar="STATUS",
        help=f"only those with this status; may be repeated ({', '.join(STATUSES)})",
    )
    parser.add_argument("--name", help="only those with this name")
    parser.add_argument("--since", type=past_time, metavar="TIME", help="only those started after this")
    parser.add_argument("--until", type=past_time, metavar="TIME", help="only those started before this")
    parser.add_argument("--oldest-first", action="store_true", help="reverse the order")
    parser.add_argument("--limit", type=_limit, default=50, metavar="N", help="at most N, or 0 for all (default: 50)")


def _list(args: argparse.Namespace) -> int:
    executions = connect(args).list(
        args.function,
        status=args.status,
        name=args.name,
        started_after=args.since,
        started_before=args.until,
        oldest_first=args.oldest_first,
    )
    shown = list(islice(executions, args.limit or None))
    if args.json:
        print_json([summary(info) for info in shown])
    elif shown:
        _print_table([("NAME", "STATUS", "STARTED", "TOOK", "ARN"), *map(_row, shown)])
    else:
        tell("There are no such executions.")
    if next(executions, None) is not None:
        sys.stdout.flush()
        tell(f"There are more than these {len(shown)}. Pass --limit 0 for all.")
    return OK


def _row(info: ExecutionInfo) -> tuple[str, ...]:
    took = "-" if info.ended_at is None else _span((info.ended_at - info.started_at).total_seconds())
    return tuple(map(safe_text, (info.name, info.status, f"{info.started_at:%Y-%m-%dT%H:%M:%SZ}", took, info.arn)))


def _span(seconds: float) -> str:
    unit = next((unit for unit, size in UNITS.items() if seconds >= size), "s")
    return f"{seconds / UNITS[unit]:.1f}{unit}"


def _print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _limit(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count, or 0 for all")
    return int(text)
