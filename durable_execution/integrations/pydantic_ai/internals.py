"""Every use of a private name of pydantic-ai. These are why the extra allows only the releases that were tested."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai._enqueue import _UNIT_BODIES_RUN_HERE
from pydantic_ai._event_registry import event_registry_version
from pydantic_ai._unsupported_settings import SUPPRESSED_WARNINGS
from pydantic_ai._utils import TOOL_CALL_ID_PREFIX, _disable_threads
from pydantic_ai.durable_exec import BaseDurabilityCapability, DurabilityEngineSpec
from pydantic_ai.durable_exec._toolset import DurableToolsetBase
from pydantic_ai.external_events import _before_park
from pydantic_ai.models import Model
from pydantic_ai.models._streamed_before_failing import _STREAMED_BEFORE_FAILING
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import AgentDepsT, RunContext
from pydantic_ai.toolsets import AbstractToolset

from . import connections


class Engine(BaseDurabilityCapability[AgentDepsT]):
    _records_wrapper_toolset_leaves = True
    _delivers_failed_unit_side_effects = True  # a stored error keeps its attributes

    async def _resolve_model_for_request(self, model_id: str | None, run_context: RunContext[AgentDepsT]) -> Model:
        model = await super()._resolve_model_for_request(model_id, run_context)
        model._refresh_http_client()  # it covers any provider's own client, but not one that the user passed in
        connections.prepare(model)
        return model


class JsonCodec:
    """Writes what pydantic-ai's own does. That one cannot read an event whose class was defined after its first use."""

    def dump(self, tp: Any, value: Any) -> Any:
        return _adapter(tp, event_registry_version()).dump_python(value, mode="json")

    def load(self, tp: Any, payload: Any) -> Any:
        return _adapter(tp, event_registry_version()).validate_python(payload)


@lru_cache(256)
def _adapter(tp: Any, known_events: int) -> TypeAdapter[Any]:
    return TypeAdapter(tp)


def engine_spec(**public: Any) -> DurabilityEngineSpec:
    return DurabilityEngineSpec(**public, _records_unit_failures=True)


@contextmanager
def threads(*, allowed: bool) -> Iterator[None]:
    """Whether a `def` tool or hook gets a thread, or is called in place."""
    before = _disable_threads.get()
    _disable_threads.set(not allowed)
    try:
        yield
    finally:
        _disable_threads.set(before)  # `reset` would fail in a coroutine that the collector closes


def hold_events_back() -> None:
    """Call in a body. What it emits then reaches the run with its stored result, as it must on a replay."""
    _UNIT_BODIES_RUN_HERE.set(None)


def without_retries(settings: ModelSettings | None) -> ModelSettings | None:
    """Call in a body. The client's own retries would wait inside the step, and multiply the step's."""
    if settings and "max_retries" in settings:
        return settings
    SUPPRESSED_WARNINGS.set(SUPPRESSED_WARNINGS.get() | {"max_retries"})  # by a model that has no such setting
    return {**(settings or {}), "max_retries": 0}


def drop_partial_response(error: Exception) -> None:
    """It may not fit an error's record, and pydantic-ai reads the attribute of every error that has it."""
    vars(error).pop(_STREAMED_BEFORE_FAILING, None)


def is_made_up(call_id: str) -> bool:
    """Whether pydantic-ai drew the id at random, which it may have done in workflow code."""
    return call_id.startswith(TOOL_CALL_ID_PREFIX)


async def announce_wait(callback_id: str) -> None:
    await _before_park(callback_id)


def leaves_without_steps(toolset: AbstractToolset[Any]) -> list[AbstractToolset[Any]]:
    """The toolsets of a class that pydantic-ai cannot wrap, so that their tools would run on every replay."""
    found = []

    def visit(leaf: AbstractToolset[Any]) -> AbstractToolset[Any]:
        is_own = type(leaf).__module__.startswith("pydantic_ai.")
        if leaf._executes_tools and not is_own and not isinstance(leaf, DurableToolsetBase):
            found.append(leaf)
        return leaf

    toolset.visit_and_replace(visit)
    return found
