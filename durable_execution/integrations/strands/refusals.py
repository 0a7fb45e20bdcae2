"""The settings of an agent that would run again on every replay, or decide differently there."""

from collections.abc import Iterator

from strands import Agent
from strands.agent.conversation_manager import SummarizingConversationManager
from strands.retry import ModelRetryStrategy

_PLUGINS_WITH_IO = tuple(f"strands.vended_plugins.{name}." for name in ("context_offloader", "goal", "steering"))
_OWN_IO = "calls a model or a store outside any step"


class MisplacedAgentError(RuntimeError):
    """A durable agent was made or used where it cannot be durable. No model should be shown that."""


def check_settings(agent: Agent) -> None:
    if reasons := list(_reasons(agent)):
        raise ValueError(f"The agent {agent.name!r} cannot be made durable. {' '.join(reasons)}")


def _reasons(agent: Agent) -> Iterator[str]:
    if agent._session_manager is not None:
        yield "With session_manager=, a replay would load messages from its own future. History keeps the conversation."
    if agent.memory_manager is not None:
        yield f"memory_manager= {_OWN_IO}. Reach the memory from a tool."
    if agent.context_manager is not None:
        yield f"context_manager= {_OWN_IO}. The default keeps a sliding window."
    if isinstance(agent.conversation_manager, SummarizingConversationManager):
        yield f"SummarizingConversationManager {_OWN_IO}. The default keeps a sliding window."
    if agent._background_tasks is not None:
        yield "background_tasks= would not outlive a suspension. Use a workflow tool."
    if agent._model_router is not None:
        yield "A ModelRouter may choose another model on a replay. Choose one in workflow code."
    if agent.load_tools_from_directory:
        yield "load_tools_from_directory= may find other tools on a replay. Pass tools=."
    if isinstance(config := agent.model.get_config(), dict) and config.get("use_native_token_count"):
        yield "use_native_token_count= calls the provider outside any step."
    if not _is_plain(agent._retry_strategy):
        yield "retry_strategy= polls while it waits, which fills history. Give Durability a retry in model_options=."
    for plugin in agent._plugin_registry._plugins.values():
        if any(cls.__module__.startswith(_PLUGINS_WITH_IO) for cls in type(plugin).__mro__):
            yield f"The plugin {type(plugin).__name__} {_OWN_IO}."


def _is_plain(strategy: ModelRetryStrategy) -> bool:
    """Whether it is Strands' default, or what `retry_strategy=None` gives."""
    default = ModelRetryStrategy()
    return type(strategy) is ModelRetryStrategy and (
        strategy._max_attempts == 1
        or all(getattr(strategy, name) == getattr(default, name) for name in ("_max_attempts", "_initial_delay"))
    )
