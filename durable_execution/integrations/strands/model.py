"""A model's stream as a step. It stores `{"events": [...], "state": {...}}`, in Strands' own shapes."""

import copy
import threading
from collections.abc import AsyncIterator
from typing import Any

from strands.models import Model
from strands.types.exceptions import ContextWindowOverflowException

from ...cancellation import CancellationToken
from ...context import DurableContext
from ...operations.step import StepContext
from ...retry import RetryPolicy
from ..agent_calls import OnToken, show_token

_PIECES = (("text",), ("toolUse", "input"), ("reasoningContent", "text"))
"""Where a delta holds a piece of a longer text."""


def in_steps(ctx: DurableContext, model: Model, name: str, retry: RetryPolicy, on_token: OnToken | None) -> Model:
    """A copy of the model, since Strands goes by its class to account for usage."""

    def policy(error: Exception, attempt: int) -> Any:
        # Strands answers an overflow by shortening the conversation.
        return None if isinstance(error, ContextWindowOverflowException) else retry(error, attempt)

    async def stream(messages: Any, *args: Any, model_state: dict[str, Any], **options: Any) -> AsyncIterator[Any]:
        async def call(step: StepContext, token: CancellationToken, messages: Any) -> Any:
            events: list[Any] = []
            state, stop = copy.deepcopy(model_state), threading.Event()
            source = model.stream(messages, *args, **{**options, "model_state": state, "cancel_signal": stop})
            try:
                async for event in source:
                    _append(events, copy.deepcopy(event))
                    delta = event.get("contentBlockDelta", {}).get("delta", {})
                    await show_token(on_token, step, delta.get("text", ""))
            finally:
                stop.set()  # Bedrock reads on a thread, which nothing else stops
                if close := getattr(source, "aclose", None):
                    await close()
            return {"events": events, "state": state}

        stored = await ctx.step(call, messages, name=name, retry=policy)
        model_state.clear()
        model_state.update(stored["state"])
        for event in stored["events"]:
            yield event

    durable = copy.copy(model)
    vars(durable)["stream"] = stream
    return durable


def _append(events: list[Any], event: Any) -> None:
    """Joins deltas that differ only in their text. One for each token would be twenty times the size."""
    for path in _PIECES if events else ():
        last, new = _holder(events[-1], path), _holder(event, path)
        if last is not None and new is not None:
            before, piece = last[path[-1]], new[path[-1]]
            new[path[-1]] = before
            if event == events[-1]:
                last[path[-1]] += piece
                return
            new[path[-1]] = piece
    events.append(event)


def _holder(event: Any, path: tuple[str, ...]) -> Any:
    """The dict at the path's end, if the delta holds nothing but that text."""
    holder = part = event.get("contentBlockDelta", {}).get("delta")
    for key in path:
        if not isinstance(part, dict) or list(part) != [key]:
            return None
        holder, part = part, part[key]
    return holder if isinstance(part, str) else None
