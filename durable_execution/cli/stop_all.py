"""`stop-all`: ends a function's open executions at once."""

import argparse
import sys
from datetime import UTC, datetime
from functools import partial

from .common import OK, SERVICE, CliError, Subparsers, connect, tell
from .remote import add_remote_parser, add_yes_option, confirm, past_time, report, seconds

_DESCRIPTION = """\
Ends a function's executions at once, with no cleanup. This cannot be undone, so it counts them and asks first.
A TIME is an age, such as 90s, 15m, 12h or 7d, or is in ISO 8601, such as 2026-03-01 or 2026-03-01T09:30+01:00."""


def add_parser(subparsers: Subparsers) -> None:
    from ..client.bulk_stop import STOPPABLE

    summary = "end a function's executions at once, with no cleanup"
    parser = add_remote_parser(subparsers, "stop-all", summary, _DESCRIPTION, _stop_all, directory=False)
    parser.add_argument("function", metavar="FUNCTION", help="a name or ARN; add :VERSION for one version only")
    parser.add_argument(
        "--status", action="append", type=str.upper, choices=STOPPABLE, help="only those with this status"
    )
    parser.add_argument("--until", type=past_time, metavar="TIME", help="only those started before this")
    parser.add_argument("--reason", metavar="TEXT", help="a note for the job, which the executions do not get")
    parser.add_argument("--dry-run", action="store_true", help="only count them")
    parser.add_argument(
        "--timeout", type=seconds, metavar="SECONDS", help="stop waiting for a job after this long, and exit with 3"
    )
    add_yes_option(parser)


def _stop_all(args: argparse.Namespace) -> int:
    try:
        matched, stopped = _count_and_stop(args)
    except TimeoutError as error:
        raise CliError(str(error), SERVICE) from None
    sentence = f"Executions that would be stopped: {matched}." if args.dry_run else f"Executions stopped: {stopped}."
    report(args, {"matched": matched, "stopped": stopped}, sentence)
    return OK


def _count_and_stop(args: argparse.Namespace) -> tuple[int, int]:
    from ..client.bulk_stop import STOPPABLE

    statuses, until = list(dict.fromkeys(args.status or STOPPABLE)), args.until
    if not (args.yes or args.dry_run) and sys.stdin.isatty():
        # An execution that starts while the question is open was not counted, so it must not be stopped.
        now = datetime.now(UTC)
        until = min(until or now, now)
    stop_all = partial(
        connect(args).stop_all,
        args.function,
        status=statuses,
        started_before=until,
        reason=args.reason,
        timeout=args.timeout,
    )
    matched = stop_all(dry_run=True)
    if args.dry_run or not matched:
        return matched, 0
    started = f" that started before {until:%Y-%m-%dT%H:%M:%SZ}" if until else ""
    which = f"every {' or '.join(statuses)} execution of {args.function}{started}"
    confirm(args, f"This stops {which} (about {matched}), for good and with no cleanup.")
    try:
        return matched, stop_all()
    except KeyboardInterrupt:
        tell("The service goes on stopping them. Its CancelDurableExecutionJob call ends that.")
        raise
