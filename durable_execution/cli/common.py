"""What the commands share: errors, exit codes, the connection and safe output."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from ..terminal import safe_text

if TYPE_CHECKING:
    from ..client import DurableClient
    from ..integrations.dynamodb import Directory
    from ..protocol.events import Event

Subparsers: TypeAlias = "argparse._SubParsersAction[Any]"

OK = 0
FAILED = 1
"""The execution failed, or a replay diverged."""
BAD_INPUT = 2
SERVICE = 3
"""The service refused, or could not be reached."""

_MESSAGE_CHARACTERS = 1000


class CliError(Exception):
    """Ends the command with one line, which names the cause and the fix."""

    def __init__(self, message: str, exit_code: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def add_connection_options(parser: argparse.ArgumentParser, *, directory: bool = True) -> None:
    group = parser.add_argument_group("connection (by default, as the AWS CLI is set up)")
    group.add_argument("--endpoint-url", metavar="URL", help="another address than AWS's, such as that of `serve`")
    group.add_argument("--profile", metavar="NAME", help="the AWS profile to use")
    group.add_argument("--region", metavar="NAME", help="the AWS region to use")
    if directory:
        group.add_argument("--directory", metavar="TABLE", help="the DynamoDB table of the handler's directory=")


def add_follow_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-follow", dest="follow", action="store_false", help="leave out the executions that it has continued as"
    )


def connect(args: argparse.Namespace) -> DurableClient:
    """One client for the whole command, as it keeps to the service's rate limits."""
    from ..client import DurableClient

    try:
        if "_client" not in args:
            settings = {"endpoint_url": args.endpoint_url, "profile": args.profile, "region": args.region}
            table = getattr(args, "directory", None)
            args._client = DurableClient(**settings, directory=None if table is None else _directory(table, settings))
        return cast(DurableClient, args._client)
    except ValueError as error:  # botocore's answer to a malformed endpoint or region
        raise CliError(f"{error} (check --endpoint-url, as in http://127.0.0.1:9014, and --region)") from None


def _directory(table: str, settings: dict[str, Any]) -> Directory:
    from ..client.calls import boto_client
    from ..integrations.dynamodb import Directory

    client = boto_client("dynamodb", **settings)
    try:
        return Directory(table, client=client)
    except ValueError:
        raise CliError(f"{table!r} is not a DynamoDB table's name or ARN. Check --directory.") from None


def load_history(source: str, args: argparse.Namespace) -> list[Event]:
    """The events of the execution with this ARN and of its successors, or in the file with this path."""
    from ..client.history import HistoryError, read_history, split_chain

    try:
        is_arn = source.startswith("arn:")
        events = read_history(connect(args).history(source, follow=args.follow) if is_arn else source)
    except HistoryError as error:
        raise CliError(str(error)) from None
    return events if args.follow else split_chain(events)[0]


def tell(text: str) -> None:
    """Writes one line for a person, on stderr."""
    sys.stderr.write(f"{safe_text(text)}\n")


def complain(error: CliError) -> None:
    message, half = str(error), _MESSAGE_CHARACTERS // 2
    if len(message) > _MESSAGE_CHARACTERS:  # it quotes what the user gave, and ends with the fix
        message = f"{message[:half]} ... {message[-half:]}"
    tell(f"durable-execution: {message}")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
