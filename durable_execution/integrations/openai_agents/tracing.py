"""The library's tracing. Workflow code would send its spans again on each replay, so only steps are traced."""

from contextlib import AbstractContextManager, nullcontext

from agents import ModelTracing, RunConfig, trace
from agents.tracing.scope import Scope


def step_trace(config: RunConfig, run_id: str) -> AbstractContextManager[object]:
    if config.tracing_disabled:
        return nullcontext()
    # A body's variables are its own copy. They hold the run's disabled trace, which would disable what is under it.
    Scope.set_current_span(None)
    Scope.set_current_trace(None)
    group = config.group_id or run_id
    return trace(config.workflow_name, config.trace_id, group, config.trace_metadata, config.tracing)


def model_tracing(config: RunConfig) -> ModelTracing:
    if config.tracing_disabled:
        return ModelTracing.DISABLED
    return ModelTracing.ENABLED if config.trace_include_sensitive_data else ModelTracing.ENABLED_WITHOUT_DATA
