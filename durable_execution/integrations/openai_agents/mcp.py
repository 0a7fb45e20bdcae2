"""An MCP server's tools. Listing them is a step named `AGENT.list_tools`, whose payload is MCP's JSON for them."""

from functools import partial
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, Tool, default_tool_error_function
from agents.mcp import MCPServer, MCPUtil
from mcp.types import Tool as McpTool

from ...retry import HttpRetry
from .mcp_connections import connected, is_open_elsewhere
from .run import NotDurableError, active_run
from .tools import tool_in_steps


async def mcp_tools(agent: Agent[Any], context: RunContextWrapper[Any]) -> list[Tool]:
    config = agent.mcp_config
    prefixed = config.get("include_server_in_tool_names", False)
    return await _InSteps.get_all_function_tools(
        agent.mcp_servers,
        config.get("convert_schemas_to_strict", False),
        context,
        agent,
        failure_error_function=config.get("failure_error_function", default_tool_error_function),
        include_server_in_tool_names=prefixed,
        reserved_tool_names=await agent._get_mcp_tool_reserved_names(context) if prefixed else None,
    )


class _InSteps(MCPUtil):
    """The servers themselves are not wrapped, as approval policies know them by identity."""

    @classmethod
    async def _list_tools_with_span(cls, server: MCPServer, run_context: Any, agent: Any) -> list[McpTool]:
        run = active_run()
        assert run is not None
        if is_open_elsewhere(server):
            raise NotDurableError(
                f"An MCP server of the agent {agent.name!r} is connected already, and workflow code would connect it "
                "again on each replay. Pass it unconnected: each step connects it."
            )

        async def work() -> list[dict[str, Any]]:
            async with connected(server):
                tools = await server.list_tools(run_context, agent)
            return [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in tools]

        keeps = getattr(server, "cache_tools_list", False) and not callable(getattr(server, "tool_filter", None))
        if not keeps or (id(agent), id(server)) not in run.listings:
            listed = await run.step(f"{agent.name}.list_tools", "mcp", work, {"retry": HttpRetry()})
            run.listings[id(agent), id(server)] = listed
        return [McpTool.model_validate(tool) for tool in run.listings[id(agent), id(server)]]

    @classmethod
    def to_function_tool(cls, tool: McpTool, server: MCPServer, *args: Any, **kwargs: Any) -> FunctionTool:
        plain = super().to_function_tool(tool, server, *args, **kwargs)
        return tool_in_steps(plain, partial(connected, server))  # type: ignore[return-value]
