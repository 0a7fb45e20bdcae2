"""Runs a graph in workflow code, answers its interrupts with callbacks, and refuses calls that are not steps."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Command

from ...context import current_context
from ...durations import Duration
from ...runtime import BODY, CALL_WATCHER
from ..agent_calls import Approvals, OnInterrupt, OnToken, Question, checked_on_token, raise_if_cancelled
from .model import MARK
from .run import NAMESPACE, RUN, Run
from .tools import WORKFLOW_TOOL


class DurableGraph:
    """One thread of a compiled graph: each `ainvoke` goes on from the state that the last one left.

    `on_token(step, text)` is called inside a model's step. `on_interrupt(callback_id, step, token, value)` is the
    submitter of each interrupt's callback.
    """

    def __init__(
        self,
        graph: Pregel[Any, Any, Any, Any],
        *,
        on_token: OnToken | None = None,
        on_interrupt: OnInterrupt | None = None,
        interrupt_timeout: Duration | None = None,
    ) -> None:
        if not isinstance(graph, Pregel):
            raise TypeError(f"DurableGraph takes a compiled graph, not a {type(graph).__name__}.")
        for each in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
            if not isinstance(each, Pregel):
                raise ValueError(f"A {type(each).__name__} would run again on each replay. Call it from a tool.")
            _check_settings(each)
        if (ctx := current_context()) is None:
            raise RuntimeError("Make a DurableGraph in workflow code, since each replay must rebuild its state.")
        self._ctx, self._graph = ctx, graph.copy({"checkpointer": InMemorySaver()})
        self._on_token, self._approvals = checked_on_token(on_token), Approvals(on_interrupt, interrupt_timeout)
        self._busy = False

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, *, context: Any = None) -> Any:
        """Runs the graph to its end, waiting for the answer to each interrupt, and returns its output."""
        if current_context() is not self._ctx:
            raise RuntimeError(
                "A DurableGraph can be run only by workflow code of the context that made it. A replay skips finished "
                "steps and child contexts, with what they did to its state."
            )
        if self._busy:
            raise RuntimeError("This DurableGraph is running. Make one for each conversation.")
        if (watcher := CALL_WATCHER.get()) is not None:
            watcher("DurableGraph.ainvoke()")
        run, self._busy = Run(self._approvals, self._on_token), True
        # In another graph's node or tool, LangGraph would take this for a subgraph, and use that one's state.
        outer, inherited = RUN.set(run), var_child_runnable_config.set(None)
        watching = CALL_WATCHER.set(run.note_call)
        try:
            ours = RunnableConfig(callbacks=[_Watch(run)], configurable={"thread_id": "durable"})
            return await self._finish(run, input, merge_configs(ours, config), context)
        finally:
            self._busy = False
            run.close()
            var_child_runnable_config.reset(inherited)
            CALL_WATCHER.reset(watching)
            RUN.reset(outer)

    async def _finish(self, run: Run, input: Any, config: RunnableConfig, context: Any) -> Any:
        while True:
            output = await self._graph.ainvoke(input, config, context=context, durability="exit", version="v2")
            raise_if_cancelled()  # a node's error handler may have taken it for a failure
            if run.refusal is not None:
                raise run.refusal
            if not output.interrupts:
                return output.value
            # LangGraph lists a subgraph's interrupts in the order of a set, which would swap their answers.
            interrupts = sorted(output.interrupts, key=lambda each: run.raised.index(each.id))
            answers = await self._approvals.ask(self._ctx, [Question("interrupt", each.value) for each in interrupts])
            input = Command(resume={each.id: answer for each, answer in zip(interrupts, answers, strict=True)})
            run.resume()


def _check_settings(graph: Pregel[Any, Any, Any, Any]) -> None:
    for name in ("checkpointer", "store", "cache"):
        if not isinstance(getattr(graph, name), bool | None):
            raise ValueError(
                f"Compile the graph with no {name}=, as a replay would read what was written to it later. History "
                "keeps the graph's state. Reach other data from a step."
            )
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise ValueError("interrupt_before= and interrupt_after= ask no question. Call interrupt() in a node.")
    for name, node in graph.nodes.items():
        if node.timeout is not None:
            raise ValueError(
                f"The timeout= of the node {name!r} reads a real clock. Use asyncio.timeout() in the node."
            )
        if any(policy.jitter for policy in node.retry_policy or graph.retry_policy or ()):
            raise ValueError(f"The RetryPolicy of the node {name!r} waits at random. Give it jitter=False.")


class _Watch(BaseCallbackHandler):
    """LangChain tells it of each call before making that, and of each interrupt."""

    raise_error = run_inline = True

    def __init__(self, run: Run) -> None:
        self._run = run
        self._metadata: dict[UUID, dict[str, Any]] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        if (details.get("invocation_params") or {}).get("_type") != MARK:
            self._require_step("A chat model", "Wrap it with durable_model().")

    def on_llm_start(self, serialized: Any, prompts: Any, **details: Any) -> None:
        self._require_step("A model", "Call it in a step.")

    def on_retriever_start(self, serialized: Any, query: str, **details: Any) -> None:
        self._require_step("A retriever", "Call it in a step.")

    def on_tool_start(self, serialized: Any, input_str: str, **details: Any) -> None:
        if (details.get("metadata") or {}).get(WORKFLOW_TOOL) != serialized["name"]:
            self._require_step(f"The tool {serialized['name']!r}", "Give it to a DurableToolNode.")

    def on_chain_start(self, serialized: Any, inputs: Any, **details: Any) -> None:
        self._metadata[details["run_id"]] = details.get("metadata") or {}

    def on_chain_end(self, outputs: Any, **details: Any) -> None:
        self._metadata.pop(details["run_id"], None)

    def on_chain_error(self, error: BaseException, **details: Any) -> None:
        run, metadata = self._run, self._metadata.pop(details["run_id"], {})
        if not isinstance(error, GraphInterrupt) or BODY.get() is not None:
            return
        run.raised += [each.id for each in error.args[0]]
        if NAMESPACE in metadata and (call := run.own_calls.get(metadata[NAMESPACE])):
            run.refusal = run.refusal or RuntimeError(
                f"The node {metadata['langgraph_node']!r} called {call} before an interrupt. LangGraph resumes a node "
                "from its first line, which would repeat that. Move it after the interrupt(), or to another node."
            )

    def _require_step(self, what: str, remedy: str) -> None:
        if BODY.get() is None:
            self._run.refuse(
                RuntimeError(f"{what} was called outside a step, so each replay would repeat it. {remedy}")
            )
