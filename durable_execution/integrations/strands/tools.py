"""A tool's call as a step.

It stores `result` and `error`, or `interrupt`, or `forbidden`; and the changes that `AgentView` has noted.
"""

import dataclasses
from collections.abc import AsyncGenerator, Callable
from typing import Any, NoReturn

from strands import Agent
from strands.interrupt import Interrupt, InterruptException
from strands.types._events import ToolInterruptEvent, ToolResultEvent
from strands.types.tools import AgentTool, ToolSpec, ToolUse

from ...cancellation import CancellationToken
from ...context import DurableContext
from ...errors import OperationCanceledError, SerializationError
from ...operations.step import StepContext
from ..agent_calls import STEP_ENTRY, tool_key
from ..agent_options import StepOptions
from .refusals import MisplacedAgentError
from .view import AgentView, apply_changes


class StepTool(AgentTool):
    """Stands in for a tool for one call. `abort` ends the agent's run with an error that the model must not see."""

    def __init__(
        self, ctx: DurableContext, agent: Agent, tool: AgentTool, options: StepOptions, abort: Callable[..., NoReturn]
    ) -> None:
        super().__init__()
        self._ctx, self._agent, self._tool, self._options, self._abort = ctx, agent, tool, options, abort

    @property
    def tool_name(self) -> str:
        return self._tool.tool_name

    @property
    def tool_spec(self) -> ToolSpec:
        return self._tool.tool_spec

    @property
    def tool_type(self) -> str:
        return self._tool.tool_type

    async def stream(
        self, tool_use: ToolUse, invocation_state: dict[str, Any], **options: Any
    ) -> AsyncGenerator[Any, None]:
        name, state = self.tool_name, self._agent.state.get()

        async def call(step: StepContext, token: CancellationToken, arguments: Any) -> Any:
            view = AgentView(self._agent, state, {**invocation_state, STEP_ENTRY: step})
            try:
                stored = await self._run(view, tool_use, options)
            finally:
                view.cancel_signal.set()  # it stops an MCP request, and a thread that watches it
            if forbidden := view.forbidden():
                return {"forbidden": forbidden}
            if isinstance(stored.get("error"), MisplacedAgentError):
                return {"forbidden": ["used a durable agent"]}
            if "error" in stored and self._options["retry"](stored["error"], step.attempt) is not None:
                raise stored["error"]
            return stored | view.changes()

        key = tool_key(self._ctx, name, tool_use["toolUseId"])
        try:
            stored = await self._ctx.step(call, tool_use["input"], name=name, key=key, **self._options)
        except (OperationCanceledError, SerializationError) as error:
            self._abort(error)
        if forbidden := stored.get("forbidden"):
            self._abort(
                RuntimeError(
                    f"The tool {name!r} {' and '.join(forbidden)}. It runs as a step, which a replay skips, so that "
                    "would be lost. Use agent.state, or name the tool in workflow_tools=."
                )
            )
        apply_changes(self._agent, stored)
        if "interrupt" in stored:
            yield ToolInterruptEvent(tool_use, [Interrupt(**stored["interrupt"])])
        else:
            yield ToolResultEvent(stored["result"], exception=stored.get("error"))

    async def _run(self, view: AgentView, tool_use: ToolUse, options: dict[str, Any]) -> dict[str, Any]:
        given = view.invocation_state
        # With the run's invocation_context, an agent inside the tool would use up limits that a replay would not.
        context = dataclasses.replace(
            options["_tool_context"],
            agent=view,
            invocation_state=given,
            cancel_signal=view.cancel_signal,
            invocation_context=None,
        )
        result = _failure(tool_use, f"The tool {self.tool_name!r} gave no result.")
        try:
            async for event in self._tool.stream(tool_use, given, **{**options, "_tool_context": context}):
                if isinstance(event, ToolInterruptEvent):
                    raise InterruptException(event.interrupts[0])
                if isinstance(event, ToolResultEvent):
                    return {"result": event.tool_result} | ({"error": event.exception} if event.exception else {})
                result = event  # a tool that is not Strands' own ends with a plain result
        except InterruptException as stop:
            return {"interrupt": {field: getattr(stop.interrupt, field) for field in ("id", "name", "reason")}}
        except Exception as error:
            return {"result": _failure(tool_use, f"Error: {error}"), "error": error}
        return {"result": result}


def _failure(tool_use: ToolUse, text: str) -> Any:
    return {"toolUseId": tool_use["toolUseId"], "status": "error", "content": [{"text": text}]}
