"""`start`: starts an execution on Lambda or `serve`."""

import argparse
import sys

from ..protocol.limits import ASYNC_PAYLOAD_BYTES
from ..terminal import safe_text
from .common import OK, CliError, Subparsers, connect, print_json, tell
from .inputs import add_input_options, read_input
from .outcome import report_outcome
from .remote import add_remote_parser, add_wait_options, followed, wait_for_end

_DESCRIPTION = """\
Starts an execution and prints its ARN. With --wait, prints its result instead, and exits with 1 if it has none.
The same --name and input give the same execution again, so a script can safely repeat the command."""


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "start", "start an execution", _DESCRIPTION, _start)
    parser.add_argument(
        "function", metavar="FUNCTION", help="a name or ARN, with :ALIAS or :VERSION (default: $LATEST)"
    )
    add_input_options(parser, ASYNC_PAYLOAD_BYTES)
    parser.add_argument("--name", help="the execution's name: 1 to 64 of A-Z a-z 0-9 - _ (default: a random one)")
    parser.add_argument("--tenant-id", metavar="ID", help="the tenant, for a function with tenant isolation")
    add_wait_options(parser)


def _start(args: argparse.Namespace) -> int:
    if args.timeout is not None and not args.wait:
        raise CliError("--timeout limits --wait. Pass both, or neither.")
    payload = read_input(args, ASYNC_PAYLOAD_BYTES)
    client = connect(args)
    arn = client.start(args.function, payload, name=args.name, tenant_id=args.tenant_id)
    if args.wait:
        tell(f"Started {arn}")
        return report_outcome(followed(arn, wait_for_end(client, arn, args.timeout)), sys.stdout, as_json=args.json)
    if args.json:
        print_json({"arn": arn, "name": arn.split("/")[-2]})
    else:
        print(safe_text(arn))
    return OK
