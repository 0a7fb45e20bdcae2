"""A run works on twins of the user's agents: copies whose models, tools, guardrails and hand-offs are durable."""

import copy
import weakref
from functools import cache
from typing import Any, TypeVar, cast

from agents import Agent, Handoff, RunContextWrapper, Tool
from agents.sandbox import SandboxAgent

from .guardrails import guardrails_in_steps
from .models import in_steps
from .options import Options
from .run import NotDurableError, Run, active_run
from .tools import tool_in_steps

A = TypeVar("A", bound=Agent[Any])


class Marked(Agent[Any]):
    """Mixed into the class of what `durable()` returns, and of twins. Outside a workflow it changes nothing."""

    _durable_options: Options
    _durable_source: Agent[Any] | None = None
    """The agent that `durable()` was given."""

    def clone(self, **kwargs: Any) -> Agent[Any]:
        clone = super().clone(**kwargs)
        vars(clone)["_durable_options"] = self._durable_options
        return clone

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        """The library calls this at the start of each turn."""
        if (run := active_run()) is None:
            return await super().get_all_tools(run_context)
        _make_durable(self, run)  # a hook or a tool may have added to the agent
        run.agent, run.options = self, self._durable_options
        return await super().get_all_tools(run_context)

    async def get_mcp_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        if not self.mcp_servers or active_run() is None:
            return await super().get_mcp_tools(run_context)
        from .mcp import mcp_tools  # MCP's own package is slow to load

        return await mcp_tools(self, run_context)

    def __setattr__(self, name: str, value: Any) -> None:
        # A hook may choose another model in the middle of a turn.
        super().__setattr__(name, in_steps(value) if name == "model" and "_is_twin" in vars(self) else value)


@cache
def _marked_class(kind: type) -> type:
    return kind if issubclass(kind, Marked) else type(kind.__name__, (Marked, kind), {"__module__": __name__})


def marked(agent: A, options: Options) -> A:
    twin = copy.copy(agent)
    object.__setattr__(twin, "__class__", _marked_class(cast(type, type(agent))))
    vars(twin).update(_durable_options=options, _durable_source=agent)
    return twin


def twin_of(agent: Agent[Any], run: Run, inherited: Options | None) -> Marked:
    if id(agent) in run.twins:
        return cast(Marked, run.twins[id(agent)][1])
    if isinstance(agent, SandboxAgent):
        raise NotDurableError(
            f"The SandboxAgent {agent.name!r} cannot be durable: a replay would not restore its files."
        )
    options, source = getattr(agent, "_durable_options", inherited), getattr(agent, "_durable_source", None)
    assert options is not None
    twin = cast(Marked, marked(agent, options))
    vars(twin).update(_is_twin=True, _durable_source=None, tools=list(agent.tools))
    run.twins[id(agent)] = run.twins[id(twin)] = agent, twin
    if source is not None and all(vars(agent).get(name) is value for name, value in vars(source).items()):
        run.twins.setdefault(id(source), (source, twin))  # a cycle of hand-offs leads back to the unmarked agent
    _make_durable(twin, run)
    return twin


def _make_durable(twin: Marked, run: Run) -> None:
    if "_is_twin" not in vars(twin):
        raise run.stop(NotDurableError(f"The agent {twin.name!r} was not started by Runner.run() or a hand-off."))
    options = twin._durable_options
    twin.model = twin.model
    twin.tools[:] = map(tool_in_steps, twin.tools)
    twin.input_guardrails = guardrails_in_steps(twin.input_guardrails)
    twin.output_guardrails = guardrails_in_steps(twin.output_guardrails)
    twin.handoffs = [
        _handoff_to_twin(each, run, options) if isinstance(each, Handoff) else twin_of(each, run, options)
        for each in twin.handoffs
    ]


class _ToTwin:
    """A hand-off's function may choose any agent, so the twin is made once it has chosen."""

    def __init__(self, invoke: Any, options: Options, target: Agent[Any] | None) -> None:
        self._invoke, self._options = invoke, options
        self.target = target
        """Keeps alive what the hand-off refers to only weakly."""

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Any:
        agent = await self._invoke(context, arguments)
        if (run := active_run()) is None:
            return agent
        try:
            return twin_of(agent, run, self._options)
        except NotDurableError as refusal:
            raise run.stop(refusal) from None


def _handoff_to_twin(handoff: Handoff[Any, Any], run: Run, options: Options) -> Handoff[Any, Any]:
    if isinstance(handoff.on_invoke_handoff, _ToTwin):
        return handoff
    twin = copy.copy(handoff)
    known = handoff._agent_ref() if handoff._agent_ref else None
    target = twin_of(known, run, options) if isinstance(known, Agent) else None
    twin.on_invoke_handoff = _ToTwin(handoff.on_invoke_handoff, options, target)
    twin._agent_ref = None if target is None else weakref.ref(target)
    return twin
