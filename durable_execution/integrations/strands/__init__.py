"""Strands agents whose model calls and tool calls are steps, and whose interrupts are callbacks."""

try:
    import strands  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "The Strands integration needs an extra: pip install 'lambda-durable-asyncio[strands]'"
    ) from error

from .plugin import Durability

__all__ = ["Durability"]
