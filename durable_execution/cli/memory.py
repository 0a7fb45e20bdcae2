"""`--memory`, for the estimate of cost that `run` and `show` print."""

import argparse
import re


def add_memory_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--memory", type=_megabytes, metavar="MB", help="the function's memory, for the cost estimate (default: 1024)"
    )


def _megabytes(text: str) -> int:
    if not re.fullmatch(r"[0-9]{3,6}", text) or int(text) < 128:
        raise argparse.ArgumentTypeError(f"{text!r} is not a memory size. Give 128 or more megabytes, as in 512")
    return int(text)
