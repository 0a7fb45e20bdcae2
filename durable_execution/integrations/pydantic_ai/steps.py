"""Runs each of pydantic-ai's operations as a step.

A step stores `{"result": JSON}`, in pydantic-ai's own form, and a tool's `"usage"` if it added to the run's.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext, RunUsage, ToolsetTool, durable_exec
from pydantic_ai.durable_exec import JSON_CODEC, DurableOperation

from ...cancellation import CancellationToken
from ...errors import OperationCanceledError, SerializationError
from ...operations.step import StepContext
from ..agent_options import StepOptions
from . import internals, naming, options, runs

_ATTEMPT = ContextVar("durable_agent_attempt", default=1)
_ToolCall = durable_exec.ToolsetCallToolParams | durable_exec.DynamicToolsetCallToolParams


class _Body:
    """An object, since a closure's variables would go into the step's fingerprint."""

    ran = False

    def __init__(self, work: Callable[[], Awaitable[Any]]) -> None:
        self._work = work

    async def __call__(self, step: StepContext, token: CancellationToken, subject: object) -> Any:
        self.ran = True
        _ATTEMPT.set(step.attempt)
        internals.hold_events_back()
        try:
            with durable_exec.durable_unit_scope(), internals.threads(allowed=True):
                return await self._work()
        except Exception as error:
            internals.drop_partial_response(error)
            raise


async def run_step(
    name: str, run: RunContext[Any] | None, work: Callable[[], Awaitable[Any]], subject: object, given: StepOptions
) -> Any:
    """`subject` is the step's argument, by which a replay notices that it is asking for something else."""
    context, body = runs.required_workflow(), _Body(work)
    key = naming.next_key(context, name, run)
    try:
        stored = await context.step(body, subject, name=name, key=key, **options.for_step(given))
    except OperationCanceledError as error:
        runs.note_cancel(error)
        raise
    except Exception:
        durable_exec.record_durable_unit(executed=body.ran)
        raise
    durable_exec.record_durable_unit(executed=body.ran)
    return stored


@dataclass
class _Operation:
    operation: DurableOperation[Any, Any, Any]
    agent: str
    defaults: StepOptions

    async def __call__(self, params: Any, *, config: Any = None) -> Any:
        name = f"{self.agent}.{naming.step_name(self.operation.operation_id, params)}"
        run = params.ctx if hasattr(params, "ctx") else params.run_context
        stored = await run_step(name, run, lambda: self._work(name, params), _subject(params), config or self.defaults)
        if "usage" in stored:
            run.usage.incr(JSON_CODEC.load(RunUsage, stored["usage"]))
        return self.operation.result_codec.load(stored["result"])

    async def _work(self, name: str, params: Any) -> dict[str, Any]:
        if isinstance(params, durable_exec.ModelRequestParams):
            params = replace(params, model_settings=internals.without_retries(params.model_settings))
        if not isinstance(params, _ToolCall):
            return {"result": self._dump(name, await self.operation.handler(params))}
        # A tool that delegates passes `usage=ctx.usage` on. A replay skips it, so what it adds has to be stored.
        before = deepcopy(params.ctx.usage)
        usage = deepcopy(before)
        result = await self.operation.handler(replace(params, ctx=replace(params.ctx, usage=usage)))
        added = {} if usage == before else {"usage": JSON_CODEC.dump(RunUsage, usage - before)}
        return {"result": self._dump(name, result), **added}

    def _dump(self, name: str, result: object) -> object:
        try:
            return self.operation.result_codec.dump(result)
        except Exception as error:
            raise SerializationError(f"The result of the step {name!r} cannot be written as JSON: {error}") from error


def _subject(params: object) -> object:
    if isinstance(params, _ToolCall):
        return params.tool_args
    if isinstance(params, durable_exec.ModelRequestParams):
        prompt = params.run_context.prompt
        return prompt if isinstance(prompt, str) else [part for part in prompt or () if isinstance(part, str)]
    return None


class _Unshared:
    """Passes parameters as they are, but is not the transport that lets a run hold a toolset open between steps."""

    def dump(self, params: Any) -> Any:
        return params

    def load(self, payload: Any, *, runtime: object) -> Any:
        return payload


class _Transports(durable_exec.ParameterTransports):
    """Workflow code would have to close what the run held, which is I/O that only some invocations do."""

    def dynamic_get_tools(self, toolset: object) -> _Unshared:
        return _Unshared()

    def dynamic_call(self, toolset: object) -> _Unshared:
        return _Unshared()


class Steps(durable_exec.DurableOperationBackend[StepOptions]):
    parameter_transports = _Transports()

    def __init__(self, agent: str, model: StepOptions, tool: StepOptions) -> None:
        self._agent = agent
        self._by_role = {"model": model, "tool": tool}

    def bind(self, operation: DurableOperation[Any, Any, Any]) -> _Operation:
        return _Operation(operation, self._agent, self._by_role.get(operation.config_role, {}))

    def config_for_tool(
        self, operation: DurableOperation[Any, Any, Any], *, tool: object | None, tool_name: str
    ) -> StepOptions:
        return self._by_role["tool"] | (options.of_tool(tool.tool_def) if isinstance(tool, ToolsetTool) else {})

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()

    def execution_attempt(self) -> int:
        return _ATTEMPT.get()
