"""Finds the clients behind a model, to prepare them for a step."""

from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from .. import model_clients


def prepare(model: Model) -> None:
    if isinstance(model, WrapperModel):
        prepare(model.wrapped)
    elif isinstance(model, FallbackModel):
        for each in model.models:
            prepare(each)
    elif model.provider is not None:
        model_clients.prepare(model.provider.client)
