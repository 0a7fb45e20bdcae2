"""`cancel`: asks an execution to stop and clean up."""

import argparse
import time

from .common import FAILED, OK, SERVICE, CliError, Subparsers, connect
from .outcome import summary
from .remote import add_arn_argument, add_remote_parser, add_wait_options, followed, report, wait_for_end

_DESCRIPTION = """\
Asks an execution to stop and clean up. Its handler needs @durable_execution(cancellable=True).
One that has ended, or was asked before, is left as it is.
With --wait, exits with 1 unless it ends as cancelled or succeeds, as when its cleanup fails."""
_FIRST_CHECKPOINT_SECONDS = 60


def add_parser(subparsers: Subparsers) -> None:
    parser = add_remote_parser(subparsers, "cancel", "ask an execution to stop and clean up", _DESCRIPTION, _cancel)
    add_arn_argument(parser)
    parser.add_argument("--reason", metavar="TEXT", help="what the workflow reads as ctx.token.reason")
    add_wait_options(parser)


def _cancel(args: argparse.Namespace) -> int:
    from ..client import ExecutionFailedError

    client, began = connect(args), time.monotonic()
    try:
        patience = _FIRST_CHECKPOINT_SECONDS if args.timeout is None else args.timeout
        requested = client.cancel(args.arn, args.reason, timeout=patience)
    except TimeoutError as error:
        raise CliError(str(error), SERVICE) from None
    left = None if args.timeout is None else max(0, began + args.timeout - time.monotonic())
    info = followed(args.arn, wait_for_end(client, args.arn, left) if args.wait else client.describe(args.arn))
    if info.ended_at is None:
        sentence = f"The execution {info.name} {'has been' if requested else 'was already'} asked to cancel."
    else:
        ending = f"The execution {info.name} succeeded" if info.status == "SUCCEEDED" else ExecutionFailedError(info)
        sentence = f"{'' if requested else 'Nothing was sent. '}{ending}"
    report(args, {**summary(info), "requested": requested, "cancelled": info.cancelled}, sentence)
    return FAILED if args.wait and not info.cancelled and info.status != "SUCCEEDED" else OK
