"""`replay`: checks code against saved or live histories."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TextIO

from ..terminal import safe_text
from .common import (
    FAILED,
    OK,
    CliError,
    Subparsers,
    add_connection_options,
    add_follow_option,
    complain,
    load_history,
    tell,
)
from .loading import HANDLER_HELP, claim_stdout, load_workflow
from .service_errors import explain

if TYPE_CHECKING:
    from ..testing import ReplayReport

_UNCHECKED: dict[str, Any] = {"ok": False, "replayed": 0, "divergence": None, "unreached": [], "warnings": []}


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "replay",
        help="check that code can take over recorded executions",
        description="Runs the workflow code against each history, and names the first line that diverges from it.\n"
        "The executions that it has continued as are checked too.\n"
        "No step runs, and nothing is written. Exits with 1 if any history diverges.",
    )
    parser.add_argument("handler", metavar="HANDLER", help=HANDLER_HELP)
    parser.add_argument("sources", nargs="+", metavar="ARN|FILE", help="an execution, or a history of at most 256 MB")
    parser.add_argument("--json", action="store_true", help="print a JSON list, with an entry for each history")
    parser.add_argument("--strict", action="store_true", help="exit with 1 after a determinism warning too")
    add_follow_option(parser)
    add_connection_options(parser)
    parser.set_defaults(func=_replay_all)


def _replay_all(args: argparse.Namespace) -> int:
    entries, exit_code = [], OK
    told: set[str] = set()
    with claim_stdout() as out:
        handler = load_workflow(args.handler)
        for source in args.sources:
            try:
                report, executions = _replay(handler, source, args)
            except CliError as error:  # one bad history must not hide what the others show
                complain(error)
                entries.append({"source": source, **_UNCHECKED, "error": str(error)})
                exit_code = max(exit_code, error.exit_code)
                continue
            entries.append({"source": source, **_fields(report), "error": None})
            if not report or (args.strict and report.warnings):
                exit_code = max(exit_code, FAILED)
            for message in map(str, report.warnings):
                if message not in told:  # most histories pass through the same lines
                    told.add(message)
                    tell(f"warning: {message}")
            if not args.json:
                _print(source, report, executions, out)
        if args.json:
            print(json.dumps(entries, indent=2), file=out)
    return exit_code


def _replay(handler: Callable[..., Any], source: str, args: argparse.Namespace) -> tuple[ReplayReport, int]:
    """Also gives how many executions the history holds."""
    from ..client.history import HistoryError, split_chain
    from ..testing.replaying import replay_events

    try:
        events = load_history(source, args)
    except Exception as error:
        # Only a refusal, which has a response, is about this one execution.
        if not hasattr(error, "response") or (refusal := explain(error)) is None:
            raise
        raise CliError(f"{source}: {refusal}", refusal.exit_code) from None
    try:
        # On this thread, so that Ctrl-C ends code that never returns.
        return replay_events(handler, events), len(split_chain(events))
    except HistoryError as error:
        raise CliError(f"{source}: {error}") from None


def _fields(report: ReplayReport) -> dict[str, Any]:
    return {
        "ok": report.ok,
        "replayed": report.replayed,
        "divergence": report.divergence and asdict(report.divergence),
        "unreached": [{"name": op.name, "subtype": op.subtype, "status": op.status} for op in report.unreached],
        "warnings": [{"message": str(each), "file": each.file, "line": each.line} for each in report.warnings],
    }


def _print(source: str, report: ReplayReport, executions: int, out: TextIO) -> None:
    from ..testing.replaying import report_lines

    if report:
        chain = f", in a chain of {executions:,} executions" if executions > 1 else ""
        lines = [f"ok        {source}  (operations replayed: {report.replayed}{chain})"]
    else:
        lines = [f"DIVERGED  {source}", *(f"  {line}" for line in report_lines(report))]
    print(*map(safe_text, lines), sep="\n", file=out, flush=True)
