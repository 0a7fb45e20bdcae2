"""`delete`: removes an execution that has ended."""

import argparse

from .common import OK, CliError, Subparsers, connect
from .outcome import summary
from .remote import add_arn_argument, add_remote_parser, add_yes_option, confirm, report

_DESCRIPTION = """\
Deletes an execution that has ended, with its input, result and history. This cannot be undone, so it asks first."""


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "delete", "delete an ended execution and its data", _DESCRIPTION, _delete)
    add_arn_argument(parser)
    add_yes_option(parser)


def _delete(args: argparse.Namespace) -> int:
    from ..chains.reader import OPEN_STATUSES

    client = connect(args)
    info = client.describe(args.arn)
    if info.status in OPEN_STATUSES:
        raise CliError(f"The execution {info.name} is {info.status}, so it cannot be deleted. Cancel or stop it first.")
    if info.status != "DELETING":
        confirm(args, f"This deletes the {info.status} execution {info.name} and its history, for good.")
        client.delete(args.arn)
    report(args, {**summary(info), "status": "DELETING"}, f"The execution {info.name} is being deleted.")
    return OK
