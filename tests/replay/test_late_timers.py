"""A timer bears its scheduled time but is reported later, and a race with it still has one winner."""

import asyncio
import contextlib

import pytest

from durable_execution import CallbackError, durable_execution
from durable_execution.runtime.order.overdue import OverdueTimers
from durable_execution.testing import LocalRunner, explore, replay
from tests.runtime.support import echo, records

from .support import begin_on_format_1


async def unanswered(ctx, **timeout):
    with contextlib.suppress(CallbackError):
        await (await ctx.create_callback(**timeout)).result()


async def handed_over(ctx):
    """The first wait suspends the invocation, which turns the sleep into a wait of the service's."""
    await asyncio.sleep(2)


TIMERS = {
    "wait": lambda ctx: ctx.wait(2),
    "sleep": handed_over,
    "callback timeout": lambda ctx: unanswered(ctx, timeout=2),
    "heartbeat timeout": lambda ctx: unanswered(ctx, heartbeat_timeout=2),
}
each_timer = pytest.mark.parametrize("timer", TIMERS)


def race(timer, winners, *, gives_up=True):
    """The step ends just after the timer is due."""

    async def quote(ctx):
        await ctx.wait(1, name="first")
        await ctx.step(echo, None, 1.01, name="quote")

    @durable_execution
    async def handler(event, ctx):
        deadline, work = asyncio.create_task(TIMERS[timer](ctx)), asyncio.create_task(quote(ctx))
        done, pending = await asyncio.wait([deadline, work], return_when=asyncio.FIRST_COMPLETED)
        winners.append("step" if work in done else "timer")
        if gives_up:
            pending.pop().cancel()
        await ctx.step(echo, None, name=winners[-1])
        await ctx.wait(60)
        return winners[-1]

    return handler


def lagging(handler, lag):
    """Only what is due at two seconds is late."""
    runner = LocalRunner(handler)
    engine = runner._world.service._engine

    def timer_lag():
        newest = list(next(iter(engine.executions.values())).operations.values())[-1]
        return 0 if newest.name == "first" else lag

    runner._world.service.timer_lag = timer_lag
    return runner


@pytest.mark.parametrize("timer", ["wait", "sleep", "callback timeout"])
async def test_a_report_that_is_a_little_late_is_waited_for_and_costs_nothing(timer):
    winners = []

    execution = await lagging(race(timer, winners), 0.076).run()

    assert (execution.result, set(winners), records(execution, "Order")) == ("timer", {"timer"}, [])


@each_timer
@pytest.mark.parametrize("gives_up", [True, False])
@pytest.mark.parametrize("crash", [{}, {"after": "quote"}, {"before": "step"}, {"after": "step"}], ids=str)
@pytest.mark.parametrize("id_format", [1, 2])
async def test_a_report_that_is_very_late_loses_on_every_replay(timer, gives_up, crash, id_format, monkeypatch):
    if id_format == 1:
        begin_on_format_1(monkeypatch)
    winners = []
    runner = lagging(handler := race(timer, winners, gives_up=gives_up), 10)

    execution = await (runner.crash(**crash) if crash else runner).run()

    assert (execution.result, set(winners)) == ("step", {"step"})
    assert records(execution, "Order") == [
        ("STEP", "STARTED" if gives_up and timer in ("wait", "sleep") else "SUCCEEDED")
    ]
    assert await replay(handler, execution.history)
    assert set(winners) == {"step"}


async def test_an_answer_after_many_heartbeats_keeps_its_own_time():
    @durable_execution
    async def handler(event, ctx):
        began, callback = ctx.now(), await ctx.create_callback(heartbeat_timeout=10)
        await ctx.wait(12)
        await callback.result()
        return round((ctx.now() - began).total_seconds())

    execution = await LocalRunner(handler).start()
    callback = await execution.callback()
    for _ in range(5):
        await execution.advance(8)
        await callback.heartbeat()
    await callback.succeed()

    assert execution.result == 40


async def test_the_runner_reports_timers_late_when_asked():
    @durable_execution
    async def handler(event, ctx):
        began = ctx.now()
        await ctx.wait(5)
        return (ctx.now() - began).total_seconds()

    execution = await LocalRunner(handler, timer_lag=2).run()

    assert (execution.result, execution.elapsed.total_seconds()) == (5, 7)


async def test_explore_provokes_it(monkeypatch):
    @durable_execution
    async def handler(event, ctx):
        deadline, work = asyncio.create_task(ctx.wait(1)), asyncio.create_task(ctx.step(echo, None, 1.001))
        done, _ = await asyncio.wait([deadline, work], return_when=asyncio.FIRST_COMPLETED)
        await ctx.step(echo, None, name="accept" if work in done else "give up")
        await ctx.wait(60)

    def found():
        return explore(handler, timings=6, idempotent=["echo", "accept", "give up"])

    assert await found()
    monkeypatch.setattr(OverdueTimers, "watch", lambda *_: None)
    assert "NonDeterminismError" in str(await found())
