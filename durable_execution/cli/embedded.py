"""Takes `run`'s execution to its end, and names the option that it lacks if it cannot get there."""

import asyncio
import shlex
from collections.abc import Callable
from typing import Any, assert_never

from ..client.info import ExecutionInfo
from ..protocol.transport import ServiceError
from ..testing.attended import AttendedRunner, EndlessChainError, Invitation, Question, UnknownFunctionError
from ..testing.handlers import bare_name
from ..testing.world import WorkflowStuckError
from .answers import Answer, Fail, Succeed, TimeOut, callback_label
from .common import CliError, tell
from .outbox import Outbox, tell_unsent


def run_to_end(
    runner: AttendedRunner, payload: Any, decide: Callable[[str | None], Answer], outbox: Outbox
) -> ExecutionInfo:
    """Prompts run outside the event loop, so that Ctrl-C ends them. If the time is up, the outcome is RUNNING."""
    try:
        runner.begin(payload)
    except ValueError as error:
        raise CliError(f"The input cannot be used. {error}") from None
    for planned in outbox.planned:
        runner.plan(planned)
    try:
        with asyncio.Runner() as loop:
            while question := loop.run(runner.next_question()):
                _tell_warnings(runner)
                if not isinstance(question, Invitation):
                    _send(runner, question, decide(question.name))
                elif (typed := outbox.ask()) is not None:
                    runner.plan(typed)
    except UnknownFunctionError as unknown:
        raise CliError(_no_target(unknown)) from None
    except EndlessChainError:
        bound = "--for DURATION to run it for a while, or " if runner.seconds is None else ""
        raise CliError(
            f"The workflow may never end: it has passed the limit of {runner.hand_overs:,} hand-overs with no message "
            f"between them. Pass {bound}a higher --max-hand-overs."
        ) from None
    except WorkflowStuckError:
        raise CliError(_why_stuck(runner)) from None
    finally:
        runner.abandon()  # functions may still be running, and the outcome must come last
        _tell_warnings(runner)
        tell_unsent(runner)
    return runner.outcome


def _tell_warnings(runner: AttendedRunner) -> None:
    for warning in runner.take_warnings():
        tell(f"warning: {warning}")


def _send(runner: AttendedRunner, question: Question, answer: Answer) -> None:
    try:
        match answer:
            case Succeed(text):
                runner.succeed(question, text)
            case Fail(message):
                runner.fail(question, message)
            case TimeOut():
                pass
            case _:
                assert_never(answer)
    except ServiceError as refusal:
        # Real time passes at a prompt while a blocking step runs, so the answer can be late.
        if refusal.code != "CallbackTimeoutException":
            raise CliError(f"The answer to {callback_label(question.name)} was refused. {refusal}") from None
        tell(f"The answer came too late for {callback_label(question.name)}.")


def _no_target(unknown: UnknownFunctionError) -> str:
    name = bare_name(unknown.function)
    fix = f"Pass --function {shlex.quote(f'{name}=module:handler')}"
    if unknown.is_start:
        return f"The workflow starts {unknown.function!r}, which has no target. {fix}."
    result = shlex.quote(f"{name}=JSON")
    return f"The workflow invokes {unknown.function!r}, which has no target. {fix} or --invoke-result {result}."


def _why_stuck(runner: AttendedRunner) -> str:
    if questions := runner.open_questions():
        label = callback_label(questions[0].name)
        return f"The workflow would wait for ever, as {label} has no timeout. Answer it, or give it a timeout=."
    if runner.takes_messages:
        return "The workflow waits for a message, and none is left. Pass --message JSON, or --for DURATION to stop."
    return "The workflow waits only to be cancelled. Run it under `durable-execution serve`, and use `cancel`."
