"""The local service as an engine for pydantic-ai's conformance suite."""

from types import SimpleNamespace

from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from durable_execution import durable_execution
from durable_execution.integrations.pydantic_ai import Durability
from tests.compatibility.goldens import Stage
from tests.compatibility.loading import load
from tests.compatibility.record import STARTED_AT


class Suite(DurableEngineSuite):
    """`support` stays empty, so every cell must be supported."""


class Engine:
    """Recovers a run by loading its history, or the start of that, into a new service."""

    name = "durable_execution"
    durability = Durability

    async def run(self, agent, prompt):
        @durable_execution
        async def workflow(event, ctx):
            return (await agent.run(prompt)).output

        self._workflows = SimpleNamespace(FUNCTIONS={"agent": workflow})
        run, self._history = await _finish(Stage(self._workflows, "agent", "run", "id", STARTED_AT))
        return run

    async def recover(self, run, *, after=None):
        events = self._history
        if after is not None:
            ends = [index for index, event in enumerate(events) if _is_unit_end(event)]
            events = events[: ends[after - 1] + 1]
        return (await _finish(load(self._workflows, "agent", events)))[0]


def _is_unit_end(event):
    return (event["EventType"], event.get("SubType")) == ("StepSucceeded", "Step")


async def _finish(stage):
    async with stage:
        execution = await stage.execution.wait()
    steps = [each for each in execution.operations if each.subtype == "Step"]
    units, failed = (
        [each.name.partition(".")[2] for each in steps if each.status == status] for status in ("SUCCEEDED", "FAILED")
    )
    output = execution.result if execution.error is None else execution.error.exception
    return EngineRun(execution.arn, output, units, failed=failed), execution.history
