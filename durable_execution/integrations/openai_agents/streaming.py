"""A streamed model call, inside its step: the handler gets each event, and only the whole response is stored."""

import inspect
from collections.abc import AsyncIterator
from typing import Any

from agents import Agent, ModelBehaviorError, ModelResponse, Usage
from agents.items import TResponseStreamEvent
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.usage import _response_usage_to_usage

from ..model_clients import cut_short
from .options import EventHandler
from .responses import make_response
from .run import current_step

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.error", "error")


async def collect(
    events: AsyncIterator[TResponseStreamEvent], handler: EventHandler, agent: Agent[Any]
) -> ModelResponse:
    step = current_step()
    assert step is not None
    ending, items, listening = None, [], True
    try:
        async for event in events:
            if event.type == "response.output_item.done":
                items.append(event.item)
            elif event.type in _ENDINGS:
                ending = event
            try:
                if listening and inspect.isawaitable(handled := handler(event, step, agent)):
                    await handled
            except Exception:  # a listener that has gone away is no reason to pay for the call again
                step.logger.exception("on_event failed, and gets no more events of this model call.")
                listening = False
    finally:
        if (close := getattr(events, "aclose", None)) is not None:
            await close()
    if ending is None:
        raise cut_short()
    return _response_in(ending, items)


def _response_in(ending: Any, items: list[Any]) -> ModelResponse:
    decision = getattr(ending, "_agents_control", None)
    paused_for = decision and decision.checkpoint_reason
    if (decision and decision.rejected) or not (ending.type == "response.completed" or paused_for):
        raise ModelBehaviorError(f"The model's stream ended with {ending.type}, and no whole response.")
    response = ending.response
    return make_response(
        output=response.output or items,
        usage=_response_usage_to_usage(response.usage) if response.usage else Usage(requests=1),
        response_id=None if response.id == FAKE_RESPONSES_ID else response.id,  # Chat Completions has none
        request_id=getattr(response, "_request_id", None),
        raw_usage=getattr(response, "_agents_sdk_raw_usage", None),
        checkpoint_reason=paused_for,
        end_turn=decision and decision.end_turn,
    )
