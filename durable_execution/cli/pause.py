"""`pause`: holds an execution until `resume`."""

import argparse

from .common import OK, Subparsers, connect
from .outcome import summary
from .remote import add_arn_argument, add_remote_parser, followed, report

_DESCRIPTION = """\
Asks Lambda to invoke an execution no more until `resume`. Its waits, callbacks and invokes go on.
A running invocation ends at its next checkpoint, so the status may change a little later."""


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "pause", "hold an execution until it is resumed", _DESCRIPTION, _pause)
    add_arn_argument(parser)
    parser.add_argument("--reason", metavar="TEXT", help="a note for the history")
    parser.add_argument("--keep-timeout", action="store_true", help="let the execution's timeout run on meanwhile")


def _pause(args: argparse.Namespace) -> int:
    client = connect(args)
    client.pause(args.arn, args.reason, pause_timeout=not args.keep_timeout)
    info = followed(args.arn, client.describe(args.arn))
    report(args, summary(info), f"The execution {info.name} has been asked to pause, and is {info.status}.")
    return OK
