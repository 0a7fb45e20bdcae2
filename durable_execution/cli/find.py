"""`find`: turns an execution's name into an ARN."""

import argparse

from ..protocol.qualifiers import execution_name_of
from .common import OK, SERVICE, CliError, Subparsers, connect
from .remote import add_remote_parser, report, tell_if_continued

_DESCRIPTION = """\
Prints the ARN of the execution with this name, or of the one that it has continued as.
Exits with 3 if there is none."""


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "find", "print the ARN of a named execution", _DESCRIPTION, _find)
    parser.add_argument("function", metavar="FUNCTION", help="a name or ARN; all its versions are searched")
    parser.add_argument("name", metavar="NAME", help="the name that the execution was started with")


def _find(args: argparse.Namespace) -> int:
    try:
        arn = connect(args).find(args.function, args.name)
    except LookupError as error:
        said = str(error).replace("a directory=", "--directory")
        raise CliError(f"{said} `durable-execution list FUNCTION` shows the names.", SERVICE) from None
    tell_if_continued(args.name, arn)
    report(args, {"arn": arn, "name": execution_name_of(arn)}, arn)
    return OK
