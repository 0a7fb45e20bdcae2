"""Workflows on real libraries, written as a hurried user would: no client is ever closed.

For a long run: python -m tests.libraries.agents COUNT
"""

import asyncio
import gc
import operator
import random
import sys
import warnings
from collections import Counter
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers.openai import OpenAIProvider

from durable_execution import DeterminismWarning, durable_execution
from durable_execution.testing import LocalRunner
from tests.replay.simulation import quiet

from .model import serving


class Story:
    """One execution's workflow. `asked` is what the model must get, once each."""

    def __init__(self, url, seed):
        self.url = url
        self.effects = Counter()
        self._draw = random.Random(seed)

    def client(self):
        return AsyncOpenAI(base_url=self.url, api_key="none", max_retries=0)

    def maybe_collect(self):
        if self._draw.random() < 0.3:
            gc.collect(1)


class PlainClient(Story):
    result = ("re: a", "re: b", "re: c", "re: d")
    asked = tuple((text, 0) for text in "abcd")
    expected_effects = ()

    async def workflow(self, event, ctx):
        async def chat(step, token, text):
            messages = [{"role": "user", "content": text}]
            return (
                (await self.client().chat.completions.create(model="m", messages=messages)).choices[0].message.content
            )

        async def turn(text):
            self.client()
            self.maybe_collect()
            return await ctx.step(chat, text)

        replies = []
        for pair in ("ab", "cd"):
            self.maybe_collect()
            replies += await asyncio.gather(*map(turn, pair))
            await ctx.wait(60)
        return replies


class PydanticAgent(Story):
    result = ("re: A B", "re: C D")
    asked = (("a b", 0), ("a b", 2), ("c d", 0), ("c d", 2))
    expected_effects = tuple("abcd")

    async def workflow(self, event, ctx):
        story = self

        class InSteps(WrapperModel):
            async def request(self, *args):
                story.maybe_collect()
                return await ctx.step(lambda *_: self.wrapped.request(*args), name="model", result_type=ModelResponse)

        def shout(step, token, word):
            self.effects[word] += 1
            return word.upper()

        async def look_up(word: str) -> str:
            found = await ctx.step(shout, word)
            await ctx.wait(60)
            return found

        def instructions():  # a plain function, which runs on one of anyio's threads
            return "Be brief."

        replies = []
        for question in ("a b", "c d"):
            model = InSteps(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=self.client())))
            replies.append((await Agent(model, tools=[look_up], instructions=instructions).run(question)).output)
            self.maybe_collect()
        await ctx.wait(60)
        return replies


class Replies(TypedDict):
    replies: Annotated[list[str], operator.add]


class StreamedGraph(Story):
    result = ("re: plan", "re: left", "re: right", "re: sum")
    asked = tuple((text, 0) for text in ("plan", "left", "right", "sum"))
    expected_effects = ()

    async def workflow(self, event, ctx):
        async def chat(step, token, text):
            model = ChatOpenAI(model="m", base_url=self.url, api_key="none", root_async_client=self.client())
            return (await model.ainvoke(text)).content

        def node(text):
            async def ask(state):
                self.maybe_collect()
                reply = await ctx.step(chat, text)
                await ctx.wait(60)
                return {"replies": [reply]}

            return ask

        graph = StateGraph(Replies)
        for text, _ in self.asked:
            graph.add_node(text, node(text))
        for edge in ((START, "plan"), ("plan", "left"), ("plan", "right"), (["left", "right"], "sum")):
            graph.add_edge(*edge)
        async for mode, chunk in graph.compile().astream({"replies": []}, stream_mode=["messages", "values"]):
            if mode == "values":
                state = chunk
            else:
                self.tokens += 1
        await ctx.wait(60)
        return state["replies"]

    tokens = 0


STORIES = (PlainClient, PydanticAgent, StreamedGraph)


async def problem_with(kind, model, seed):
    """Runs one execution. Returns None if it gave the right result, with each call made once and no false alarm."""
    story = kind(model.url, seed)
    model.asked.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DeterminismWarning)
        execution = await LocalRunner(durable_execution(story.workflow)).run()
    if execution.result != list(story.result):
        return f"{execution!r} gave {execution.result}"
    if model.asked != Counter(story.asked) or story.effects != Counter(story.expected_effects):
        return f"the model was asked {dict(model.asked)}, and the tools {dict(story.effects)}"
    if getattr(story, "tokens", None) == 0:
        return "no token was streamed"
    return next((str(each.message) for each in caught if each.category is DeterminismWarning), None)


async def main(count):
    wrong = 0
    with quiet(), serving() as model:
        for kind in STORIES:
            problems = list(filter(None, [await problem_with(kind, model, seed) for seed in range(count)]))
            print(f"{kind.__name__}: {count - len(problems)} of {count} right.", *problems[:1], flush=True)
            wrong += len(problems)
    return wrong


if __name__ == "__main__":
    sys.exit(bool(asyncio.run(main(int(sys.argv[1])))))
