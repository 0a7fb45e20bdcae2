"""One run of a graph, as its models and tools find it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from contextvars import ContextVar
from typing import Any, NoReturn

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config

from ...context import DurableContext, current_context
from ...runtime import CALL_WATCHER
from ..agent_calls import Approvals, OnToken

RUN: ContextVar["Run | None"] = ContextVar("durable_graph_run", default=None)
NAMESPACE = "langgraph_checkpoint_ns"


class Run:
    def __init__(self, approvals: Approvals, on_token: OnToken | None) -> None:
        self.approvals, self.on_token = approvals, on_token
        self.refusal: Exception | None = None
        self.raised: list[str] = []
        """The interrupts' ids as they were raised. The ids are others on each replay, but their order is not."""
        self.own_calls: dict[str, str] = {}
        """By the namespace of a node's run, the first durable call that it made itself."""
        self._calls: dict[Hashable, asyncio.Task[Any]] = {}
        self._asked: Counter[Hashable] = Counter()

    def refuse(self, error: Exception) -> NoReturn:
        """The run ends with it, even if a node or a ToolNode catches it."""
        self.refusal = self.refusal or error
        raise error

    def resume(self) -> None:
        self._asked.clear()
        self.raised.clear()

    def note_call(self, call: str) -> None:
        if config := var_child_runnable_config.get():
            self.own_calls.setdefault(config.get("metadata", {}).get(NAMESPACE, ""), call)

    async def once(self, subject: Hashable, call: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        """LangGraph resumes a node from its first line. A call that it made before gives the same outcome again."""
        which = get_config()["configurable"]["checkpoint_ns"], subject
        self._asked[which] += 1
        key = which, self._asked[which]
        if key not in self._calls or self._calls[key].cancelled():
            watching = CALL_WATCHER.set(None)
            try:
                self._calls[key] = asyncio.create_task(call())
            finally:
                CALL_WATCHER.reset(watching)
        return await self._calls[key]

    def close(self) -> None:
        """When one of its tools fails, a ToolNode leaves the others running."""
        for task in self._calls.values():
            task.cancel()


def running(what: str) -> tuple[Run, DurableContext]:
    if (run := RUN.get()) is None:
        raise RuntimeError(f"{what} works only in a graph that DurableGraph runs, or inside a step.")
    if run.refusal is not None:
        raise run.refusal
    if (ctx := current_context()) is None:
        refuse_sync(what)
    return run, ctx


def refuse_sync(what: str) -> NoReturn:
    error = RuntimeError(f"{what} cannot make a step from a plain `def`. Await its ainvoke() in an `async def` node.")
    if (run := RUN.get()) is not None:
        run.refuse(error)
    raise error
