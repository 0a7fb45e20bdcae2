"""The names and keys of an agent's operations. They are a stored format."""

from typing import Any

from pydantic_ai import RunContext, durable_exec
from pydantic_ai.exceptions import UserError

from ...context import DurableContext
from ..agent_calls import counted_key
from .internals import is_made_up


def step_name(operation: durable_exec.DurableOperationId, params: Any) -> str:
    """Without the agent's name. A model's is left out, so that it may be changed under running executions."""
    match operation:
        case durable_exec.ModelRequestId():
            return "model"
        case durable_exec.ModelCountTokensId():
            return "model.count_tokens"
        case durable_exec.ModelCompactMessagesId():
            return "model.compact"
        case durable_exec.ModelCancelSuspendedResponseId():
            return "model.cancel"
        case durable_exec.ToolsetCallToolId():
            return f"tool.{params.name}"
        case durable_exec.ToolsetValidateToolArgumentsId():
            return f"validate.{params.name}"
        case durable_exec.ToolsetGetToolsId():
            return f"list_tools.{operation.toolset_id}"
        case durable_exec.ToolsetGetInstructionsId():
            return f"instructions.{operation.toolset_id}"
        case durable_exec.EventStreamHandlerId():
            return "event"
        case durable_exec.CapabilityOperationId():
            return f"capability.{operation.capability_id}.{operation.operation}"
    raise UserError(f"Durability has no step for {operation!r}. Install a pydantic-ai that the extra allows.")


def next_key(context: DurableContext, name: str, run: RunContext[Any] | None) -> str:
    """Every operation has a key, as a position would depend on which tasks pydantic-ai starts.

    A hook may repeat a call, and two runs may share an id, so equal keys are counted.
    """
    stem = f"pydantic-ai/{name}"
    if run is not None:
        call_id = run.tool_call_id or ""
        stem += f"/{run.run_id}/{run.run_step}/{'' if is_made_up(call_id) else call_id}"
    return counted_key(context, stem)
