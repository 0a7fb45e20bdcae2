"""Each model call is a step named `AGENT.model`."""

import inspect
from collections.abc import AsyncIterator
from typing import Any

from agents import AgentsException, Model, ModelProvider, ModelResponse, ModelSettings
from agents.models._retry_runtime import provider_managed_retries_disabled

from ...durations import Duration
from ...retry import HttpRetry
from ..model_clients import prepare
from .responses import from_stored, to_stored
from .run import NotDurableError, active_run
from .streaming import collect
from .tracing import model_tracing

_GET_RESPONSE = inspect.signature(Model.get_response)


def default_retry(error: Exception, attempt: int) -> Duration | None:
    """The library's own errors are about a wrong setting, or a reply that came and was paid for."""
    return None if isinstance(error, AgentsException) else HttpRetry()(error, attempt)


def in_steps(model: Any) -> Any:
    """A name stays a name, as the library picks default settings by it. `StepProvider` wraps what it stands for."""
    return StepModel(model) if isinstance(model, Model) and not isinstance(model, StepModel) else model


class StepModel(Model):
    def __init__(self, inner: Model) -> None:
        self._inner = inner

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        if (run := active_run()) is None:
            return await self._inner.get_response(*args, **kwargs)
        request = _GET_RESPONSE.bind(self, *args, **kwargs).arguments
        del request["self"]
        request["tracing"] = model_tracing(run.traced_as)
        if (retry := request["model_settings"].retry) is not None and retry.max_retries:
            message = 'ModelSettings.retry would repeat the step\'s own retries. Use model_options={"retry": ...}.'
            raise run.stop(NotDurableError(message))
        agent, options = run.agent, run.options

        async def call() -> dict[str, Any]:
            prepare(getattr(self._inner, "_client", None))
            with provider_managed_retries_disabled(True):  # the client would wait inside the step, which is billed
                if options.on_event is None:
                    return to_stored(await self._inner.get_response(**request))
                return to_stored(await collect(self._inner.stream_response(**request), options.on_event, agent))

        name = f"{agent.name}.model"
        return from_stored(
            await run.step(name, "model", call, {"retry": default_retry, **options.model}, request["input"])
        )

    def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        return self._inner.stream_response(*args, **kwargs)  # the runner refuses to stream in workflow code

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    # The base class has these, so __getattr__ is not asked.

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._inner.get_default_model_settings()

    def _get_request_settings(self, *args: Any, **kwargs: Any) -> ModelSettings:
        return self._inner._get_request_settings(*args, **kwargs)

    def get_live_input_mode(self) -> Any:
        return self._inner.get_live_input_mode()

    def get_retry_advice(self, request: Any) -> Any:
        return self._inner.get_retry_advice(request)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._inner._cleanup_on_run_end(owner)

    async def close(self) -> None:
        await self._inner.close()


class StepProvider(ModelProvider):
    def __init__(self, inner: ModelProvider) -> None:
        self._inner = inner

    def get_model(self, model_name: str | None) -> Model:
        model: Model = in_steps(self._inner.get_model(model_name))
        return model
