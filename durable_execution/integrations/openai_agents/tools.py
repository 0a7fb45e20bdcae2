"""Each call of a tool is a step with the tool's name, unless the tool is workflow code.

The payload is the tool's result. If there is custom data, it is `{"$output": result, "$custom_data": data}`.
"""

import asyncio
import copy
import functools
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import agents
from agents import CustomTool, FunctionTool, ModelBehaviorError, ShellTool, Tool, function_span
from agents.tool import _SYNC_FUNCTION_TOOL_MARKER, _FailureHandlingFunctionToolInvoker
from agents.tool_context import ToolContext

from ...errors import OperationCanceledError
from ...operations.arguments import is_async, retry_policy
from ...retry import Retry, RetryPolicy
from ...runtime import current_scope
from ..agent_options import StepOptions
from .guardrails import guardrails_in_steps
from .run import RUN, NotDurableError, Run, active_run, ends_the_run
from .run_context import read_only

Invoke = Callable[[ToolContext[Any], str], Any]
Connect = Callable[[], AbstractAsyncContextManager[object]]

_HOSTED = (
    *(agents.CodeInterpreterTool, agents.FileSearchTool, agents.HostedMCPTool, agents.ImageGenerationTool),
    *(agents.ProgrammaticToolCallingTool, agents.ToolSearchTool, agents.WebSearchTool),
)
"""These run at OpenAI, as part of a model call."""


def tool_in_steps(tool: Tool, connect: Connect = nullcontext) -> Tool:
    """A durable copy of the tool. `connect` opens what it needs, inside its step."""
    if isinstance(tool, _HOSTED) or (isinstance(tool, ShellTool) and tool.executor is None):
        return tool
    if not isinstance(tool, FunctionTool | CustomTool):
        raise NotDurableError(
            f"A {type(tool).__name__} cannot be durable: it works on the state of this machine, and the next "
            "invocation may be on another. Use a hosted tool, or a function tool that reaches a lasting machine."
        )
    if getattr(tool, "_durable_invoker", None) is tool.on_invoke_tool:
        return tool
    twin: Any = copy.copy(tool)
    invoker = twin.on_invoke_tool
    if isinstance(invoker, _FailureHandlingFunctionToolInvoker):
        # The step goes inside the library's handling of errors, so that a failure is stored and retried as one.
        blocking = getattr(invoker, _SYNC_FUNCTION_TOOL_MARKER, False)
        inner = _durable(twin, invoker._invoke_tool_impl, blocking, connect)
        twin.on_invoke_tool = _Invoker(inner, invoker._on_handled_error, function_tool=twin)
    else:
        twin.on_invoke_tool = functools.partial(_unwrapping, _durable(twin, invoker, not is_async(invoker), connect))
    if isinstance(twin, FunctionTool):
        if twin.timeout_seconds is not None:
            twin.__class__ = _quiet_at_the_end(twin.__class__)  # type: ignore[arg-type]
        twin.tool_input_guardrails = guardrails_in_steps(twin.tool_input_guardrails or [])
        twin.tool_output_guardrails = guardrails_in_steps(twin.tool_output_guardrails or [])
    vars(twin)["_durable_invoker"] = twin.on_invoke_tool
    return twin  # type: ignore[no-any-return]


@functools.cache
def _quiet_at_the_end(kind: Any) -> Any:
    """Python 3.11's wait_for() hides `_Escape`, so a timed tool must have no formatter once the invocation ends."""

    def attribute(tool: FunctionTool, name: str) -> Any:
        if name.endswith("_failure_error_function") and (run := RUN.get()) and not run.kernel.is_running:
            return None
        return kind.__getattribute__(tool, name)

    return type(kind.__name__, (kind,), {"__getattribute__": attribute, "__module__": __name__})


class _Escape(BaseException):
    """Carries an error past the library's `except Exception`, which would turn it into text for the model."""

    def __init__(self, error: Exception) -> None:
        self.error = error


async def _unwrapping(invoke: Invoke, context: ToolContext[Any], arguments: str) -> Any:
    try:
        return await invoke(context, arguments)
    except _Escape as escape:
        error = escape.error
    raise error


class _Invoker(_FailureHandlingFunctionToolInvoker):
    def __agents_bind_function_tool__(self, function_tool: FunctionTool) -> "_Invoker":
        return _Invoker(self._invoke_tool_impl, self._on_handled_error, function_tool=function_tool)

    async def __call__(self, ctx: ToolContext[Any], input: str) -> Any:
        return await _unwrapping(super().__call__, ctx, input)


def _durable(tool: FunctionTool | CustomTool, invoke: Invoke, blocking: bool, connect: Connect) -> Invoke:
    name = getattr(tool, "qualified_name", tool.name)

    async def call(context: ToolContext[Any], arguments: str) -> Any:
        result = invoke(context, arguments)
        return await result if isinstance(result, Awaitable) else result

    async def as_step(run: Run, options: StepOptions, context: ToolContext[Any], arguments: str) -> Any:
        async def work() -> Any:
            fix = f'Return the data, or make the tool workflow code: durable(workflow_tools=["{name}"]).'
            with function_span(name) as span, read_only(context, f"tool {name!r}", fix) as own:
                context._function_tool_arguments = None  # an attempt may change them, so the next parses its own
                async with connect():
                    output = await call(own, arguments)
                if run.traced_as.trace_include_sensitive_data:
                    span.span_data.input, span.span_data.output = arguments, output
            if own._custom_data or _is_envelope(output):
                return {"$output": output, "$custom_data": own._custom_data}
            return output

        retry = _unless_bad_arguments(options.get("retry", Retry.NEVER))
        stored = await run.step(name, f"tool/{context.tool_call_id}", work, {**options, "retry": retry}, arguments)
        if _is_envelope(stored):
            stored, context._custom_data = stored["$output"], stored["$custom_data"]
        return stored

    async def as_workflow_code(run: Run, context: ToolContext[Any], arguments: str) -> Any:
        if blocking or connect is not nullcontext:
            raise NotDurableError(f"The tool {name!r} cannot be workflow code: only an `async def` of your own can.")
        scope = current_scope()
        assert scope is not None
        # Not a child context, which a replay would skip: the tool may change the run's context, or read the inbox.
        return await scope.for_keyed_task(run.key(f"tool/{context.tool_call_id}")).start_task(call(context, arguments))

    async def durable_call(context: ToolContext[Any], arguments: str) -> Any:
        if (run := active_run()) is None:
            return await call(context, arguments)
        own = run.options.by_tool.get(name)
        try:
            if name in run.options.workflow_tools or (own is None and getattr(tool, "_is_agent_tool", False)):
                return await as_workflow_code(run, context, arguments)
            return await as_step(run, run.options.tool | (own or {}), context, arguments)
        except asyncio.CancelledError as cancellation:
            if run.kernel.is_running:
                raise
            # The invocation is ending. The library would report that to hooks and formatters as the tool's failure.
            run.stop(cancellation)
            raise _Escape(OperationCanceledError("the invocation has ended")) from None
        except Exception as error:
            if ends_the_run(error) or error is run.stopped_by:
                raise _Escape(run.stop(error)) from None
            raise

    vars(durable_call).update(getattr(invoke, "__dict__", {}))  # the library keeps the arguments' parser there
    return durable_call


def _is_envelope(value: object) -> bool:
    return isinstance(value, dict) and "$output" in value


def _unless_bad_arguments(policy: RetryPolicy) -> RetryPolicy:
    checked = retry_policy(policy)
    return lambda error, attempt: None if isinstance(error, ModelBehaviorError) else checked(error, attempt)
