"""A release's folder of saved executions, and a local service on which to go on with one."""

import importlib
import json
import re
from pathlib import Path

from durable_execution.client.state import operations_in, unanswered
from durable_execution.testing import LocalRunner

HERE = Path(__file__).parent
ANSWER = "go on"
"""What each callback that was open is answered with."""
MESSAGE = '{"id": "last", "body": 0}'


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def workflows_of(folder):
    return importlib.import_module(f"{__package__}.{folder.name}.workflows")


def bodies_in(output):
    return sorted(re.findall(r"ran <(.*)>", output))


def rewrite_rows(db, change):
    db.create_function("changed", 1, change)
    with db:
        for table in ("executions", "operations", "events"):
            db.execute(f"UPDATE {table} SET json = changed(json)")


def answers_to(events):
    """Each open callback's id with its answer. Of an inbox's slots, the lowest gets a message."""
    callbacks = [wire for wire, _ in unanswered(operations_in(events)) if wire["Type"] == "CALLBACK"]
    slots = [wire for wire in callbacks if wire.get("SubType") == "Inbox"]
    answers = [(wire, MESSAGE) for wire in slots[:1]] + [(wire, ANSWER) for wire in callbacks if wire not in slots]
    return [(wire["CallbackDetails"]["CallbackId"], text) for wire, text in answers]


def outcome(description):
    """What is pinned of a GetDurableExecution reply."""
    if description["Status"] == "SUCCEEDED":
        return {"result": json.loads(description["Result"])}
    error = description.get("Error", {})
    return {description["Status"].lower(): [error.get("ErrorType"), error.get("ErrorMessage")]}


class Stage(LocalRunner):
    """A runner whose one execution has a chosen function, id and start time. It is not invoked until awaited."""

    def __init__(self, workflows, function, name, execution_id, started_at, payload=None):
        handler = workflows.FUNCTIONS[function]
        super().__init__(handler, workflows.FUNCTIONS)
        self.workflows = workflows
        self.service, self.clock = self._world.service, self._world.clock
        self.clock.origin = round(started_at * 1000) * 1000
        self.arn = self.service.start_execution(
            f"{function}:$LATEST", json.dumps(payload or name), name=name, execution_id=execution_id, synchronous=False
        )
        self._executions[self.arn] = handler, function, None
        self.execution = self._handle(self.arn)

    async def finish(self):
        self._world.tick()
        for callback_id, answer in answers_to(self.execution.history):
            self.service.succeed_callback(callback_id, answer)
        if self.execution.status == "PAUSED":
            self.service.resume(self.arn)
        await self.execution.wait()
        return outcome(self.service.describe(self.execution.chain[-1]))
