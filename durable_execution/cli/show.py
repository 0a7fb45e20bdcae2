"""`durable-execution show`: draws an execution's history, in the terminal or as a page."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from .common import OK, CliError, Subparsers, add_connection_options, add_follow_option, load_history, print_json, tell
from .memory import add_memory_option

_WIDTH_OFF_A_TERMINAL = 100

_EPILOG = """\
examples:
  durable-execution show history.json
  durable-execution show ARN --html order.html
  durable-execution show ARN --json > history.json

The exit code is 0 whenever the history was shown, even if the execution failed.
"""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "show",
        help="draw an execution's operations on a time axis",
        description="Draws an execution's operations on a time axis, with long waits compressed.\n"
        "The executions that it has continued as are drawn too.",
        epilog=_EPILOG,
    )
    parser.add_argument("source", metavar="ARN|FILE", help="an execution's ARN, or a saved history")
    parser.add_argument("--html", metavar="FILE", help="write the drawing as one self-contained page instead")
    parser.add_argument("--json", action="store_true", help="print the history itself, as `show` and `replay` read it")
    add_memory_option(parser)
    add_follow_option(parser)
    add_connection_options(parser)
    parser.set_defaults(func=_show)


def _show(args: argparse.Namespace) -> int:
    from ..client.history import HistoryError, split_chain
    from ..testing.cost import cost_fields, cost_of
    from .drawing.model import drawing_of

    events = load_history(args.source, args)
    cost = cost_of(events).priced(memory_mb=args.memory)
    try:
        if args.html is not None:
            from .drawing.page import page

            _write(args.html, page(drawing_of(events), events, cost), args.source)
        if args.json:
            print_json({"Events": events, "Cost": cost_fields(cost)})
            if (count := len(split_chain(events))) > 1:
                tell(f"The history is that of {count:,} executions, each of which continued as the next.")
        elif args.html is None:
            from .drawing.terminal import draw

            width = shutil.get_terminal_size((_WIDTH_OFF_A_TERMINAL, 0)).columns
            encoding = sys.stdout.encoding or "utf-8"
            lines = draw(drawing_of(events), cost, width=width, colour=_in_colour(), encoding=encoding)
            sys.stdout.writelines(f"{line}\n" for line in lines)
    except HistoryError as error:
        raise CliError(f"{args.source}: {error}") from None
    except OverflowError:
        raise CliError(f"{args.source}: A delay or timeout is too large for this to be a real history.") from None
    return OK


def _in_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _write(path: str, text: str, source: str) -> None:
    try:
        if os.path.exists(path) and os.path.exists(source) and os.path.samefile(path, source):
            raise CliError(f"--html {path} would overwrite the history. Give the page another name.")
        Path(path).write_bytes(text.encode())
    except OSError as error:
        raise CliError(f"The page cannot be written to {path}: {error.strerror}. Give --html another path.") from None
    tell(f"Wrote {path}")
