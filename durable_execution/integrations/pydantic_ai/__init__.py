"""Makes a pydantic-ai agent durable: `Agent(model, name="support", capabilities=[Durability()])`."""

try:
    import pydantic_ai as _library  # noqa: F401
except ModuleNotFoundError as _error:
    raise ImportError(
        "The pydantic-ai integration needs an extra: pip install 'lambda-durable-asyncio[pydantic-ai]'"
    ) from _error

from .capability import Durability

__all__ = ["Durability"]
