"""LangGraph graphs whose model calls and tool calls are steps, and whose interrupts are callbacks."""

try:
    import langgraph.graph  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "The LangGraph integration needs an extra: pip install 'lambda-durable-asyncio[langgraph]'"
    ) from error

from .graph import DurableGraph
from .model import durable_model
from .tools import DurableToolNode

__all__ = ["DurableGraph", "DurableToolNode", "durable_model"]
