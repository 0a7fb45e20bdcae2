"""The agent example: its loop, and what a cancel leaves of it."""

import asyncio

import pytest

from durable_execution.testing import LocalRunner
from integration_functions import agent

ANSWER = "sunny in Oslo; 3 flights to Oslo"


class Spy:
    """Counts the calls of the model or a tool, and fails the first ones."""

    def __init__(self, function):
        self.function = function
        self.errors = []
        self.calls = self.cancelled = 0

    async def __call__(self, argument):
        self.calls += 1
        if self.errors:
            raise self.errors.pop(0)
        try:
            return await self.function(argument)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise


@pytest.fixture
def spies(monkeypatch):
    tools = {name: Spy(tool) for name, tool in agent.TOOLS.items()}
    monkeypatch.setattr(agent, "TOOLS", tools)
    monkeypatch.setattr(agent, "model", Spy(agent.model))
    return {"ask_model": agent.model, **tools}


def calls(spies):
    return [spy.calls for spy in spies.values()]


def failures(execution):
    return [event["Name"] for event in execution.history if event["EventType"] in ("StepFailed", "ContextFailed")]


async def cancelled_after(seconds):
    execution = await LocalRunner(agent.handler).start("Oslo")
    await execution.advance(seconds)
    assert await execution.cancel("user left")
    await execution.wait()
    assert (execution.error.type, execution.error.message) == ("ExecutionCanceled", "user left")
    assert {each.status for each in execution.operations if each.name in ("converse", "use_tool")} == {"STARTED"}
    return execution


async def test_the_tools_run_side_by_side(spies):
    execution = await LocalRunner(agent.handler).run("Oslo")

    assert (execution.result, calls(spies)) == (ANSWER, [2, 1, 1])
    assert execution.elapsed.total_seconds() == pytest.approx(5 + 20 + 5, abs=0.5)


async def test_only_the_calls_that_failed_are_repeated(spies):
    spies["ask_model"].errors = [ConnectionError()]
    spies["flights"].errors = [ConnectionError(), ConnectionError()]
    execution = await LocalRunner(agent.handler).run("Oslo")

    assert (execution.result, calls(spies), execution.invocations) == (ANSWER, [3, 1, 3], 4)


@pytest.mark.parametrize("errors", [[ValueError("no")], [ConnectionError("no")] * 3], ids=["at once", "in the end"])
async def test_the_model_is_told_of_a_tool_that_fails(spies, errors):
    spies["flights"].errors = list(errors)
    execution = await LocalRunner(agent.handler).run("Oslo")

    assert (execution.result, calls(spies)) == ("sunny in Oslo; error: no", [2, 1, len(errors)])


async def test_a_model_that_never_answers_runs_out_of_turns(spies):
    scripted = spies["ask_model"].function
    spies["ask_model"].function = lambda messages: scripted(messages[:1])
    execution = await LocalRunner(agent.handler).run("Oslo")

    assert (execution.error.message, calls(spies)) == ("The model gave no answer in 10 turns.", [10, 10, 10])


@pytest.mark.parametrize(("call", "at", "made"), [("ask_model", 1, [1, 0, 0]), ("flights", 10, [1, 1, 1])])
async def test_a_call_cancelled_midway_is_neither_retried_nor_stored_as_an_error(spies, call, at, made):
    execution = await cancelled_after(at)

    assert (calls(spies), spies[call].cancelled, failures(execution)) == (made, 1, [])
    assert (execution.operation(call).status, execution.operation(call).attempts) == ("STARTED", 0)


@pytest.mark.parametrize(("call", "made"), [("ask_model", [1, 0, 0]), ("flights", [1, 1, 1])])
async def test_a_cancel_ends_a_back_off(spies, call, made):
    spies[call].errors = [ConnectionError()]
    execution = await cancelled_after(15)
    await execution.advance(3600)

    assert (calls(spies), failures(execution)) == (made, [call])  # the attempt before the cancel
    assert (execution.operation(call).status, execution.operation(call).attempts) == ("PENDING", 1)
    assert execution.elapsed.total_seconds() == pytest.approx(15, abs=0.5)
