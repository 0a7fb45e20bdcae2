"""Makes an agent of the OpenAI Agents SDK durable: `await Runner.run(durable(agent), text)`."""

try:
    import agents as _agents  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "The OpenAI Agents integration needs an extra: pip install 'lambda-durable-asyncio[openai-agents]'"
    ) from error

from ..agent_options import StepOptions
from .run import current_step
from .runner import durable

__all__ = ["StepOptions", "current_step", "durable"]
