"""A chat model's call as a step. It stores the reply as LangChain's `message_to_dict` gives it."""

import copy
import hashlib
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    BaseMessage,
    message_chunk_to_message,
    message_to_dict,
    messages_from_dict,
)
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableBinding, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config

from ...cancellation import CancellationToken
from ...operations.step import StepContext
from ...retry import HttpRetry
from ...runtime import BODY
from ..agent_calls import OnToken, Tokens
from ..agent_options import StepOptions, checked, with_retry
from ..model_clients import with_prepared_clients
from .run import refuse_sync, running

MARK = "durable_execution_model"
_WHAT = "A durable model"


def durable_model(model: BaseChatModel, *, model_options: StepOptions | None = None) -> BaseChatModel:
    """A chat model each of whose calls is a step, named after its node.

    `model_options` takes a step's `retry`, by default `HttpRetry()`, `timeout`, `at_most_once` and `serializer`.
    """
    if not isinstance(model, BaseChatModel):
        raise TypeError(f"durable_model() takes a chat model, not a {type(model).__name__}. Bind tools to its result.")
    options = with_retry(checked(model_options, "model_options="), HttpRetry())
    return _StepModel(inner=model, step_options=options, cache=False)


class _StepModel(BaseChatModel):
    inner: Any
    step_options: Any

    @property
    def _llm_type(self) -> str:
        return MARK

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> BaseChatModel:
        return self.model_copy(update={"inner": self.inner.bind_tools(tools, **options)})

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        if BODY.get() is None:
            refuse_sync(_WHAT)
        return _result(self.inner.invoke(messages, RunnableConfig(callbacks=[]), stop=stop, **options))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        if BODY.get() is not None:  # the step that is running stores the outcome
            return _result(await self.inner.ainvoke(messages, RunnableConfig(callbacks=[]), stop=stop, **options))
        run, ctx = running(_WHAT)

        async def call(step: StepContext, token: CancellationToken, prompt: Any) -> Any:
            var_child_runnable_config.set(None)  # or its tokens would wake the graph, as they will not on a replay
            reply = await self._reply(messages, {"stop": stop, **options}, step, run.on_token)
            reply.id = reply.id or str(uuid4())
            return message_to_dict(reply)

        # Not the messages' ids, which LangGraph draws anew on each replay.
        prompt = [(message.type, message.content) for message in messages]
        name = f"{get_config()['metadata']['langgraph_node']}.model"
        subject = hashlib.blake2b(repr(prompt).encode()).digest()
        stored = await run.once(subject, lambda: ctx.step(call, prompt, name=name, **self.step_options))
        return _result(*messages_from_dict([copy.deepcopy(stored)]))

    async def _reply(
        self, messages: list[BaseMessage], options: dict[str, Any], step: StepContext, on_token: OnToken | None
    ) -> Any:
        model = _for_a_step(self.inner)
        if on_token is None:
            return await model.ainvoke(messages, **options)
        chunks, tokens = [], Tokens(on_token, step)
        async with aclosing(model.astream(messages, **options)) as stream:
            async for chunk in stream:
                chunks.append(chunk)
                await tokens.show(str(chunk.text))
        return message_chunk_to_message(chunks[0] + chunks[1:] if chunks[1:] else chunks[0])


def _for_a_step(model: Any) -> Any:
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": _for_a_step(model.bound)})
    return with_prepared_clients(model, "root_async_client", "async_client", "_async_client", "client")


def _result(reply: BaseMessage) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=reply)])
