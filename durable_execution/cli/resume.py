"""`resume`: lets a paused execution go on."""

import argparse

from .common import OK, Subparsers, connect
from .outcome import summary
from .remote import add_arn_argument, add_remote_parser, followed, report

_DESCRIPTION = "Lets an execution that is PAUSED or PAUSING go on. The status may change a little later."


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "resume", "let a paused execution go on", _DESCRIPTION, _resume)
    add_arn_argument(parser)
    parser.add_argument("--reason", metavar="TEXT", help="a note for the history")


def _resume(args: argparse.Namespace) -> int:
    client = connect(args)
    client.resume(args.arn, args.reason)
    info = followed(args.arn, client.describe(args.arn))
    report(args, summary(info), f"The execution {info.name} has been asked to resume, and is {info.status}.")
    return OK
