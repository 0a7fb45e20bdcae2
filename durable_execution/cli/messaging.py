"""What `send` and `ask` share: a message's options, and what can go wrong with one."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import InboxFullError, MessageError, MessageRefusedError
from ..protocol.messages import MESSAGE_BYTES
from .common import BAD_INPUT, FAILED, SERVICE, CliError
from .inputs import parse_file, parse_option, size_text
from .remote import add_arn_argument, seconds

if TYPE_CHECKING:
    from ..client.arguments import JsonText


def add_message_options(parser: argparse.ArgumentParser, timeout: int, waits_for: str) -> None:
    add_arn_argument(parser)
    body = parser.add_mutually_exclusive_group(required=True)
    body.add_argument("--message", metavar="JSON", help=f"the body, of at most {size_text(MESSAGE_BYTES)}")
    body.add_argument("--message-file", metavar="FILE", help="a file with the body as JSON, or - for stdin")
    parser.add_argument("--type", type=_class_name, metavar="CLASS", help="which of the inbox's classes the body is")
    parser.add_argument("--id", help="a message with a used id is not delivered again (default: a random one)")
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=timeout,
        metavar="SECONDS",
        help=f"wait this long for {waits_for}, then exit with 3 (default: {timeout})",
    )


def _class_name(text: str) -> str:
    if not text.partition("[")[0].isidentifier():  # a generic model is named as in Page[int]
        raise argparse.ArgumentTypeError(f"{text!r} is not a class's name. Write it with no module, as in Upgrade")
    return text


def read_message(args: argparse.Namespace) -> tuple[str, JsonText]:
    """Its id, and its body."""
    if args.message_file is None:
        body = parse_option(args.message, MESSAGE_BYTES, "--message")
    else:
        body = parse_file(args.message_file, MESSAGE_BYTES, "The message")
    return uuid.uuid4().hex if args.id is None else args.id, replace(body, class_name=args.type)


@contextlib.contextmanager
def delivery(message_id: str) -> Iterator[None]:
    """The client's errors name its parameters as the fix. These name the options."""
    try:
        yield
    except MessageRefusedError as error:
        raise CliError(f"{error} Correct the body or --type, and give it a new id.", BAD_INPUT) from None
    except (InboxFullError, TimeoutError) as error:
        said = str(error).replace(f"id={message_id!r}", f"--id {shlex.quote(message_id)}")
        raise CliError(said.replace("a longer timeout=", "a longer --timeout"), SERVICE) from None
    except MessageError as error:
        raise CliError(f"{error} `durable-execution show ARN` says what it did.", FAILED) from None
