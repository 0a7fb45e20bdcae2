"""`run`: one execution in this process, with time skipped."""

import argparse
import re

from ..protocol.limits import INVOKE_PAYLOAD_BYTES, REPLY_BYTES
from .answers import Answers, add_answer_options, named
from .common import FAILED, Subparsers, tell
from .history_file import HistoryFile
from .inputs import add_input_options, parse_option, read_input, size_text
from .loading import HANDLER_HELP, claim_stdout, load_function, load_workflow
from .memory import add_memory_option
from .outbox import Outbox, add_message_option, duration, message_fields
from .outcome import mute_failure_lines, report_outcome

_HAND_OVERS, _HAND_OVERS_IN_A_SET_TIME = 100, 1000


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
    parser.add_argument("--quiet", action="store_true", help="show no progress, only the replies to messages")
    parser.add_argument("--strict", action="store_true", help="fail the execution at the first determinism warning")
    parser.add_argument(
        "--for", dest="seconds", type=duration, metavar="DURATION", help="stop after this much skipped time, as in 90d"
    )
    parser.add_argument(
        "--max-hand-overs",
        type=_count,
        metavar="N",
        help="give up once it has continued as new more often with no message between "
        f"(default: {_HAND_OVERS}, or {_HAND_OVERS_IN_A_SET_TIME} with --for)",
    )
    add_memory_option(parser)
    add_message_option(parser)
    add_answer_options(parser)
    group = parser.add_argument_group("invokes", "NAME is the function that ctx.invoke() or ctx.start() calls.")
    for option, metavar, text in (
        ("--function", "NAME=HANDLER", "run this handler, durable or plain"),
        ("--invoke-result", "NAME=JSON", f"give this result instead ({size_text(INVOKE_PAYLOAD_BYTES)} at most)"),
    ):
        group.add_argument(option, action="append", default=[], type=named, metavar=metavar, help=text)
    parser.set_defaults(func=_run)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def _run(args: argparse.Namespace) -> int:
    from ..testing.attended import AttendedRunner
    from ..testing.cost import cost_fields, cost_of
    from .drawing.times import offset
    from .embedded import run_to_end

    payload = read_input(args, REPLY_BYTES)
    results: dict[str, list[object]] = {}
    for name, text in args.invoke_result:
        results.setdefault(name, []).append(parse_option(text, INVOKE_PAYLOAD_BYTES, f"The result of {name!r}"))
    file = None if args.save_history is None else HistoryFile(args.save_history, args.input_file)
    answers, outbox = Answers(args.answers), Outbox(args.message, args.seconds)
    if (hand_overs := args.max_hand_overs) is None:
        hand_overs = _HAND_OVERS if args.seconds is None else _HAND_OVERS_IN_A_SET_TIME

    with claim_stdout() as out:
        mute_failure_lines()
        handler = load_workflow(args.handler)
        functions = {name: load_function(spec) for name, spec in args.function}
        runner = AttendedRunner(
            handler, functions, tell, quiet=args.quiet, strict=args.strict, seconds=args.seconds, hand_overs=hand_overs
        )
        mocks = {name: runner.mock_invoke(name, *outcomes) for name, outcomes in results.items()}
        try:
            outcome = run_to_end(runner, payload, answers.take, outbox)
        except BaseException:
            if file is not None and not file.existed and (events := runner.history):
                file.save(events)
            raise
        cost = cost_of(runner.history, is_virtual=True).priced(memory_mb=args.memory)
        for line in () if args.quiet else str(cost).split("\n"):
            tell(line)
        for name in answers.unused:
            tell(f"No callback took the answer for {name!r}.")
        for name in (name for name, mock in mocks.items() if not mock.calls):
            tell(f"No invoke took the result for {name!r}.")
        if outcome.status == "RUNNING":
            state = runner.progress.view.published
            last = f" It last published {state}" if state else ""
            tell(f"The workflow is still running after {offset(args.seconds)}, where --for stops.{last}")
        try:
            exit_code = report_outcome(
                outcome, out, as_json=args.json, **message_fields(runner), cost=cost_fields(cost)
            )
            # The workflow may have caught the failure of an invoked one.
            return FAILED if args.strict and runner.warned else exit_code
        finally:  # the steps have run, so a failure of one output must not cost the other
            if file is not None:
                file.save(runner.history)
