"""The plugin, which hands each hook to the view that was chosen."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal

from opentelemetry import context, trace
from opentelemetry.sdk.trace import Tracer, TracerProvider

from ...durations import Duration, to_seconds
from ...plugins import AttemptInfo, InvocationEnd, InvocationInfo, OperationInfo, Plugin
from .aws import ExecutionView, InvocationView
from .callers import Caller, find_caller, header_naming
from .spans import View, make_current
from .standard import StandardView

_VIEWS: dict[str, Callable[[Tracer, InvocationInfo, Caller], View]] = {
    "standard": StandardView,
    "aws-execution": ExecutionView,
    "aws-invocation": InvocationView,
}


class OpenTelemetryPlugin(Plugin):
    """Makes a span for the execution, and for each invocation, operation and attempt. A replay repeats none of them.

    The invocation's span is current in workflow code, and an attempt's in its body. A failure sets the error status;
    a suspension or a cancellation does not. Inputs and results are never recorded.

    Args:
        tracer_provider: Where spans go. By default the global provider, and nowhere unless that is the SDK's.
        view: The spans' names, attributes and parents. `"standard"` is one tree for the execution. `"aws-execution"`
            and `"aws-invocation"` are those of the two plugins that AWS's SDKs have.
        caller: Whose trace to join. `"lambda"` reads the invocation's X-Ray trace header. A function gives a context,
            such as one extracted from the input, and must give the same in each invocation; if it has no span, the
            header is used. With None, each execution has a trace of its own.
        propagate: Whether to pass the trace on to invokes, `ctx.start` and successors, in an X-Ray trace header.
        flush_timeout: Given to the provider, which is flushed as each invocation ends.

    Example:
        ```python
        @durable_execution(plugins=[OpenTelemetryPlugin(view="aws-execution")])
        async def handler(order, ctx): ...
        ```
    """

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        *,
        view: Literal["standard", "aws-execution", "aws-invocation"] = "standard",
        caller: Literal["lambda"] | Callable[[InvocationInfo], context.Context | None] | None = "lambda",
        propagate: bool = True,
        flush_timeout: Duration = 5,
    ) -> None:
        if tracer_provider is not None and not isinstance(tracer_provider, trace.TracerProvider):
            raise TypeError(f"OpenTelemetryPlugin takes a TracerProvider, not {type(tracer_provider).__name__}.")
        if not isinstance(view, str) or view not in _VIEWS:
            raise ValueError(f"view= takes one of {', '.join(map(repr, _VIEWS))}, not {view!r}.")
        if caller not in ("lambda", None) and not callable(caller):
            raise TypeError(f'caller= takes "lambda", None or a function of an InvocationInfo, not {caller!r}.')
        self._provider, self._make_view = tracer_provider, _VIEWS[view]
        self._caller, self._propagate = caller, propagate
        self._flush_ms = round(to_seconds(flush_timeout, "flush_timeout=") * 1000)
        self._view: ContextVar[View | None] = ContextVar("durable_view", default=None)
        self._flushed: ContextVar[TracerProvider] = ContextVar("durable_provider")
        self._attempt: ContextVar[trace.Span] = ContextVar("durable_attempt_span")

    def on_invocation_start(self, info: InvocationInfo, /) -> None:
        provider = self._provider or trace.get_tracer_provider()
        tracer = provider.get_tracer("durable_execution")
        if isinstance(provider, TracerProvider) and isinstance(tracer, Tracer):  # else tracing is off
            self._flushed.set(provider)
            self._view.set(view := self._make_view(tracer, info, find_caller(self._caller, info)))
            make_current(view.invocation)

    def on_invocation_end(self, end: InvocationEnd, /) -> None:
        if (view := self._view.get()) is not None:
            view.end_invocation(end)
            # Lambda freezes the process once the handler returns, and an exporter's thread with it.
            self._flushed.get().force_flush(self._flush_ms)

    def on_operation_start(self, info: OperationInfo, /) -> None:
        if (view := self._view.get()) is not None:
            view.open[info.id] = info

    def on_operation_end(self, info: OperationInfo, /) -> None:
        if (view := self._view.get()) is not None:
            start = view.open.pop(info.id)
            if not info.is_replayed:
                view.end_operation(start, info)

    def on_attempt_start(self, info: AttemptInfo, /) -> None:
        if (view := self._view.get()) is not None:
            self._attempt.set(span := view.start_attempt(info))
            make_current(span)

    def on_attempt_end(self, info: AttemptInfo, /) -> None:
        if (view := self._view.get()) is not None and (span := self._attempt.get(None)) is not None:
            view.end_attempt(span, info)

    def trace_header_for(self, info: OperationInfo, /) -> str | None:
        view = self._view.get()
        return header_naming(view.operations.span(info.id)) if view is not None and self._propagate else None
