"""Takes `run`'s execution to its end, and names the option that it lacks if it cannot get there."""

import asyncio
import shlex
from collections.abc import Callable
from typing import Any, assert_never

from ..client.info import ExecutionInfo
from ..protocol.transport import ServiceError
from ..testing.attended import AttendedRunner, Question, UnknownFunctionError
from ..testing.handlers import bare_name
from ..testing.world import WorkflowStuckError
from .answers import Answer, Fail, Succeed, TimeOut, callback_label
from .common import CliError, tell


def run_to_end(runner: AttendedRunner, payload: Any, decide: Callable[[str | None], Answer]) -> ExecutionInfo:
    """`decide` runs outside the event loop, so that Ctrl-C ends a prompt."""
    try:
        runner.begin(payload)
    except ValueError as error:
        raise CliError(f"The input cannot be used. {error}") from None
    try:
        with asyncio.Runner() as loop:
            while question := loop.run(runner.next_question()):
                _tell_warnings(runner)
                _send(runner, question, decide(question.name))
    except UnknownFunctionError as unknown:
        name = bare_name(unknown.function)
        raise CliError(
            f"The workflow invokes {unknown.function!r}, which has no target. Pass --function "
            f"{shlex.quote(f'{name}=module:handler')} or --invoke-result {shlex.quote(f'{name}=JSON')}."
        ) from None
    except WorkflowStuckError:
        raise CliError(_why_stuck(runner.open_questions())) from None
    finally:
        runner.abandon()  # functions may still be running, and the outcome must come last
        _tell_warnings(runner)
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


def _why_stuck(questions: list[Question]) -> str:
    if questions:
        label = callback_label(questions[0].name)
        return f"The workflow would wait for ever, as {label} has no timeout. Answer it, or give it a timeout=."
    return "The workflow waits only to be cancelled. Run it under `durable-execution serve`, and use `cancel`."
