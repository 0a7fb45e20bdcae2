"""What the agent adapters share: keys, live tokens and approvals."""

import asyncio
import inspect
import json
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from ..cancellation import CancellationToken
from ..context import DurableContext
from ..durations import Duration, to_seconds
from ..operations.arguments import check_body
from ..operations.step import StepContext
from ..runtime import current_scope

T = TypeVar("T")
OnToken = Callable[[StepContext, str], object]
OnInterrupt = Callable[[str, StepContext, CancellationToken, Any], object]

STEP_ENTRY = "durable_step"
"""Where a tool finds its `StepContext`, in the framework's own bag of values."""

_uses: WeakKeyDictionary[DurableContext, Counter[str]] = WeakKeyDictionary()


def counted_key(ctx: DurableContext, stem: str) -> str:
    """Tells apart the uses of one stem in a context. The key goes into ids: it is a stored format."""
    uses = _uses.setdefault(ctx, Counter())
    uses[stem] += 1
    return f"{stem}/{uses[stem]}"


def tool_key(ctx: DurableContext, name: str, call_id: str | None) -> str:
    """Models repeat ids between turns, so each use is counted."""
    return counted_key(ctx, f"agent-tool/{name}/{call_id}")


async def all_answers(asking: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """All questions are open at once, so they can be answered in any order. If one fails, the rest are cancelled."""
    waiting = [asyncio.create_task(question) for question in asking]
    try:
        return await asyncio.gather(*waiting)
    finally:
        for task in waiting:
            task.cancel()


def raise_if_cancelled() -> None:
    """For after workflow code whose errors the framework may have swallowed."""
    if (scope := current_scope()) is not None:
        scope.token.raise_if_cancelled()  # not the context's token, as this may be inside a shield


class Tokens:
    """Passes one attempt's text to `on_token`."""

    def __init__(self, on_token: OnToken | None, step: StepContext) -> None:
        self._on_token, self._step = on_token, step

    async def show(self, text: str) -> None:
        try:
            if self._on_token is not None and text and inspect.isawaitable(shown := self._on_token(self._step, text)):
                await shown
        except Exception:  # a listener that has gone away is no reason to pay for the call again
            self._step.logger.exception("on_token failed, and gets no more text of this model call.")
            self._on_token = None


def checked_on_token(on_token: OnToken | None) -> OnToken | None:
    if on_token is not None:
        check_body(on_token, ("step", "text"), 0, "on_token=")
    return on_token


def not_async(name: str) -> TypeError:
    return TypeError(f"The workflow tool {name!r} must be an `async def`. A plain function would run on a thread.")


def interrupt_in_workflow_tool(name: str) -> RuntimeError:
    return RuntimeError(
        f"The workflow tool {name!r} raised an interrupt. Resuming would run it again from its first line, and repeat "
        "its steps. Use current_context().wait_for_callback() in it."
    )


class Question(NamedTuple):
    name: str
    subject: Any


class Approvals:
    """Turns a framework's interrupts into callbacks."""

    def __init__(self, on_interrupt: OnInterrupt | None, timeout: Duration | None) -> None:
        if on_interrupt is not None:
            check_body(on_interrupt, ("callback_id", "step", "token"), 1, "on_interrupt=")
        if timeout is not None:
            to_seconds(timeout, "interrupt_timeout=")
        self._submitter, self._timeout = on_interrupt or _tell_nobody, timeout

    async def ask(self, ctx: DurableContext, questions: Iterable[Question]) -> list[Any]:
        return await all_answers(self._answer(ctx, question) for question in questions)

    async def _answer(self, ctx: DurableContext, question: Question) -> Any:
        text = await ctx.wait_for_callback(self._submitter, question.subject, name=question.name, timeout=self._timeout)
        try:
            answer = json.loads(text or "null")
        except ValueError:
            return text
        if answer is None:  # both frameworks take None to mean that nobody has answered yet
            raise ValueError(f"The answer to the interrupt {question.name!r} is empty or null. Send JSON or text.")
        return answer


async def _tell_nobody(callback_id: str, step: StepContext, token: CancellationToken, subject: Any) -> None:
    """Whoever answers can still list the execution's open callbacks."""
