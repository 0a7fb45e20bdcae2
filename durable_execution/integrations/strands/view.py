"""The agent as a tool sees it from inside a step. A replay skips the tool, so it must not change the real one."""

import copy
import threading
from typing import Any

from strands import Agent
from strands.agent.state import AgentState

_READABLE = frozenset(
    {"agent_id", "aux_model", "description", "model", "name", "sandbox", "storage", "system_prompt"}
    | {"system_prompt_content", "tool_names", "trace_attributes", "trace_span"}
)


class AgentView:
    """Notes what the tool does to it. Changes that can be stored are, and `forbidden` names any others."""

    state: AgentState
    cancel_signal: threading.Event
    invocation_state: dict[str, Any]

    def __init__(self, agent: Agent, state: dict[str, Any], invocation_state: dict[str, Any]) -> None:
        messages, stop = copy.deepcopy(agent.messages), threading.Event()
        own = {"agent": self, "messages": messages}
        given = {**invocation_state, **own, "request_state": copy.deepcopy(invocation_state.get("request_state"))}
        vars(self).update(
            state=AgentState(state),
            messages=messages,
            invocation_state=given,
            cancel_signal=stop,
            _cancel_signal=stop,
            _interrupt_state=copy.deepcopy(agent._interrupt_state),
            _agent=agent,
            _first_state=state,
            _given=dict(given),
            _copies=copy.deepcopy({key: given[key] for key in ("messages", "request_state")}),
            _cancels=[],
            _reached=[],
        )

    def __getattr__(self, name: str) -> Any:
        if name in _READABLE:
            return getattr(self._agent, name)
        if not name.startswith("_") and hasattr(self._agent, name):
            self._reached.append(f"used agent.{name}")
        raise AttributeError(f"A tool that runs as a step has no agent.{name}.")

    def __setattr__(self, name: str, value: Any) -> None:
        self._reached.append(f"set agent.{name}")

    def cancel(self, **options: Any) -> None:
        self._cancels.append(options)

    def changes(self) -> dict[str, Any]:
        before, now = self._first_state, self.state.get()
        changes = {
            "set": {key: value for key, value in now.items() if key not in before or before[key] != value},
            "deleted": [key for key in before if key not in now],
            "cancels": self._cancels,
        }
        return {kind: change for kind, change in changes.items() if change}

    def forbidden(self) -> list[str]:
        now, given = self.invocation_state, self._given
        changed = [key for key in {**given, **now} if now.get(key, self) is not given.get(key, self)]
        changed += [key for key, before in self._copies.items() if given[key] != before]
        return [*self._reached, *(f"changed the agent's {key!r}" for key in changed)]


def apply_changes(agent: Agent, stored: dict[str, Any]) -> None:
    for key, value in stored.get("set", {}).items():
        agent.state.set(key, value)
    for key in stored.get("deleted", ()):
        agent.state.delete(key)
    for options in stored.get("cancels", ()):
        agent.cancel(**options)
