"""The handlers for plugin cases 10-8 to 10-23. Each plugin prints what its hooks are told, in the case's format."""

import json

from durable_execution import Branch, Retry, durable_execution
from durable_execution.plugins import Plugin

TWICE = Retry(attempts=2, delay=1, jitter=False)


def say(invocation, hook, plugin="CONFPLUGIN", **fields):
    known = {key: value for key, value in fields.items() if value is not None}
    line = {"plugin": plugin, "hook": hook, "durableExecutionArn": invocation.execution_arn, **known}
    print(json.dumps(line, default=lambda moment: moment.isoformat()), flush=True)


def message(error):
    return None if error is None else str(error)


def dump(operation):
    return {
        "id": operation.id,
        "name": operation.name,
        "type": operation.type,
        "subType": operation.subtype,
        "parentId": operation.parent_id,
        "status": operation.status,
        "startTimestamp": operation.started_at,
        "endTimestamp": operation.ended_at,
        "error": message(operation.error),
        "attempt": operation.attempts,
        "isReplay": operation.is_replayed,
    }


class Brief(Plugin):
    """The short records of cases 8 to 18."""

    skips_finished_operations = True

    def __init__(self, label="CONFPLUGIN"):
        self.label = label

    def say(self, invocation, hook, **fields):
        say(invocation, hook, self.label, **fields)

    def say_of(self, operation, hook, **fields):
        identity = {"op": operation.id, "parent": operation.parent_id or "NONE"}
        self.say(operation.invocation, hook, **identity, type=operation.type, name=operation.name, **fields)

    def on_invocation_start(self, info):
        self.say(info, "invocation-start", first=info.is_first)
        for operation in info.updated_operations.values():
            self.say_of(operation, "updated-on-invoke", status=operation.status, first=info.is_first)

    def on_invocation_end(self, end):
        terminal = end.status in ("SUCCEEDED", "FAILED")
        self.say(end.invocation, "invocation-end", first=end.invocation.is_first, terminal=terminal, status=end.status)

    def on_operation_start(self, info):
        self.say_of(info, "operation-start", replay=info.is_replayed, pending=info.ended_at is None)

    def on_operation_end(self, info):
        error = message(info.error) or "NONE"
        self.say_of(info, "operation-end", status=info.status, result=info.result or "NONE", error=error)

    def on_attempt_start(self, info):
        self.say_of(info.operation, "attempt-start", n=info.attempt)

    def on_attempt_end(self, info):
        self.say_of(info.operation, "attempt-end", n=info.attempt, outcome=info.outcome)

    def on_context_start(self, info):
        self.say_of(info.operation, "fn-start")

    def on_context_end(self, info):
        self.say_of(info.operation, "fn-end", outcome=info.outcome)

    def on_state_change(self, change):
        for each in change.operations:
            self.say_of(each, "operation-change", status=each.status, in_full_map=each.id in change.all_operations)


class Faulty(Brief):
    def say(self, invocation, hook, **fields):
        super().say(invocation, hook, **fields)
        raise RuntimeError(f"The {hook} hook is broken")


class Full(Plugin):
    """The dumps of cases 19 to 23. Each comes from that hook's own argument."""

    def say_invocation(self, info, hook, operations, **fields):
        began = {"executionStartTimestamp": info.execution_started_at, "isFirstInvocation": info.is_first}
        say(info, hook, requestId=info.request_id, operationsCount=len(operations), **began, **fields)

    def say_attempt(self, info, hook):
        own = {"attempt": info.attempt, "startTimestamp": info.started_at, "endTimestamp": info.ended_at}
        fields = {**dump(info.operation), **own, "outcome": info.outcome, "error": message(info.error)}
        say(info.operation.invocation, hook, **fields)

    def on_invocation_start(self, info):
        self.say_invocation(
            info, "invocation-start", info.operations, updatedOperationsCount=len(info.updated_operations)
        )

    def on_invocation_end(self, end):
        ending = {"status": end.status, "terminal": end.status in ("SUCCEEDED", "FAILED")}
        self.say_invocation(
            end.invocation, "invocation-end", end.operations, executionError=message(end.error), **ending
        )

    def on_operation_start(self, info):
        say(info.invocation, "operation-start", **dump(info))

    def on_operation_end(self, info):
        say(info.invocation, "operation-end", **dump(info))

    def on_attempt_start(self, info):
        self.say_attempt(info, "attempt-start")

    def on_attempt_end(self, info):
        self.say_attempt(info, "attempt-end")

    def on_context_start(self, info):
        operation = info.operation
        say(operation.invocation, "fn-start", isReplayingChildren=info.is_replaying_children, **dump(operation))

    def on_state_change(self, change):
        whole = {
            "executionArn": change.invocation.execution_arn,
            "updatedOperationsCount": len(change.operations),
            "operationsCount": len(change.all_operations),
        }
        for each in change.operations:
            say(
                change.invocation, "operation-change", inFullMap=each.id in change.all_operations, **whole, **dump(each)
            )


def give(_context, token, value):
    return value


def boom(step, token):
    raise RuntimeError("boom")


def flaky(step, token, value):
    return boom(step, token) if step.attempt == 1 else value


async def greeting(name, ctx):
    return await ctx.step(give, f"Hello, {name}!")


async def pause(event, ctx):
    await ctx.wait(2)
    return f"done-{event}"


async def nested(name, ctx):
    return await ctx.run_in_child_context(lambda child, token: greeting(name, child))


async def branches(event, ctx):
    jobs = [Branch(give, "task-1"), Branch(give, "task-2")]
    return (await ctx.parallel(jobs, name="parallel", max_concurrency=1)).results


async def second_step_retries(event, ctx):
    await ctx.step(give, "task-a")
    return await ctx.step(flaky, "Operation succeeded", retry=TWICE)


async def second_step_fails(event, ctx):
    await ctx.step(give, "task-a")
    await ctx.step(boom, retry=Retry.NEVER)


async def exhausted(event, ctx):
    await ctx.step(boom, retry=TWICE)


async def two_waits(event, ctx):
    async def wait(child, token, name, seconds):
        await child.wait(seconds, name=name)
        return f"{name}-done"

    return (await ctx.parallel([Branch(wait, "short", 2), Branch(wait, "long", 8)], name="waits")).results


async def named_step(event, ctx):
    return await ctx.step(give, "task-a", name="greet")


async def retried_step(event, ctx):
    return await ctx.step(flaky, "ok", name="flaky", retry=TWICE)


async def suspended_branch(event, ctx):
    async def first(child, token):
        await child.step(give, "x", name="inner")
        await child.wait(2)
        return "a-done"

    jobs = [Branch(first, name="branch-a"), Branch(give, "b-done", name="branch-b")]
    return (await ctx.parallel(jobs, name="ctx", max_concurrency=1)).results


brief, full = durable_execution(plugins=[Brief()]), durable_execution(plugins=[Full()])

case_8 = brief(greeting)
case_9 = case_10 = case_16 = brief(pause)
case_11 = brief(nested)
case_12 = brief(branches)
case_13 = brief(second_step_retries)
case_14 = brief(second_step_fails)
case_15 = brief(exhausted)
case_17 = durable_execution(greeting, plugins=[Faulty("CONFPLUGIN-FAULTY"), Brief("CONFPLUGIN-HEALTHY")])
case_18 = brief(two_waits)
case_19 = full(pause)
case_20 = case_22 = full(named_step)
case_21 = full(retried_step)
case_23 = full(suspended_branch)
