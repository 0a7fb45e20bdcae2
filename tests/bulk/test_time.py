"""Saving, pacing, resting and the function's timeout, on the virtual clock."""

import asyncio
from collections import Counter
from itertools import pairwise

import pytest

from durable_execution import Retry, durable_execution
from durable_execution.operations.bulk.timing import Pace
from durable_execution.testing import LocalRunner, replay

from .support import Work, bulk, count_of, crashing, failed_invocations, log_lines, stored_items

HOUR = 3600


@pytest.mark.parametrize(("save_every", "pages"), [(1, 8), (4, 2), (60, 0)])
async def test_a_page_is_written_each_save_every(save_every, pages):
    execution = await LocalRunner(bulk(range(70), Work(0.15), max_concurrency=1, save_every=save_every)).run()

    assert abs(count_of(execution, "Page") - pages) <= bool(pages)


async def test_pages_grow_rarer(monkeypatch):
    monkeypatch.setattr("durable_execution.operations.bulk.book._PAGES_TO_DOUBLE", 5)

    execution = await LocalRunner(bulk(range(400), Work(2), max_concurrency=1)).run()

    assert 20 < count_of(execution, "Page") < 40


async def test_a_crash_repeats_only_what_no_page_holds_and_with_the_same_keys():
    work = Work(0.3)
    runner = crashing(LocalRunner(bulk(range(20), work, max_concurrency=1)), 4, stored=False)

    execution = await runner.run()

    repeated = [item for item, count in Counter(work.items).items() if count > 1]
    assert (execution.result, 0 < len(repeated) <= 5, min(repeated) >= 8) == (list(range(20)), True, True)
    assert len({(item, key) for item, _, key, _ in work.runs}) == 20


@pytest.mark.parametrize("rate", [50, 2.5, 0.4, 1 / 60, 1 / HOUR])
@pytest.mark.parametrize("crash_at", [None, 3, 4, 5, 6])
async def test_the_rate_holds_across_retries_invocations_and_crashes(rate, crash_at):
    count, work = max(6, int(12 * rate)), Work(0.1, fails=lambda item, attempt: (item % 3, attempt) == (0, 1))
    runner = work.runner(bulk(range(count), work, rate=rate, retry=Retry(delay=0)), function_timeout=10)
    if crash_at is not None:
        crashing(runner, crash_at, stored=crash_at % 2)

    execution = await runner.run()

    assert execution.result == list(range(count))
    assert min(later - earlier for earlier, later in pairwise(work.starts)) >= 1 / rate
    assert execution.elapsed.total_seconds() < 1.1 * (len(work.runs) + 2) / rate + 2 * execution.invocations


def test_a_pace_makes_up_for_coarse_timers_but_never_within_a_second():
    pace, starts = Pace(5000, 0, has_credit=False), []
    for tick in range(3000):
        now = tick / 1000 + (0.015 if tick % 500 == 0 else 0)
        while pace.next_at <= now and now >= (starts[-1] if starts else 0):
            pace.count(now)
            starts.append(now)

    assert len(starts) > 0.98 * 15_000
    assert min(later - earlier for earlier, later in zip(starts, starts[5000:], strict=False)) >= 1


async def test_only_long_back_offs_suspend_and_their_attempts_and_times_are_kept():
    work = Work(fails=lambda item, attempt: item == 1 and attempt < 4)
    handler = bulk(range(3), work, retry=Retry(delay=2, factor=30, max_delay=HOUR, jitter=False))

    execution = await work.runner(handler).run()

    assert (execution.result, execution.invocations, count_of(execution, "Rest")) == ([0, 1, 2], 3, 2)
    retried = [(attempt, round(start)) for item, attempt, _, start in work.runs if item == 1]
    assert (retried, len(work.runs)) == ([(1, 0), (2, 2), (3, 62), (4, 1862)], 6)
    assert await replay(handler, execution.history)


async def test_a_back_off_passes_in_process_while_a_step_keeps_the_invocation_open():
    work = Work(fails=lambda item, attempt: attempt == 1)

    @durable_execution
    async def handler(event, ctx):
        await asyncio.gather(ctx.map_steps([1], work, retry=Retry(delay=60, jitter=False)), ctx.step(Work(100), 0))

    execution = await work.runner(handler).run()

    assert (execution.invocations, count_of(execution, "Rest"), round(work.starts[1])) == (1, 0, 60)


async def test_a_rest_goes_on_when_something_else_brings_an_invocation():
    work = Work(fails=lambda item, attempt: attempt == 1)

    @durable_execution
    async def handler(event, ctx):
        async def other():
            await ctx.wait(20)
            await ctx.step(Work(100), 0)
            return ctx.now()

        began = ctx.now()
        _, ended = await asyncio.gather(ctx.map_steps([1], work, retry=Retry(delay=60, jitter=False)), other())
        return round((ended - began).total_seconds())

    execution = await work.runner(handler).run()

    assert (execution.result, execution.invocations, len(work.runs), 60 <= work.starts[1] < 62) == (120, 2, 2, True)


@pytest.mark.parametrize(
    ("function_timeout", "seconds", "options"),
    [(900, 0.5, {}), (900, 100, {}), (900, 500, {}), (3, 0.2, {}), (60, 5, {"deadline_margin": 20})],
)
async def test_it_outlasts_the_function_timeout_with_no_error_and_no_repeat(function_timeout, seconds, options):
    count, work = 2 * min(int(3 * function_timeout / seconds), 2000), Work(seconds)
    handler = bulk(range(count), work, max_concurrency=2, save_every=30, handler=options)

    execution = await LocalRunner(handler, function_timeout=function_timeout, latency=0.03).run()

    assert (execution.result, work.items, failed_invocations(execution)) == (list(range(count)), list(range(count)), 0)
    assert 1 < execution.invocations <= 8


async def test_two_jobs_give_way_together():
    first, second = Work(1), Work(3)

    @durable_execution
    async def handler(event, ctx):
        await asyncio.gather(*(ctx.map_steps(range(40), work, max_concurrency=1) for work in (first, second)))

    execution = await LocalRunner(handler, function_timeout=30).run()

    assert (first.items, second.items, failed_invocations(execution)) == (list(range(40)), list(range(40)), 0)
    assert count_of(execution, "Rest") <= 2 * (execution.invocations - 1)


async def test_a_straggler_is_stopped_before_the_timeout_and_runs_again_with_its_number():
    work = Work(lambda item: 40 if item == 30 else 1)

    execution = await LocalRunner(bulk(range(31), work, max_concurrency=1), function_timeout=60).run()

    assert (execution.result, failed_invocations(execution)) == (list(range(31)), 0)
    assert [run[:2] for run in work.runs[30:]] == [(30, 1), (30, 1)]


async def test_a_timeout_says_how_long_an_item_may_take_so_none_is_cut():
    work = Work(lambda item: 20 if item == 40 else 1)

    await LocalRunner(bulk(range(41), work, max_concurrency=1, timeout=21), function_timeout=60).run()

    assert work.items == list(range(41))


async def test_an_item_that_no_invocation_can_hold_is_named(capsys):
    execution = await LocalRunner(bulk([1, 100, 1], Work(lambda item: item)), function_timeout=60).run()

    assert (execution.error.type, stored_items(execution), count_of(execution, "Rest")) == (
        "Sandbox.Timedout",
        [0, 2],
        1,
    )
    errors = [line["message"] for line in log_lines(capsys) if line["level"] == "ERROR"]
    assert "The item 1 of the map_steps 'bulk' has had a whole invocation" in errors[0]


async def test_items_wait_for_a_slow_service():
    async def text(step, token, item):
        made.append(runner._world.clock.now() / 1e6)
        return "x" * 200_000

    made, runner = [], LocalRunner(bulk(range(30), text, max_concurrency=1, then=lambda batch: None), latency=1)
    await runner.run()

    assert sum(at < 1 for at in made) == 5


@pytest.mark.parametrize(("rate", "latency"), [(1, 0), (1, 0.42), (0.5, 0.42)])
async def test_every_rest_is_followed_by_work_however_short_the_function_timeout(rate, latency):
    work = Work()
    execution = await work.runner(bulk(range(3), work, rate=rate), function_timeout=1, latency=latency).start()

    await execution.advance(60)

    assert (execution.status, work.items) == ("SUCCEEDED", [0, 1, 2])
    assert min(later - earlier for earlier, later in pairwise(work.starts)) >= 1 / rate


async def test_items_that_waited_for_a_thread_do_not_start_all_at_once(monkeypatch):
    monkeypatch.setattr("durable_execution.runtime.work.attempts.MAX_THREADS", 1)
    starts = []

    @durable_execution
    async def handler(event, ctx):
        hog = ctx.step(lambda step, token: token.sleep(0.15))
        note = lambda step, token, item: starts.append(runner._world.clock.now() / 1e6)  # noqa: E731
        await asyncio.gather(hog, ctx.map_steps(range(4), note, rate=25))

    await (runner := LocalRunner(handler)).run()

    assert starts[3] - starts[0] > 0.06


@pytest.mark.parametrize("options", [{"max_concurrency": 1}, {"rate": 0.1, "save_every": 60}, {}])
async def test_a_job_fails_before_its_pages_fill_the_quota_so_that_it_can_be_undone(monkeypatch, options):
    monkeypatch.setattr("durable_execution.operations.bulk.book._MOST_BYTES", 300_000)
    undone = []

    async def text(step, token, item):
        await asyncio.sleep(1)
        return "x" * 140_000

    @durable_execution
    async def handler(event, ctx):
        async with ctx.saga() as saga:
            saga.on_failure(lambda step, token: undone.append(True))
            await ctx.map_steps(range(9), text, **options)

    execution = await LocalRunner(handler, function_timeout=4).run()

    assert (execution.error.type, undone, len(stored_items(execution))) == ("SerializationError", [True], 3)
    assert "keep_results=False" in execution.error.message


@pytest.mark.parametrize("max_concurrency", [1, 3])
async def test_bodies_that_never_wait_begin_in_order_and_let_other_work_run(max_concurrency):
    seen = []

    async def busy(step, token, item):
        seen.append(item)

    async def other(step, token):
        for _ in range(5):
            await asyncio.sleep(0)
        return len(seen)

    @durable_execution
    async def handler(event, ctx):
        job = ctx.map_steps(range(500), busy, max_concurrency=max_concurrency)
        return (await asyncio.gather(job, ctx.step(other)))[1]

    assert ((await LocalRunner(handler).run()).result < 100, seen) == (True, list(range(500)))
