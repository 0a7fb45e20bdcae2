"""`run`: one execution in this process, with time skipped."""

import argparse

from ..protocol.limits import INVOKE_PAYLOAD_BYTES, REPLY_BYTES
from .answers import Answers, add_answer_options, named
from .common import FAILED, Subparsers, tell
from .history_file import HistoryFile
from .inputs import add_input_options, parse_option, read_input, size_text
from .loading import HANDLER_HELP, claim_stdout, load_function, load_workflow
from .outcome import mute_failure_lines, report_outcome


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "run",
        help="run a workflow here, skipping its waits",
        description="Runs a workflow in this process, with no AWS account. Waits take no time; steps really run.\n"
        "The result goes to stdout. Progress, and all that the handler prints, go to stderr.",
    )
    parser.add_argument("handler", metavar="HANDLER", help=HANDLER_HELP)
    add_input_options(parser, REPLY_BYTES)
    parser.add_argument("--save-history", metavar="FILE", help="write the history, for `show` and `replay`")
    parser.add_argument("--json", action="store_true", help="print the status, result and error as one JSON object")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    parser.add_argument("--strict", action="store_true", help="fail the execution at the first determinism warning")
    add_answer_options(parser)
    group = parser.add_argument_group("invokes", "NAME is the function that ctx.invoke() calls.")
    for option, metavar, text in (
        ("--function", "NAME=HANDLER", "run this handler, durable or plain"),
        ("--invoke-result", "NAME=JSON", f"give this result instead ({size_text(INVOKE_PAYLOAD_BYTES)} at most)"),
    ):
        group.add_argument(option, action="append", default=[], type=named, metavar=metavar, help=text)
    parser.set_defaults(func=_run)


def _run(args: argparse.Namespace) -> int:
    from ..testing.attended import AttendedRunner
    from .embedded import run_to_end

    payload = read_input(args, REPLY_BYTES)
    results: dict[str, list[object]] = {}
    for name, text in args.invoke_result:
        results.setdefault(name, []).append(parse_option(text, INVOKE_PAYLOAD_BYTES, f"The result of {name!r}"))
    file = None if args.save_history is None else HistoryFile(args.save_history, args.input_file)
    answers = Answers(args.answers)

    with claim_stdout() as out:
        mute_failure_lines()
        handler = load_workflow(args.handler)
        functions = {name: load_function(spec) for name, spec in args.function}
        runner = AttendedRunner(handler, functions, None if args.quiet else tell, strict=args.strict)
        mocks = {name: runner.mock_invoke(name, *outcomes) for name, outcomes in results.items()}
        try:
            outcome = run_to_end(runner, payload, answers.take)
        except BaseException:
            if file is not None and not file.existed and (events := runner.history):
                file.save(events)
            raise
        for name in answers.unused:
            tell(f"No callback took the answer for {name!r}.")
        for name in (name for name, mock in mocks.items() if not mock.calls):
            tell(f"No invoke took the result for {name!r}.")
        try:
            exit_code = report_outcome(outcome, out, as_json=args.json)
            # The workflow may have caught the failure of an invoked one.
            return FAILED if args.strict and runner.warned else exit_code
        finally:  # the steps have run, so a failure of one output must not cost the other
            if file is not None:
                file.save(runner.history)
