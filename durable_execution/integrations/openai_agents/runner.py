"""`durable()`, and the runner that stands between `Runner` and the library's own.

An agent alone cannot see a run's session or its `RunConfig`, nor resume a run after an approval. So `durable()`
installs this runner. It passes on every call that does not come from workflow code.
"""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from agents import Agent, RunConfig, RunResult, RunResultStreaming, RunState, UserError
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

from ...context import DurableContext, current_context
from ...durations import Duration
from ..agent_options import StepOptions, checked, tool_names
from .approvals import decided
from .guardrails import guardrails_in_steps
from .models import StepProvider, in_steps
from .options import EventHandler, Options, Submitter
from .reach import require_known_tools
from .run import RUN, NotDurableError, Run, ends_the_run
from .sessions import StepSession
from .twins import Marked, marked, twin_of

A = TypeVar("A", bound=Agent[Any])


def durable(
    agent: A,
    *,
    model_options: StepOptions | None = None,
    tool_options: StepOptions | None = None,
    options_by_tool: Mapping[str, StepOptions] | None = None,
    workflow_tools: Iterable[str] = (),
    on_event: EventHandler | None = None,
    on_approval: Submitter | None = None,
    approval_timeout: Duration | None = None,
) -> A:
    """A copy of `agent` whose model calls, tool calls and guardrails are steps when workflow code runs it.

    A replay repeats none of them, and a cancel raises `OperationCanceledError` from `Runner.run`. The options also
    hold for the agents that it hands off to or uses as tools, unless those were given their own.

    `model_options` and `tool_options` take a step's `retry`, `timeout`, `at_most_once` and `serializer`, and
    `options_by_tool` has a tool's own, by its name. `workflow_tools` names the tools that are workflow code.

    With `on_event(event, step, agent)`, model calls stream to it. A call that needs approval waits for a callback
    for up to `approval_timeout`, and `on_approval(callback_id, step, token, request)` is that callback's submitter.

        result = await Runner.run(durable(agent, options_by_tool={"refund": {"at_most_once": True}}), question)
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"durable() takes an agents.Agent, not {type(agent).__name__}.")
    options = Options(
        checked(model_options, "model_options="),
        checked(tool_options, "tool_options="),
        {name: checked(own, f"options_by_tool[{name!r}]") for name, own in (options_by_tool or {}).items()},
        tool_names(workflow_tools),
        on_event,
        on_approval,
        approval_timeout,
    )
    _install()
    return marked(agent, options)


def _install() -> None:
    if not isinstance(runner := get_default_agent_runner(), _DurableRunner):
        set_default_agent_runner(_DurableRunner(runner))


class _DurableRunner(AgentRunner):
    _newest: "_DurableRunner"

    def __init__(self, inner: AgentRunner) -> None:
        self._inner = inner
        _DurableRunner._newest = self

    @property
    def _is_superseded(self) -> bool:
        return self is not self._newest and get_default_agent_runner() is self._newest

    async def run(self, starting_agent: Agent[Any], input: Any, **kwargs: Any) -> RunResult:
        # If a runner of the user's wraps this one, durable() has installed another around that, which does the work.
        if (context := current_context()) is None or self._is_superseded:
            return await self._inner.run(starting_agent, input, **kwargs)
        return await self._run_durably(context, starting_agent, input, kwargs)

    def run_streamed(self, *args: Any, **kwargs: Any) -> RunResultStreaming:
        if current_context() is not None:
            raise NotDurableError(
                "Runner.run_streamed() and as_tool(on_stream=) give events to workflow code, which a replay could not "
                "repeat. Use Runner.run(durable(agent, on_event=handler), ...): the handler gets them inside the step."
            )
        return self._inner.run_streamed(*args, **kwargs)

    def run_sync(self, *args: Any, **kwargs: Any) -> RunResult:
        return self._inner.run_sync(*args, **kwargs)  # it refuses to run in an event loop, and so in workflow code

    async def _run_durably(
        self, context: DurableContext, agent: Agent[Any], input: Any, kwargs: dict[str, Any]
    ) -> RunResult:
        outer, given = RUN.get(), kwargs.get("run_config")
        config = given if isinstance(given, RunConfig) else RunConfig(**(given or {}))
        _require_durable(agent, input, config, nested=outer is not None)
        # An agent that is used as a tool is given its caller's configuration, in which tracing was turned off.
        run = Run(context, getattr(config, "_durable_source", config))
        run.agent = twin = twin_of(agent, run, outer.options if outer else None)
        run.options = twin._durable_options
        kwargs["run_config"] = _in_steps(config, run)
        if kwargs.get("session") is not None:
            kwargs["session"] = StepSession(kwargs["session"], run)
        previous = RUN.set(run)
        try:
            result = await self._inner.run(twin, input, **kwargs)
            while result.interruptions and run.stopped_by is None:
                # The state has the context, and where the server's conversation has got to.
                kwargs.update(context=None, previous_response_id=None, conversation_id=None)
                result = await self._inner.run(twin, await decided(run, result), **kwargs)
        except Exception as error:
            if isinstance(error, UserError) and isinstance(cause := error.__cause__, Exception) and ends_the_run(cause):
                run.stop(cause)  # it came from a hook's own durable call
            if run.stopped_by is None:
                raise
        finally:
            RUN.reset(previous)
            if given is None:  # the library closes only a provider that it made itself
                await config.model_provider.aclose()
        if run.stopped_by is not None:
            raise run.stopped_by if outer is None else outer.stop(run.stopped_by)
        return result


def _require_durable(agent: Agent[Any], input: object, config: RunConfig, *, nested: bool) -> None:
    if isinstance(agent, Marked):
        if agent._durable_source is not None:
            require_known_tools(agent, agent._durable_options)
    elif not nested:
        raise NotDurableError(
            f"The agent {agent.name!r} would call its model and tools again on each replay. Run durable(agent), or "
            "run the agent inside a step."
        )
    if isinstance(input, RunState):
        raise NotDurableError("A RunState cannot be resumed in a workflow: the run waits for its approvals by itself.")
    if config.sandbox is not None:
        raise NotDurableError("RunConfig.sandbox cannot be durable: a replay would not restore the sandbox's files.")
    if getattr(config, "input_queue", None) is not None:
        raise NotDurableError("RunConfig.input_queue is not in history. Read ctx.inbox() between runs instead.")


def _in_steps(config: RunConfig, run: Run) -> RunConfig:
    own = copy.copy(config)
    own.model, own.model_provider = in_steps(config.model), StepProvider(config.model_provider)
    own.input_guardrails = guardrails_in_steps(config.input_guardrails or [])
    own.output_guardrails = guardrails_in_steps(config.output_guardrails or [])
    own.tracing_disabled = True
    vars(own)["_durable_source"] = run.traced_as
    return own


_install()  # so that an agent that was not made durable is refused even before durable() is first called
