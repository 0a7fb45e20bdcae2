"""The entry point: picks the command, and turns expected failures into one line and an exit code."""

import argparse
import errno
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TextIO

from .common import BAD_INPUT, CliError, complain
from .service_errors import explain

_COMMANDS = (
    "init",
    "run",
    "serve",
    "start",
    "list",
    "find",
    "send",
    "ask",
    "published",
    "show",
    "replay",
    "cancel",
    "stop",
    "stop-all",
    "pause",
    "resume",
    "delete",
    "callback",
)
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141

_EPILOG = """\
`durable-execution COMMAND --help` describes a command. To begin:

  durable-execution init expenses
  durable-execution run app:handler --input '"A-1"'

exit codes:
  0  success
  1  the execution failed, a replay diverged, or a message came too late or got no reply
  2  bad usage or input
  3  the service refused, or could not be reached
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        # An abbreviation in a script would break when an option is added.
        super().__init__(**{**options, "allow_abbrev": False})

    def error(self, message: str) -> NoReturn:
        raise CliError(f"{message}. See `{self.prog} --help`.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(parser.prog, version("lambda-durable-asyncio"))
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    _fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return _run(sys.argv[1:] if argv is None else argv)
        finally:
            sys.stdout.flush()  # a closed pipe may show only now
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard(sys.stdout, sys.stderr)
        return _PIPE_CLOSED
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        complain(CliError(f"The output cannot be written: {error.strerror}. Free some space, or send it elsewhere."))
        _discard(sys.stdout)
        return BAD_INPUT


def _fill_closed_streams() -> None:
    """After `>&-`, Python's stream is None, and the next file to be opened would take its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):  # each takes the lowest that is free
        if getattr(sys, name) is None:
            os.set_inheritable(null := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(null, mode, encoding="utf-8", closefd=False))


def _discard(*streams: TextIO) -> None:
    """Or Python's own last flush would fail too."""
    for stream in streams:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run(argv: Sequence[str]) -> int:
    parser = _parser(argv)
    if not argv:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    try:
        args = parser.parse_args(argv)
        return int(args.func(args))
    except Exception as error:
        if (known := error if isinstance(error, CliError) else explain(error)) is None:
            raise
        complain(known)
        return known.exit_code


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="durable-execution", description="Runs, inspects and controls Lambda durable functions.", epilog=_EPILOG
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name in argv[:1] if argv and argv[0] in _COMMANDS else _COMMANDS:
        importlib.import_module(f".{name}".replace("-", "_"), __package__).add_parser(subparsers)
    return parser
