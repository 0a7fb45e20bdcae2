"""What the commands that act on a service share."""

from __future__ import annotations

import argparse
import contextlib
import math
import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from ..protocol.qualifiers import execution_name_of
from ..terminal import safe_text
from .common import SERVICE, CliError, Subparsers, add_connection_options, print_json, tell

if TYPE_CHECKING:
    from ..client import DurableClient, ExecutionInfo

UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def add_remote_parser(
    subparsers: Subparsers,
    name: str,
    summary: str,
    description: str,
    run: Callable[[argparse.Namespace], int],
    *,
    directory: bool = True,
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = subparsers.add_parser(name, help=summary, description=description)
    parser.set_defaults(func=run)
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    add_connection_options(parser, directory=directory)
    return parser


def add_arn_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("arn", metavar="ARN", help="the execution's ARN, in single quotes if it has $LATEST")


def add_wait_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", action="store_true", help="wait for the execution to end")
    parser.add_argument(
        "--timeout", type=seconds, metavar="SECONDS", help="stop waiting after this long, and exit with 3"
    )


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(text)) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, zero or more")


def past_time(text: str) -> datetime:
    try:
        if age := re.fullmatch(r"([0-9]+)([dhms])", text):
            return datetime.now(UTC) - timedelta(seconds=int(age[1]) * UNITS[age[2]])
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is neither an age such as 12h nor an ISO 8601 time") from None


def add_yes_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="go ahead without asking; needed if there is no terminal")


def confirm(args: argparse.Namespace, plan: str) -> None:
    """Says what is about to be done for good, and returns only if that is wanted."""
    if not args.yes and not sys.stdin.isatty():
        raise CliError(f"{plan} Nothing was done: pass --yes to go ahead.")
    tell(plan)
    if not args.yes:
        print("Type yes to go ahead: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise CliError("Nothing was done, as the answer was not yes.")


def wait_for_end(client: DurableClient, arn: str, timeout: float | None) -> ExecutionInfo:
    from ..client import ExecutionFailedError
    from ..errors import SerializationError

    try:
        client.wait(arn, timeout=timeout)
    except ExecutionFailedError as failure:
        return failure.execution
    except TimeoutError as error:
        raise CliError(str(error), SERVICE) from None
    except SerializationError:
        pass  # another SDK's result need not be JSON, and is printed as it is
    return client.describe(arn)


def tell_if_continued(name: str, last_arn: str) -> None:
    if (last := execution_name_of(last_arn)) != name:
        tell(f"The execution {name} has continued as {last}.")


def followed(arn: str, info: ExecutionInfo) -> ExecutionInfo:
    """Says so if `info`, which was asked for by `arn`, is that of a successor."""
    tell_if_continued(execution_name_of(arn), info.arn)
    return info


def report(args: argparse.Namespace, fields: dict[str, Any], sentence: str) -> None:
    if args.json:
        print_json(fields)
    else:
        print(safe_text(sentence))
