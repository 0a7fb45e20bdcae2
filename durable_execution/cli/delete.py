"""`delete`: removes an execution that has ended."""

import argparse

from ..protocol.qualifiers import execution_name_of
from .common import OK, CliError, Subparsers, connect
from .outcome import summary
from .remote import add_arn_argument, add_remote_parser, add_yes_option, confirm, followed, report

_DESCRIPTION = """\
Deletes an execution that has ended, with its input, result and history. This cannot be undone, so it asks first.
The executions that it has continued as are deleted too, and the last of them must have ended."""


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "delete", "delete an ended execution and its data", _DESCRIPTION, _delete)
    add_arn_argument(parser)
    add_yes_option(parser)


def _delete(args: argparse.Namespace) -> int:
    from ..chains.reader import OPEN_STATUSES

    client = connect(args)
    info = followed(args.arn, client.describe(args.arn))
    if info.status in OPEN_STATUSES:
        raise CliError(f"The execution {info.name} is {info.status}, so it cannot be deleted. Cancel or stop it first.")
    first = execution_name_of(args.arn)
    if first == info.name:
        doomed, sentence = f"the {info.status} execution {first} and its history", f"The execution {first} is"
    else:
        doomed = f"the execution {first}, its successors up to the {info.status} {info.name}, and their histories"
        sentence = f"The execution {first} and its successors are"
    if info.status != "DELETING":
        confirm(args, f"This deletes {doomed}, for good.")
        client.delete(args.arn)
    report(args, {**summary(info), "status": "DELETING"}, f"{sentence} being deleted.")
    return OK
