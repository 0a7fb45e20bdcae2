"""Runs one scenario with any kind of body, and replays it."""

import asyncio
import inspect
import json

import pytest

from durable_execution import OperationCanceledError, Retry, durable_execution
from durable_execution.testing import LocalRunner, WorkflowStuckError

from ..operations.harness import updates_sent

RUNNING = ["step", "submitter", "check"]
every_kind = pytest.mark.parametrize("kind", [*RUNNING, "context"])
running_kinds = pytest.mark.parametrize("kind", RUNNING)
retried_kinds = pytest.mark.parametrize("kind", ["step", "submitter"])

THRICE = Retry(attempts=3, delay=1, jitter=False)
SOON = 0.2
"""A timer this short fires without a suspension."""


def operate(kind, ctx, body, *, token=None, retry=THRICE, name="subject"):
    """Runs `body(token)` as the body of an operation of this kind."""

    async def on_the_loop(*args):
        return await body(args[-1])

    def on_a_thread(*args):
        return body(args[-1])

    adapted = on_the_loop if inspect.iscoroutinefunction(body) else on_a_thread
    match kind:
        case "step":
            return ctx.step(adapted, name=name, token=token, retry=retry)
        case "submitter":
            return ctx.wait_for_callback(adapted, name=name, token=token, retry=retry)
        case "check":
            return ctx.wait_for_condition(adapted, name=name, token=token)
        case "context":
            return ctx.run_in_child_context(adapted, name=name, token=token)
    raise ValueError(kind)


def note(ctx, effects, name, **options):
    """A step whose effect is to add its name to `effects`."""

    async def body(step, token):
        effects.append(name)
        return name

    return ctx.step(body, name=name, **options)


async def forever(*_):
    await asyncio.sleep(600)


async def observe(awaitable):
    """The value, `cancelled: <reason>` or the class of the error."""
    try:
        return await awaitable
    except OperationCanceledError as error:
        return f"cancelled: {error.reason}"
    except Exception as error:
        return type(error).__name__


def cancel_in(seconds, source, reason="stop"):
    """A cancel by workflow code, on a durable timer."""
    asyncio.get_running_loop().call_later(seconds, source.cancel, reason)
    return source.token


def logs(capsys, *levels):
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    return [line for line in lines if line["level"] in levels]


class Story:
    """`scenario(ctx)`, followed by a wait, so that its outcome is seen live and on a replay."""

    def __init__(self, scenario, *, functions=None, latency=0, **options):
        self.outcomes = []

        @durable_execution(**options)
        async def handler(event, ctx):
            self.outcomes.append(await observe(scenario(ctx)))
            await ctx.wait(1000, name="replay")

        self.runner = LocalRunner(handler, functions, latency=latency)
        self.updates = updates_sent(self.runner)
        self.execution = None

    async def start(self):
        self.execution = await self.runner.start()
        return self.execution

    async def outcome(self):
        """Runs to the end, answering a callback that holds it up. All runs must agree."""
        execution = self.execution or await self.start()
        try:
            await execution.wait()
        except WorkflowStuckError:
            await (await execution.callback()).succeed("value")
            await execution.wait()
        assert execution.status == "SUCCEEDED", execution
        assert len(self.outcomes) >= 2
        assert self.outcomes == [self.outcomes[0]] * len(self.outcomes)
        return self.outcomes[0]

    def actions(self, name):
        return [update["Action"] for update in self.updates if update.get("Name") == name]

    def body_actions(self, kind):
        """What was sent for the subject's body. A submitter is an unnamed step inside its operation."""
        if kind != "submitter":
            return self.actions("subject")
        return [u["Action"] for u in self.updates if u.get("SubType") == "Step" and "Name" not in u]

    @property
    def failures(self):
        return [update["Action"] for update in self.updates if update["Action"] in ("FAIL", "RETRY")]

    @property
    def cancel_records(self):
        return [operation for operation in self.execution.operations if operation.subtype == "Cancel"]

    @property
    def seconds(self):
        """How long the scenario took."""
        replay = self.execution.operation("replay")
        return (self.execution.elapsed - (replay.ended_at - replay.started_at)).total_seconds()
