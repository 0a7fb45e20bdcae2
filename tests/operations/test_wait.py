import asyncio
from datetime import UTC, datetime, timedelta, timezone

import pytest

from .harness import details, run, runner_of
from .kinds import each_depth


def durations(execution):
    return [wait["Duration"] for wait in details(execution, "WaitStarted")]


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [(0, 1), (0.001, 1), (1, 1), (1.5, 2), (timedelta(milliseconds=2001), 3), (timedelta(days=365), 31_536_000)],
)
async def test_a_wait_is_rounded_up_to_whole_seconds(duration, seconds):
    execution = await run(lambda ctx: ctx.wait(duration))

    assert durations(execution) == [seconds]
    assert execution.elapsed.total_seconds() == pytest.approx(seconds, abs=0.1)
    assert (execution.status, execution.invocations) == ("SUCCEEDED", 2)


@each_depth
async def test_a_wait_does_not_end_early(depth):
    execution = await runner_of(lambda ctx: ctx.wait(60), depth=depth).start()

    assert (await execution.advance(59)).status == "RUNNING"
    assert (await execution.advance(1)).status == "SUCCEEDED"


async def test_waits_in_a_gather_overlap():
    execution = await run(lambda ctx: asyncio.gather(ctx.wait(30), ctx.wait(10), ctx.wait(20)))

    assert durations(execution) == [30, 10, 20]
    assert execution.elapsed.total_seconds() == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_crash_around_the_start_leaves_one_wait(moment):
    execution = await runner_of(lambda ctx: ctx.wait(60, name="pause")).crash(**{moment: "pause"}).run()

    assert (execution.status, durations(execution)) == ("SUCCEEDED", [60])


@each_depth
@pytest.mark.parametrize("zone", [UTC, timezone(timedelta(hours=-9, minutes=-30))])
async def test_wait_until_ends_at_its_moment_whatever_came_before(zone, depth):
    async def workflow(ctx):
        moment = (ctx.now() + timedelta(hours=1)).astimezone(zone)
        await ctx.step(lambda step, token: asyncio.sleep(100.5))
        await ctx.wait_until(moment)
        return (ctx.now() - moment).total_seconds()

    assert 0 <= (await run(workflow, depth=depth)).result < 1.1


async def test_wait_until_counts_from_the_real_time_after_a_crash():
    async def workflow(ctx):
        moment = ctx.now() + timedelta(hours=1)
        await ctx.wait_until(moment, name="opening")
        return (ctx.now() - moment).total_seconds()

    assert 0 <= (await runner_of(workflow).crash(before="opening").run()).result < 1.1


@pytest.mark.parametrize("moment", [datetime(2001, 1, 1, tzinfo=UTC), datetime.min.replace(tzinfo=UTC)])
async def test_wait_until_a_past_moment_takes_a_second(moment):
    assert durations(await run(lambda ctx: ctx.wait_until(moment))) == [1]
