"""Small workflows' parts, and the tests' only access to the runner's insides."""

import asyncio

import pytest

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner


async def echo(step, token, value, seconds=0):
    await asyncio.sleep(seconds)
    return value


async def decline(step, token):
    raise ValueError("declined")


async def run(workflow, **options):
    return await LocalRunner(durable_execution(workflow), **options).run()


def replaying_runner(decide, outcomes, **options):
    """A runner on which `decide(ctx)` is followed by two suspensions. Each run of it adds to `outcomes`."""

    @durable_execution
    async def handler(event, ctx):
        outcomes.append(await decide(ctx))
        await ctx.wait(100, name="first-replay")
        await ctx.wait(100, name="second-replay")

    return LocalRunner(handler, **options)


async def decision(decide, **options):
    """What `decide(ctx)` returns, which must be the same live and on two replays."""
    outcomes = []
    execution = await replaying_runner(decide, outcomes, **options).run()
    assert execution.status == "SUCCEEDED", execution
    assert outcomes == [outcomes[0]] * 3
    return outcomes[0]


def took(execution, seconds, within=0.05):
    return execution.elapsed.total_seconds() == pytest.approx(seconds, abs=within)


def records(execution, subtype):
    return [(each.type, each.status) for each in execution.operations if each.subtype == subtype]


def invocation_errors(execution):
    ends = [event["InvocationCompletedDetails"] for event in execution.history if "InvocationCompletedDetails" in event]
    return [end["Error"]["Payload"] for end in ends if end.get("Error")]


def service(runner):
    return runner._world.service


def clock(runner):
    """Seconds of virtual time since the runner was made."""
    return runner._world.clock.now() / 1e6


def intercept(runner, interceptor):
    """`interceptor(request, send)` stands between each checkpoint request and the service."""
    runner._platform.interceptors.append(interceptor)


def watch(runner):
    """A list that gains every checkpoint request, with the time of its arrival as "at"."""
    calls = []

    def note(request, send):
        calls.append({**request, "at": clock(runner)})
        return send()

    intercept(runner, note)
    return calls


def actions(call):
    return [(update.get("Name"), update["Action"]) for update in call["Updates"]]


def refuse(runner, error, times=1):
    """The first calls fail without reaching the service."""
    left = [error] * times

    def fail(request, send):
        if left:
            raise left.pop()
        return send()

    intercept(runner, fail)


def edit_events(runner, edit):
    """`edit(event)` may change each invocation's event."""
    begin = service(runner).begin_invocation

    def begin_edited(arn):
        invocation = begin(arn)
        edit(invocation.event)
        return invocation

    service(runner).begin_invocation = begin_edited
