"""Catches a misspelt tool's name, which would silently leave a tool without its options."""

from typing import Any

from agents import Agent, Handoff

from .options import Options


def require_known_tools(agent: Agent[Any], options: Options) -> None:
    for option, given in (("options_by_tool", set(options.by_tool)), ("workflow_tools", options.workflow_tools)):
        if given and (names := _tool_names(agent)) is not None and (unknown := given - names):
            raise ValueError(
                f"{option}= names {sorted(unknown)}, but the tools of {agent.name!r} and the agents that it reaches "
                f"are {sorted(names)}."
            )


def _tool_names(start: Agent[Any]) -> set[str] | None:
    """None if some cannot be known yet, as those of an MCP server."""
    names, seen = set[str](), set[int]()
    reached: list[Any] = [start]
    for each in reached:
        agent = (each._agent_ref and each._agent_ref()) if isinstance(each, Handoff) else each
        if not isinstance(agent, Agent) or agent.mcp_servers:
            return None
        if id(agent) not in seen:
            seen.add(id(agent))
            names.update(getattr(tool, "qualified_name", tool.name) for tool in agent.tools)
            reached += [
                *agent.handoffs,
                *filter(None, (getattr(tool, "_agent_instance", None) for tool in agent.tools)),
            ]
    return names
