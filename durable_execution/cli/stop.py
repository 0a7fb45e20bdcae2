"""`stop`: ends an execution at once."""

import argparse

from .common import OK, Subparsers, connect
from .outcome import summary
from .remote import add_arn_argument, add_remote_parser, followed, report, wait_for_end

_DESCRIPTION = """\
Ends an execution at once, with no cleanup; `cancel` lets it clean up. One that has ended is left as it is."""
_READ_LAG_SECONDS = 15


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "stop", "end an execution at once, with no cleanup", _DESCRIPTION, _stop)
    add_arn_argument(parser)
    parser.add_argument("--reason", metavar="TEXT", help="the message of the execution's error")


def _stop(args: argparse.Namespace) -> int:
    client = connect(args)
    info = client.describe(args.arn)
    if running := info.ended_at is None:
        client.stop(args.arn, args.reason)
        info = wait_for_end(client, args.arn, _READ_LAG_SECONDS)
    state = f"is now {info.status}" if running else f"had already ended as {info.status}"
    report(args, summary(followed(args.arn, info)), f"The execution {info.name} {state}.")
    return OK
