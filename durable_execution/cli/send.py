"""`send`: puts a message in a workflow's inbox."""

import argparse

from .common import OK, Subparsers, connect
from .messaging import add_message_options, delivery, read_message
from .remote import add_remote_parser, report

_DESCRIPTION = """\
Puts a message in the inbox of an execution, or of the one that it has continued as, and prints the message's id.
It does not wait for the workflow to read it: `ask` does. With the same --id, a script can safely repeat the command."""


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "send", "put a message in a workflow's inbox", _DESCRIPTION, _send)
    add_message_options(parser, 30, "the inbox to open or have room")


def _send(args: argparse.Namespace) -> int:
    message_id, body = read_message(args)
    with delivery(message_id):
        connect(args).send(args.arn, body, id=message_id, timeout=args.timeout)
    report(args, {"id": message_id}, message_id)
    return OK
