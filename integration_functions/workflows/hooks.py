"""Plugins that watch a workflow, and print a JSON line from their hooks."""

import json

from durable_execution import CancellationToken, DurableContext, Retry, StepContext, durable_execution
from durable_execution.plugins import AttemptInfo, InvocationEnd, InvocationInfo, OperationInfo, Plugin

from .retries import every_second, flaky
from .steps import greet, reserve


class Reporter(Plugin):
    """Reports each invocation, and each step with its attempts."""

    def __init__(self, label: str = "CONFPLUGIN") -> None:
        self.label = label

    def report(self, hook: str, invocation: InvocationInfo, **fields: object) -> None:
        line = {"plugin": self.label, "hook": hook, "durableExecutionArn": invocation.execution_arn, **fields}
        print(json.dumps(line), flush=True)

    def report_step(self, hook: str, operation: OperationInfo, **fields: object) -> None:
        if operation.type == "STEP":
            self.report(hook, operation.invocation, op=operation.id, **fields)

    def on_invocation_start(self, info: InvocationInfo, /) -> None:
        self.report("invocation-start", info, first=info.is_first)

    def on_invocation_end(self, end: InvocationEnd, /) -> None:
        self.report("invocation-end", end.invocation, status=end.status)

    def on_operation_start(self, info: OperationInfo, /) -> None:
        self.report_step("operation-start", info)

    def on_operation_end(self, info: OperationInfo, /) -> None:
        self.report_step("operation-end", info, status=info.status)

    def on_attempt_start(self, info: AttemptInfo, /) -> None:
        self.report_step("attempt-start", info.operation, n=info.attempt)

    def on_attempt_end(self, info: AttemptInfo, /) -> None:
        self.report_step("attempt-end", info.operation, n=info.attempt, outcome=info.outcome)


class FaultyReporter(Reporter):
    """Raises after each line."""

    def report(self, hook: str, invocation: InvocationInfo, **fields: object) -> None:
        super().report(hook, invocation, **fields)
        raise RuntimeError(f"The {hook} hook is broken")


@durable_execution(plugins=[Reporter()])
async def lifecycle(name: str, ctx: DurableContext) -> str:
    """The hooks' lines surround the step's own."""

    async def greet_aloud(step: StepContext, token: CancellationToken) -> str:
        step.logger.info("Greeting step running for: %s", name)
        return await greet(step, token, name)

    return await ctx.step(greet_aloud)


@durable_execution(plugins=[Reporter()])
async def attempts(event: object, ctx: DurableContext) -> str:
    """Each attempt is reported with its number and outcome."""
    return await ctx.step(flaky, 1, retry=every_second(3))


@durable_execution(plugins=[FaultyReporter("CONFPLUGIN-FAULTY")])
async def faulty_plugin(name: str, ctx: DurableContext) -> str:
    """Every hook raises, and the workflow does not notice."""
    return await ctx.step(greet, name)


@durable_execution(plugins=[Reporter("CONFPLUGIN-A"), Reporter("CONFPLUGIN-B")])
async def two_plugins(name: str, ctx: DurableContext) -> str:
    """Each plugin gets every hook."""
    return await ctx.step(greet, name)


@durable_execution(plugins=[Reporter()])
async def resumed(event: object, ctx: DurableContext) -> None:
    """A plugin can tell the first invocation from the one after a wait."""
    await ctx.wait(2)


@durable_execution(plugins=[Reporter()])
async def failing(event: object, ctx: DurableContext) -> None:
    """The last hook is told that the execution failed."""
    await ctx.step(reserve, retry=Retry.NEVER)
