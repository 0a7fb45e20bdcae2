"""`ask`: sends a message, and prints the workflow's reply."""

import argparse

from .common import OK, Subparsers, connect, print_json
from .messaging import add_message_options, delivery, read_message
from .outcome import json_line
from .remote import add_remote_parser

_DESCRIPTION = """\
Sends a message to an execution, or to the one that it has continued as, and prints the reply as JSON.
Exits with 1 once no reply can come. Asking again with the same --id gives the same reply, and delivers nothing."""


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "ask", "send a message, and print the reply", _DESCRIPTION, _ask)
    add_message_options(parser, 60, "the reply")


def _ask(args: argparse.Namespace) -> int:
    message_id, body = read_message(args)
    with delivery(message_id):
        reply = connect(args).ask(args.arn, body, id=message_id, timeout=args.timeout)
    if args.json:
        print_json({"id": message_id, "reply": reply})
    else:
        print(json_line(reply))
    return OK
