"""A tool's call as a step.

It stores `{"message": ...}` as `message_to_dict` gives it, `{"command": ...}`, or `{"interrupts": [value, ...]}`.
"""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import ToolMessage, message_to_dict, messages_from_dict
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph._internal import _constants as keys
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode

from ...cancellation import CancellationToken
from ...context import DurableContext
from ...operations.step import StepContext
from ...retry import Retry
from ...runtime import BODY
from ..agent_calls import (
    STEP_ENTRY,
    Question,
    interrupt_in_workflow_tool,
    not_async,
    raise_if_cancelled,
    tool_key,
)
from ..agent_options import StepOptions, checked, tool_names, with_retry
from .run import Run, refuse_sync, running

WORKFLOW_TOOL = "durable_execution_workflow_tool"
"""In a run's metadata, the name of the tool that may run outside a step."""
_WHAT = "A DurableToolNode"


class DurableToolNode(ToolNode):
    """A `ToolNode` whose calls are steps, except for the tools that `workflow_tools` names. It takes all its options.

    `tool_options` takes a step's `retry`, `timeout`, `at_most_once` and `serializer`.
    The `retry` is asked about the errors that `handle_tool_errors` lets through. By default none is retried.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        workflow_tools: Iterable[str] = (),
        tool_options: StepOptions | None = None,
        **options: Any,
    ) -> None:
        super().__init__(tools, **options)
        self._workflow_tools = tool_names(workflow_tools)
        self._step_options = with_retry(checked(tool_options, "tool_options="), Retry.NEVER)
        if unknown := self._workflow_tools.difference(self.tools_by_name):
            raise ValueError(f"workflow_tools= names {sorted(unknown)}, but the tools are {list(self.tools_by_name)}.")
        for name in self._workflow_tools:
            if getattr(self.tools_by_name[name], "coroutine", True) is None:
                raise not_async(name)

    def _func(self, input: Any, config: RunnableConfig, runtime: Any) -> Any:
        if BODY.get() is None:
            refuse_sync(_WHAT)
        return super()._func(input, config, runtime)

    async def _arun_one(self, call: Any, input_type: Any, tool_runtime: Any) -> Any:
        execute = super()._arun_one
        if BODY.get() is not None:  # the step that is running stores the outcome
            return await execute(call, input_type, tool_runtime)
        run, ctx = running(_WHAT)

        async def attempt(config: Any, **changes: Any) -> Any:
            var_child_runnable_config.set(config)
            return await execute(call, input_type, dataclasses.replace(tool_runtime, config=config, **changes))

        make = self._as_workflow_code if call["name"] in self._workflow_tools else self._as_steps
        subject = call["name"], call["id"], repr(call["args"])
        return await run.once(subject, lambda: make(run, ctx, call, tool_runtime, attempt))

    async def _as_workflow_code(self, run: Run, ctx: DurableContext, call: Any, given: Any, attempt: Any) -> Any:
        config = given.config
        try:
            outcome = await attempt({**config, "metadata": {**config["metadata"], WORKFLOW_TOOL: call["name"]}})
        except GraphInterrupt:
            run.refuse(interrupt_in_workflow_tool(call["name"]))
        raise_if_cancelled()
        return outcome

    async def _as_steps(self, run: Run, ctx: DurableContext, call: Any, given: Any, attempt: Any) -> Any:
        """An interrupt is answered here. LangGraph would run the node's other tools again, and mix up their answers."""
        name = call["name"]
        answers: list[Any] = []

        async def body(step: StepContext, token: CancellationToken, arguments: Any) -> Any:
            try:
                # What the tool did to the graph's own state would be there only until the next replay.
                outcome = await attempt(_apart(given.config, step, list(answers)), state=copy.deepcopy(given.state))
            except GraphInterrupt as stop:
                return {"interrupts": [each.value for each in stop.args[0]]}
            if not isinstance(outcome, ToolMessage):
                return {"command": outcome}
            outcome.id = outcome.id or str(uuid4())
            return {"message": _as_dict(outcome)}

        while True:
            key = tool_key(ctx, name, call["id"])
            stored = await ctx.step(body, call["args"], name=name, key=key, **self._step_options)
            if "message" in stored:
                return messages_from_dict([stored["message"]])[0]
            if "command" in stored:
                return stored["command"]
            if len(stored["interrupts"]) != 1:
                run.refuse(RuntimeError(f"The tool {name!r} raised interrupts in parallel. It can ask one at a time."))
            answers += await run.approvals.ask(ctx, [Question(f"{name}.interrupt", stored["interrupts"][0])])


def _as_dict(message: ToolMessage) -> dict[str, Any]:
    """LangChain would turn an artifact that is a model or a dataclass into a dict."""
    stored = message_to_dict(message)
    stored["data"]["artifact"] = message.artifact
    return stored


def _apart(config: Any, step: StepContext, answers: list[Any]) -> Any:
    """The config for a body. Nothing in it writes to the graph, and `interrupt()` gives these answers in turn."""

    def next_answer(consume: bool = False) -> Any:
        return None if not answers else copy.deepcopy(answers.pop(0) if consume else answers[0])

    values = dict(config["configurable"])
    counters: Any = {f"{name}_counter": itertools.count().__next__ for name in ("call", "interrupt", "subgraph")}
    scratchpad = dataclasses.replace(
        values[keys.CONFIG_KEY_SCRATCHPAD], resume=[], get_null_resume=next_answer, **counters
    )
    for key in (keys.CONFIG_KEY_CALL, keys.CONFIG_KEY_RESUME_MAP, keys.CONFIG_KEY_RESUMING, keys.CONFIG_KEY_STREAM):
        values.pop(key, None)
    values |= {
        keys.CONFIG_KEY_SCRATCHPAD: scratchpad,
        keys.CONFIG_KEY_SEND: lambda writes: None,
        keys.CONFIG_KEY_CHECKPOINTER: None,
        STEP_ENTRY: step,
    }
    return {**config, "configurable": values}
