"""Finds the clients behind a model, whose connections may be an earlier invocation's."""

from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from .. import stale_connections


def drop_stale(model: Model) -> None:
    if isinstance(model, WrapperModel):
        drop_stale(model.wrapped)
    elif isinstance(model, FallbackModel):
        for each in model.models:
            drop_stale(each)
    elif model.provider is not None:
        stale_connections.drop_stale(model.provider.client)
