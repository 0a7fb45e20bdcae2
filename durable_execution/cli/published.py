"""`published`: prints what a workflow last gave to `ctx.publish`."""

import argparse

from .common import OK, Subparsers, connect, print_json, tell
from .outcome import json_line
from .remote import add_arn_argument, add_remote_parser

_DESCRIPTION = """\
Prints, as JSON, what an execution or the one that it has continued as last gave to ctx.publish(), or else null.
The workflow is not invoked, and may have ended."""


def add_parser(subparsers: Subparsers) -> None:
    add_arn_argument(add_remote_parser(subparsers, "published", "print a workflow's state", _DESCRIPTION, _published))


def _published(args: argparse.Namespace) -> int:
    value = connect(args).published(args.arn)
    if value is None:
        tell("The workflow has published no value.")
    if args.json:
        print_json({"published": value})
    else:
        print(json_line(value))
    return OK
