"""The entry point: picks the command, and turns expected failures into one line and an exit code."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from .common import CliError, tell

_COMMANDS = ("run", "serve", "start", "list", "show", "replay", "cancel", "stop", "callback")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="durable-execution")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in argv[:1] if argv and argv[0] in _COMMANDS else _COMMANDS:
        importlib.import_module(f".{name}", __package__).add_parser(subparsers)
    args = parser.parse_args(argv)
    try:
        return int(args.func(args))
    except CliError as error:
        tell(f"durable-execution: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
