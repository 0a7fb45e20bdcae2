"""The agent run that workflow code is in, and the cancel that has reached it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import UserError

from ...context import DurableContext, current_context
from ...errors import OperationCanceledError
from ...runtime import is_astray


@dataclass
class Run:
    context: RunContext[Any]
    cancel: OperationCanceledError | None = None


RUN: ContextVar[Run | None] = ContextVar("durable_agent_run", default=None)


def workflow() -> DurableContext | None:
    """None outside a workflow, and in a step, whose result stands for all that the agent did there."""
    if is_astray():
        raise UserError(
            "This agent is on a thread that workflow code started, so its calls would not be stored, and each replay "
            "would make them again. Write `await agent.run(...)` in the workflow, or run it inside ctx.step()."
        )
    return current_context()


def required_workflow() -> DurableContext:
    if (context := workflow()) is None:
        raise UserError("An agent run that began in workflow code went on outside it. Finish it where it began.")
    return context


def note_cancel(error: BaseException) -> None:
    if isinstance(error, OperationCanceledError) and (run := RUN.get()) is not None:
        run.cancel = run.cancel or error


@contextmanager
def keeping_cancel() -> Iterator[None]:
    """pydantic-ai offers every `Exception` to error hooks, which may make a result of it. This undoes that."""
    run = RUN.get() if current_context() is not None else None
    try:
        yield
    except Exception as error:
        if run is None or run.cancel is None or isinstance(error, OperationCanceledError):
            raise
    if run is not None and run.cancel is not None:
        raise run.cancel
