"""Each request for approval is a callback named `TOOL.approval`."""

import json
from typing import Any

from agents import RunResult, RunState, ToolApprovalItem

from ...cancellation import CancellationToken
from ...errors import CallbackRejectedError, CallbackTimeoutError
from ...operations.arguments import is_async
from ...operations.step import StepContext
from ..agent_calls import all_answers
from .options import Submitter
from .run import Run

Decision = tuple[bool, str | None]
"""Whether the call is approved, and if not, what to tell the model."""


async def decided(run: Run, result: RunResult) -> RunState[Any]:
    """Waits for an answer to each of the result's interruptions, and gives the state from which to go on."""
    requests, state = result.interruptions, result.to_state()
    # The state has a copy of the usage, but an agent that is used as a tool must go on adding to its caller's.
    vars(state)["_context"].usage = result.context_wrapper.usage
    decisions = await all_answers(_ask(run, request) for request in requests)
    for request, (approved, message) in zip(requests, decisions, strict=True):
        if approved:
            state.approve(request)
        else:
            state.reject(request, rejection_message=message)
    return state


async def _ask(run: Run, request: ToolApprovalItem) -> Decision:
    try:
        answer = await run.context.wait_for_callback(
            _submitter(run.options.on_approval, request),
            request.arguments,
            name=f"{request.qualified_name}.approval",
            key=run.key(f"approval/{request.call_id}"),
            timeout=run.options.approval_timeout,
        )
    except CallbackTimeoutError:
        return False, "Nobody approved this call in time."
    except CallbackRejectedError as rejection:
        return False, str(rejection) or None
    if (decision := _read(answer)) is None:
        advice = 'Answer true, false or {"approved": false, "message": "why"}.'
        run.context.logger.warning(
            "The answer for %s is no decision, so the call is rejected. %s", request.name, advice
        )
    return decision or (False, None)


def _submitter(submit: Submitter | None, request: ToolApprovalItem) -> Any:
    """The step's argument is the call's arguments, so that a replay notices if they have changed."""

    def blocking(callback_id: str, step: StepContext, token: CancellationToken, arguments: str | None) -> Any:
        return None if submit is None else submit(callback_id, step, token, request)

    async def awaiting(callback_id: str, step: StepContext, token: CancellationToken, arguments: str | None) -> None:
        if submit is not None:
            await blocking(callback_id, step, token, arguments)

    return awaiting if submit is None or is_async(submit) else blocking


def _read(answer: str) -> Decision | None:
    try:
        value = json.loads(answer)
    except (ValueError, RecursionError):
        return None
    match value:
        case {"approved": bool(approved), "message": str(message)}:
            return approved, message
        case bool(approved) | {"approved": bool(approved)}:
            return approved, None
    return None
