"""A model's stream as a step. It stores `{"events": [...], "state": {...}}`, in Strands' own shapes."""

import copy
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from strands.models import BedrockModel, Model
from strands.types.exceptions import ContextWindowOverflowException

from ...cancellation import CancellationToken
from ...context import DurableContext
from ...operations.step import StepContext
from ..agent_calls import OnToken, Tokens
from ..agent_options import StepOptions
from ..model_clients import cut_short, prepared, with_prepared_clients

_PIECES = (("text",), ("toolUse", "input"), ("reasoningContent", "text"))
"""Where a delta holds a piece of a longer text."""


def in_steps(ctx: DurableContext, model: Model, name: str, given: StepOptions, on_token: OnToken | None) -> Model:
    """A copy of the model, since Strands goes by its class to account for usage."""

    def policy(error: Exception, attempt: int) -> Any:
        # Strands answers an overflow by shortening the conversation.
        return None if isinstance(error, ContextWindowOverflowException) else given["retry"](error, attempt)

    async def stream(messages: Any, *args: Any, model_state: dict[str, Any], **options: Any) -> AsyncIterator[Any]:
        async def call(step: StepContext, token: CancellationToken, messages: Any) -> Any:
            events: list[Any] = []
            tokens = Tokens(on_token, step)
            state, stop = copy.deepcopy(model_state), threading.Event()
            source = _for_a_step(model).stream(
                messages, *args, **{**options, "model_state": state, "cancel_signal": stop}
            )
            try:
                async for event in source:
                    _append(events, copy.deepcopy(event))
                    delta = event.get("contentBlockDelta", {}).get("delta", {})
                    await tokens.show(delta.get("text", ""))
            finally:
                stop.set()  # Bedrock reads on a thread, which nothing else stops
                if close := getattr(source, "aclose", None):
                    await close()
            # Strands would take that for "end_turn". A model of the user's own may rely on it.
            if isinstance(model, BedrockModel) and not any("messageStop" in event for event in events):
                raise cut_short()
            return {"events": events, "state": state}

        stored = await ctx.step(call, messages, name=name, **(given | {"retry": policy}))
        model_state.clear()
        model_state.update(stored["state"])
        for event in stored["events"]:
            yield event

    durable = copy.copy(model)
    vars(durable)["stream"] = stream
    return durable


def _for_a_step(model: Model) -> Model:
    if (open_client := getattr(model, "_get_client", None)) is None or not _is_openai(model):
        return with_prepared_clients(model, "client")

    @asynccontextmanager
    async def get_client() -> AsyncIterator[Any]:
        async with open_client() as client:
            yield prepared(client)

    vars(twin := copy.copy(model))["_get_client"] = get_client
    return twin


def _is_openai(model: Model) -> bool:
    """Other models' `_get_client` is no context manager."""
    return any(cls.__module__.startswith("strands.models.openai") for cls in type(model).__mro__)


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
