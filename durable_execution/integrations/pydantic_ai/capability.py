"""The capability that a user gives an agent."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic_ai import AgentRunResult, ModelResponse, RunContext, durable_exec
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import AbstractToolset

from ...context import current_context
from ...errors import NonDeterminismError, OperationCanceledError
from ..agent_options import StepOptions, checked
from . import internals, options, runs
from .approvals import Callbacks
from .steps import Steps


class Durability(internals.Engine[AgentDepsT]):
    """In workflow code, makes each of the agent's model calls and tool calls a step. Elsewhere it does nothing.

    `model_options` and `tool_options` take a step's `retry`, `timeout`, `at_most_once` and `serializer`. A tool's own
    go in its `metadata["durable_execution"]`. `event_stream_handler` gets a model's tokens live, inside the step.
    `models` names the other model objects that a run may choose, and `name` replaces the agent's in the steps' names.
    """

    engine_spec = internals.engine_spec(
        engine_name="durable_execution",
        durable_unit_noun="step",
        durable_container_noun="workflow",
        codec=internals.JsonCodec(),
        # Each step connects for itself, so a replay opens nothing and a suspension leaves nothing open.
        toolset_lifecycles={
            "function": "enter-outside-durable",
            "mcp": "enter-outside-durable",
            "dynamic": "enter-never",
        },
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        tool_config_key=options.METADATA_KEY,
        cancellation_error_types=(OperationCanceledError,),
        nondeterminism_error_types=(NonDeterminismError,),
    )

    def __init__(
        self,
        *,
        model_options: StepOptions | None = None,
        tool_options: StepOptions | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        models: Mapping[str, Model] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(models=models, event_stream_handler=event_stream_handler, name=name)
        self._model_options = checked(model_options, "model_options=")
        self._tool_options = checked(tool_options, "tool_options=")

    @property
    def in_durable_context(self) -> bool:
        return runs.workflow() is not None

    def get_durable_operation_backend(self) -> Steps:
        return Steps(self.name, self._model_options, self._tool_options)

    def external_event_waiter(self) -> Callbacks:
        return Callbacks(self.name)

    def get_default_run_id(self) -> str | None:
        return None if (context := runs.workflow()) is None else str(context.uuid4())

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return durable_exec.conversation_id_from_run_id(run_id) if self.in_durable_context else None

    def get_run_clock(self) -> Callable[[], datetime] | None:
        return _now if self.in_durable_context else None

    def get_wrapper_toolset(self, toolset: AbstractToolset[AgentDepsT]) -> AbstractToolset[AgentDepsT] | None:
        wrapped = super().get_wrapper_toolset(toolset)
        if self.in_durable_context and (leaves := internals.leaves_without_steps(wrapped or toolset)):
            raise UserError(
                f"pydantic-ai cannot make steps of the tools of a {type(leaves[0]).__name__}, so each replay would "
                "call them again. Give the agent DynamicToolset(lambda ctx: toolset, id=...) in its place."
            )
        return wrapped

    async def wrap_run(
        self, ctx: RunContext[AgentDepsT], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        if not self.in_durable_context:
            return await handler()
        outer = runs.RUN.get()
        runs.RUN.set(runs.Run(ctx))
        try:
            # On a thread, a `def` hook would not be workflow code.
            with internals.threads(allowed=False), durable_exec.replay_scope(), runs.keeping_cancel():
                return await super().wrap_run(ctx, handler=handler)
        finally:
            runs.RUN.set(outer)

    async def wrap_model_request(self, ctx: RunContext[AgentDepsT], **request: Any) -> ModelResponse:
        with runs.keeping_cancel():
            return await super().wrap_model_request(ctx, **request)

    async def wrap_tool_execute(self, ctx: RunContext[AgentDepsT], **call: Any) -> Any:
        with runs.keeping_cancel():
            return await super().wrap_tool_execute(ctx, **call)

    async def on_tool_execute_error(self, ctx: RunContext[AgentDepsT], *, error: Exception, **call: Any) -> Any:
        if current_context() is not None:
            runs.note_cancel(error)  # a tool that is workflow code makes its own operations
        raise error


def _now() -> datetime:
    """A step reads the run's clock too, to see what is left of its `timeout`."""
    return datetime.now(UTC) if (context := current_context()) is None else context.now()
