"""The handlers for the OpenTelemetry cases. The input names the scenario, and the environment the plugin's view."""

import os
import time

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from span_files import FileExporter

from durable_execution import Branch, Retry, durable_execution
from durable_execution.integrations.opentelemetry import OpenTelemetryPlugin

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(FileExporter(os.environ["SPAN_FOLDER"])))
traced = durable_execution(plugins=[OpenTelemetryPlugin(provider, view=os.environ["VIEW"])])


def succeed(*_):
    return "ok"


def fail(*_):
    raise RuntimeError("It broke.")


def flaky(step, token):
    return fail() if step.attempt == 1 else "ok"


def one_step(ctx, token, name):
    return ctx.step(succeed, name=name)


async def wait_then_step(ctx, seconds, wait, step):
    await ctx.wait(seconds, name=wait)
    await ctx.step(succeed, name=step)


def retried(ctx, seconds, name):
    return ctx.step(flaky, name=name, retry=Retry(attempts=2, delay=seconds, jitter=False))


async def in_parallel(ctx, event):
    branches = [Branch(one_step, f"otel-parallel-step-{x}", name=f"otel-parallel-branch-{x}") for x in "ab"]
    await ctx.parallel(branches, name="otel-parallel", max_concurrency=1)


async def mapped(ctx, name, body, items):
    await ctx.map(items, body, name=name, item_name=lambda _, index: f"{name}-iteration-{index}", max_concurrency=1)


async def recover(ctx, event):
    try:
        await ctx.step(fail, name="otel-handled-failure", retry=Retry.NEVER)
    except RuntimeError:
        await ctx.step(succeed, name="otel-recovery-step")


def poll(ctx, check, name):
    return ctx.wait_for_condition(check, initial_state=0, until=lambda n: n == 2, poll=lambda *_: 1, name=name)


def call(ctx, event, name):
    return ctx.invoke(os.environ["TARGET"], event, name=name)


SCENARIOS = {
    "success": lambda ctx, event: ctx.step(succeed, name="otel-success"),
    "wait-resume": lambda ctx, event: wait_then_step(ctx, 1, "otel-wait", "otel-after-resume"),
    "retry": lambda ctx, event: retried(ctx, 1, "otel-retry"),
    "terminal-failure": lambda ctx, event: ctx.step(fail, name="otel-terminal-failure", retry=Retry.NEVER),
    "child-context": lambda ctx, event: ctx.run_in_child_context(
        one_step, "otel-child-step", name="otel-child-context"
    ),
    "parallel-hierarchy": in_parallel,
    "map-hierarchy": lambda ctx, event: mapped(ctx, "otel-map", one_step, ["otel-map-step-0", "otel-map-step-1"]),
    "handled-failure": recover,
    "wait-for-condition": lambda ctx, event: poll(ctx, lambda n, step, token: n + 1, "otel-condition"),
    "wait-for-callback": lambda ctx, event: ctx.wait_for_callback(succeed, name="otel-callback"),
    "chained-invoke": lambda ctx, event: call(ctx, event, "otel-invoke"),
    "child-context-failure": lambda ctx, event: ctx.run_in_child_context(fail, name="otel-failed-child-context"),
    "parallel-failure": lambda ctx, event: ctx.parallel(
        [Branch(fail, name="otel-failed-parallel-branch")], name="otel-failed-parallel"
    ),
    "map-failure": lambda ctx, event: mapped(ctx, "otel-failed-map", fail, [0]),
    "wait-interrupted": lambda ctx, event: ctx.wait(3600, name="otel-interrupted-wait"),
    "wait-for-condition-failure": lambda ctx, event: poll(ctx, fail, "otel-failed-condition"),
    "wait-for-callback-failure": lambda ctx, event: ctx.wait_for_callback(succeed, name="otel-failed-callback"),
    "chained-invoke-failure": lambda ctx, event: call(ctx, event, "otel-failed-invoke"),
    "execution-failure": fail,
    # The nearest that this SDK has. The case wants a child context that stores nothing, and so it fails.
    "virtual-context": lambda ctx, event: ctx.run_in_child_context(
        lambda *_: "virtual-complete", name="otel-virtual-context"
    ),
    "long-wait": lambda ctx, event: wait_then_step(ctx, delay(event), "otel-long-wait", "otel-after-long-wait"),
    "long-retry": lambda ctx, event: retried(ctx, delay(event), "otel-long-retry"),
    "long-callback": lambda ctx, event: ctx.wait_for_callback(succeed, name="otel-long-callback"),
    "long-chained-invoke": lambda ctx, event: call(ctx, event, "otel-long-invoke"),
}


def delay(event):
    return int(event["delay_seconds"])


@traced
async def handler(event, ctx):
    return await SCENARIOS[event["scenario"]](ctx, event)


@traced
async def target(event, ctx):
    if "delay_seconds" in event:
        return await ctx.wait(delay(event), name="otel-long-invoke-target-wait")
    time.sleep(0.5)  # the cases have the caller suspend first, and allow the target no operation
    return fail() if event["scenario"].endswith("failure") else "ok"
