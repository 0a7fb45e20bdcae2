import threading
from itertools import count

import pytest

from durable_execution import Branch, CancellationTokenSource, Completion, OperationCanceledError
from durable_execution.protocol.transport import ServiceError
from durable_execution.testing.sandbox import Killed
from tests.operations.harness import PAYLOAD_LIMIT, runner_of
from tests.runtime.support import intercept, invocation_errors, watch

from .jobs import Jobs, both_nestings, statuses, waits


async def ends_early(ctx, jobs, flat, size=1):
    async def page(ctx, token, seconds):
        return str(await jobs.run(ctx, token, seconds)) * size

    branches = [Branch(waits, 5000), Branch(page, -1), Branch(page, 2), Branch(page, 3), Branch(page, 4)]
    result = await ctx.parallel(branches, max_concurrency=2, completion=Completion(min_successful=2), flat=flat)
    return statuses(result), [(page[0], len(page) // size) for page in result.results]


def ends_early_and_large(ctx, jobs, flat):
    return ends_early(ctx, jobs, flat, PAYLOAD_LIMIT)


async def is_cancelled(ctx, jobs, flat):
    source = CancellationTokenSource()

    async def cancel(ctx, token):
        await ctx.step(lambda step, token: source.cancel("stop"))
        await ctx.wait(5000)

    branches = [Branch(waits, 5000), Branch(jobs.run, 2), cancel, Branch(jobs.run, 4)]
    try:
        return await ctx.parallel(branches, max_concurrency=2, token=source.token, flat=flat)
    except OperationCanceledError as error:
        return error.reason


EARLY = "CANCELLED FAILED SUCCEEDED SUCCEEDED SKIPPED", [("2", 1), ("3", 1)]


async def crashing_at(number, stored, story, flat):
    """What each run of the story gave, the jobs, and whether there were that many checkpoints."""
    jobs, outcomes, calls = Jobs(), [], count(1)

    async def workflow(ctx):
        outcomes.append(await story(ctx, jobs, flat))
        await ctx.wait(1)

    def crash(request, send):
        if next(calls) != number:
            return send()
        if stored:
            send()
        raise Killed

    runner = runner_of(workflow)
    intercept(runner, crash)
    execution = await runner.run()
    assert execution.status == "SUCCEEDED", (number, execution)
    return outcomes, jobs, next(calls) > number


@both_nestings
@pytest.mark.parametrize("stored", [False, True], ids=["before", "after"])
@pytest.mark.parametrize(
    ("story", "expected"), [(ends_early, EARLY), (ends_early_and_large, EARLY), (is_cancelled, "stop")]
)
async def test_a_crash_at_any_checkpoint_changes_nothing(story, expected, stored, flat):
    for number in count(1):
        outcomes, jobs, crashed = await crashing_at(number, stored, story, flat)

        assert outcomes[1:] and all(outcome == expected for outcome in outcomes), (number, outcomes)
        assert 4 not in jobs.started
        assert len(jobs.finished) - len(set(jobs.finished)) <= (0 if stored else 1), number
        if not crashed:
            break
    assert number > 3


async def test_six_server_errors_in_a_map_end_the_invocation_and_the_next_one_finishes():
    jobs, refused = Jobs(), []

    async def workflow(ctx):
        return (await ctx.map([1, 500, 2], jobs.run, max_concurrency=2, completion=Completion())).results

    def outage(request, send):
        if jobs.finished and len(refused) < 6:
            refused.append(request)
            raise ServiceError(500, "ServiceException", "Oops")
        return send()

    runner = runner_of(workflow)
    intercept(runner, outage)
    execution = await runner.run()

    assert (execution.result, execution.invocations, len(invocation_errors(execution))) == ([1, 500, 2], 2, 1)
    assert (jobs.started, jobs.stopped) == ([1, 500, 1, 500, 2], [500])


@pytest.mark.parametrize(("size", "flat"), [(100, False), (1000, False), (10_000, True)])
async def test_a_map_with_no_limit_needs_no_thread_and_a_fixed_number_of_updates_per_item(size, flat):
    threads, before = [], threading.active_count()

    async def double(step, token, item):
        threads.append(threading.active_count())
        return 2 * item

    async def workflow(ctx):
        return sum((await ctx.map(range(size), lambda ctx, token, item: ctx.step(double, item), flat=flat)).results)

    runner = runner_of(workflow)
    calls = watch(runner)
    execution = await runner.run()

    assert (execution.result, execution.invocations, len(threads)) == (size * (size - 1), 1, size)
    assert max(threads) <= before + 4
    assert sum(len(call["Updates"]) for call in calls) == (2 if flat else 4) * size + 2
    assert len(calls) <= 10 + size // 20
