"""Hooks steps and callbacks into an agent."""

import asyncio
import copy
import inspect
import math
from collections.abc import AsyncGenerator, Iterable
from typing import Any, NoReturn

from strands import Agent
from strands.agent._agent_as_tool import _AgentAsTool
from strands.hooks import AfterInvocationEvent, BeforeInvocationEvent, BeforeToolCallEvent, MessageAddedEvent
from strands.middleware import ExecuteToolContext, ExecuteToolStage, InvokeModelContext, InvokeModelStage
from strands.plugins import Plugin
from strands.tools.decorator import DecoratedFunctionTool
from strands.types._events import ToolInterruptEvent, ToolResultEvent
from strands.types.interrupt import InterruptResponseContent

from ...context import DurableContext, current_context
from ...durations import Duration
from ...errors import OperationCanceledError, SerializationError
from ...retry import HttpRetry, Retry
from ..agent_calls import (
    Approvals,
    OnInterrupt,
    OnToken,
    Question,
    checked_on_token,
    interrupt_in_workflow_tool,
    not_async,
    raise_if_cancelled,
)
from ..agent_options import StepOptions, checked, tool_names, with_retry
from .model import in_steps
from .refusals import MisplacedAgentError, check_settings
from .tools import StepTool

_BINDING = "_durable_execution"
_UNNAMED = "Strands Agents"


class Durability(Plugin):
    """Makes each model call and tool call of an agent a step, and each interrupt a callback.

    `on_token(step, text)` is called inside the model's step. `on_interrupt(callback_id, step, token, interrupt)` is the
    callback's submitter. `workflow_tools` names the tools that are workflow code.
    `model_options` and `tool_options` take a step's `retry`, `timeout`, `at_most_once` and `serializer`.
    """

    name = "durable-execution"

    def __init__(
        self,
        *,
        on_token: OnToken | None = None,
        on_interrupt: OnInterrupt | None = None,
        interrupt_timeout: Duration | None = None,
        workflow_tools: Iterable[str] = (),
        model_options: StepOptions | None = None,
        tool_options: StepOptions | None = None,
    ) -> None:
        super().__init__()
        self._on_token, self._approvals = checked_on_token(on_token), Approvals(on_interrupt, interrupt_timeout)
        self._workflow_tools = tool_names(workflow_tools)
        self._model_options = with_retry(checked(model_options, "model_options="), HttpRetry())
        self._tool_options = with_retry(checked(tool_options, "tool_options="), Retry.NEVER)

    def init_agent(self, agent: Agent) -> None:
        if (ctx := current_context()) is None:
            raise MisplacedAgentError(
                "Make a durable agent in workflow code. One that is made at import keeps its messages between "
                "invocations, and one in a step cannot make steps."
            )
        vars(agent)[_BINDING] = _Binding(self, ctx, agent)


class _Binding:
    """One agent in one context."""

    def __init__(self, options: Durability, ctx: DurableContext, agent: Agent) -> None:
        self._options, self._ctx, self._agent = options, ctx, agent
        self._cancel = agent.cancel
        self._given_ids: set[str | None] = set()
        self.failure: Exception | None = None
        """What must end the run, whatever Strands would make of it."""
        self.parents_signal: object = None
        agent.add_hook(self._before_run, BeforeInvocationEvent, order=-math.inf)
        agent.add_hook(self._require_context, BeforeToolCallEvent, order=-math.inf)
        agent.add_hook(self._steady, MessageAddedEvent, order=-math.inf)
        agent.add_hook(self._after_run, AfterInvocationEvent, order=math.inf)
        agent.add_middleware(InvokeModelStage, self._call_model)
        agent.add_middleware(ExecuteToolStage, self._call_tool)
        # The watcher and Strands' own retries poll every 50 ms, and each of those timers would be a record.
        vars(agent).update(cancel=self._checked_cancel, _start_cancel_watcher=lambda signal: None)

    def _require_context(self, event: object = None) -> None:
        if current_context() is not self._ctx:
            raise MisplacedAgentError(
                f"The agent {self._agent.name!r} can be used only by workflow code of the context that made it, as in "
                "`await agent.invoke_async(...)`. Strands runs agent(...) and agent.tool on a thread, where nothing is "
                "stored, and a replay skips finished steps and child contexts, with what they did to the agent."
            )

    def _checked_cancel(self, **options: Any) -> None:
        self._require_context()
        self._cancel(**options)

    def _check(self) -> None:
        agent = self._agent
        self._require_context()
        check_settings(agent)
        if unknown := self._options._workflow_tools.difference(agent.tool_names):
            raise ValueError(f"workflow_tools= names {sorted(unknown)}, but the agent's tools are {agent.tool_names}.")

    def _before_run(self, event: BeforeInvocationEvent) -> None:
        agent, self.failure = self._agent, None
        self._check()
        if event.messages is None:
            raise RuntimeError("structured_output_async() makes no step. Pass structured_output_model= to the run.")
        if agent._external_cancel_signal not in (None, self.parents_signal):
            raise ValueError("A replay cannot tell when cancel_signal= was set. Cancel a token, or the run's task.")
        vars(agent._retry_strategy)["is_retryable"] = lambda error: False
        self._given_ids = {message.get("tracking_id") for message in event.messages} - {None}
        for handlers in agent._middleware_registry._handlers.values():  # so that no other can swap the model or tool
            handlers.sort(key=lambda each: each.handler in (self._call_model, self._call_tool))

    def _steady(self, event: MessageAddedEvent) -> None:
        """Makes `agent.messages` the same on every replay, so that it can be passed on."""
        if event.message.get("tracking_id") not in self._given_ids:
            event.message["tracking_id"] = str(self._ctx.uuid4())
        metadata: Any = event.message.get("metadata", {})
        metadata.get("metrics", {}).pop("timeToFirstByteMs", None)

    async def _after_run(self, event: AfterInvocationEvent) -> None:
        if self.failure is not None:
            raise self.failure  # this hook runs in a `finally`, so that replaces the error from `_abort`
        if event.result is not None and event.result.interrupts and event.resume is None:
            interrupts = event.result.interrupts
            questions = [Question(each.name, copy.copy(each)) for each in interrupts]
            try:
                answers = await self._options._approvals.ask(self._ctx, questions)
            except Exception as error:
                self.failure = error
                raise
            event.resume = [
                InterruptResponseContent(interruptResponse={"interruptId": each.id, "response": answer})
                for each, answer in zip(interrupts, answers, strict=True)
            ]

    def _abort(self, error: Exception) -> NoReturn:
        """Strands wraps any other error, or shows it to the model."""
        self.failure = self.failure or error
        raise asyncio.CancelledError

    async def _call_model(self, call: InvokeModelContext, proceed: Any) -> AsyncGenerator[Any, None]:
        name = "model" if self._agent.name == _UNNAMED else f"{self._agent.name}.model"
        model = in_steps(self._ctx, call.model, name, self._options._model_options, self._options._on_token)
        try:
            async for event in proceed(call.replace(model=model)):
                yield event
        except (OperationCanceledError, SerializationError) as error:
            self._abort(error)

    async def _call_tool(self, call: ExecuteToolContext, proceed: Any) -> AsyncGenerator[Any, None]:
        tool, inner = call.tool, None
        if isinstance(tool, _AgentAsTool):
            inner = self._inner(tool)
        elif tool is None or tool.tool_type == "structured_output":
            pass  # Strands only checks the input, and keeps the outcome in the run
        elif tool.tool_name not in self._options._workflow_tools:
            call = call.replace(tool=StepTool(self._ctx, self._agent, tool, self._options._tool_options, self._abort))
        elif isinstance(tool, DecoratedFunctionTool) and not _is_async(tool._tool_func):
            self._abort(not_async(tool.tool_name))
        async for event in proceed(call):
            if call.tool is tool and isinstance(event, ToolInterruptEvent | ToolResultEvent):
                self._check_outcome(call.tool_use["name"], event, inner)
            yield event

    def _inner(self, tool: _AgentAsTool) -> "_Binding":
        inner: _Binding | None = vars(tool.agent).get(_BINDING)
        if inner is None:
            self._abort(ValueError(f"The agent {tool.agent.name!r} is used as a tool, so it needs Durability() too."))
        inner.parents_signal = self._agent.cancel_signal
        try:
            inner._check()
        except (RuntimeError, ValueError) as error:
            self._abort(error)
        return inner

    def _check_outcome(self, name: str, event: ToolInterruptEvent | ToolResultEvent, inner: "_Binding | None") -> None:
        """Of a tool that ran as workflow code."""
        if inner is not None and inner.failure is not None:
            self._abort(inner.failure)
        if isinstance(event, ToolInterruptEvent):
            self._abort(interrupt_in_workflow_tool(name))
        if isinstance(event.exception, SerializationError | MisplacedAgentError):
            self._abort(event.exception)
        try:
            raise_if_cancelled()
        except OperationCanceledError as error:
            self._abort(error)


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
