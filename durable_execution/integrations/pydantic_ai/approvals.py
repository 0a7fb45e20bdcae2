"""pydantic-ai's waits for an approval or another event, as callbacks. Its resume token is the callback's id."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, cast

from pydantic import JsonValue
from pydantic_ai.durable_exec import ExternalEventError, ExternalEventWaiter

from ...errors import CallbackError, CallbackRejectedError, OperationCanceledError
from . import internals, naming, runs
from .steps import run_step


class Callbacks(ExternalEventWaiter):
    def __init__(self, agent: str) -> None:
        self._agent = agent

    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[JsonValue]], timeout: timedelta | None
    ) -> JsonValue:
        context, name = runs.required_workflow(), f"{self._agent}.{name}"
        run = current.context if (current := runs.RUN.get()) else None
        key = naming.next_key(context, name, run)
        try:
            callback = await context.create_callback(name=name, key=key, timeout=timeout, result_type=Any)
            answer = await run_step(f"{name}.ask", run, lambda: ask(callback.id), None, {})
            if answer is None:
                await internals.announce_wait(callback.id)
                try:
                    answer = await callback.result()
                except CallbackRejectedError as error:
                    raise ExternalEventError(str(error)) from error
                except CallbackError as error:  # the model reads this
                    raise ExternalEventError(f"No answer came within {timeout}.") from error
        except OperationCanceledError as error:
            runs.note_cancel(error)
            raise
        return cast(JsonValue, answer)
