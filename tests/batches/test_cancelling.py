import asyncio

import pytest

from durable_execution import Branch, CancellationTokenSource, Completion, OperationCanceledError, Retry
from tests.operations.harness import error_of, value_of

from .jobs import Declined, Jobs, both_nestings, echo, statuses, waits

pytestmark = both_nestings

any_rule = pytest.mark.parametrize(
    "rule", [None, Completion(), Completion(tolerated_failures=9), Completion(min_successful=2)], ids=str
)


def cancelled_after(seconds):
    source = CancellationTokenSource()
    source.cancel_after(seconds)
    return source.token


def refuse(step, token, code):
    raise Declined(code)


async def fails_to_clean_up(ctx, token, code):
    try:
        await ctx.wait(500)
    except OperationCanceledError:
        async with ctx.shield():
            await ctx.step(refuse, code, retry=Retry.NEVER)


@pytest.mark.parametrize("rule", [None, Completion(tolerated_failures=0), Completion(min_successful=3)], ids=str)
async def test_a_cancelled_branch_is_neither_success_nor_failure_and_frees_its_slot(rule, flat):
    jobs = Jobs()

    def workflow(ctx):
        branches = [Branch(jobs.run, 50, token=cancelled_after(1)), Branch(jobs.run, 9), Branch(jobs.run, 2)]
        return ctx.parallel(branches, max_concurrency=2, completion=rule, flat=flat)

    result, _ = await value_of(workflow)

    assert (statuses(result), result.reason) == ("CANCELLED SUCCEEDED SUCCEEDED", "ALL_COMPLETED")
    assert (result.results, result.errors) == ([9, 2], [])
    assert (jobs.started, jobs.stopped, jobs.finished, jobs.most_at_once) == ([50, 9, 2], [50], [2, 9], 2)


@pytest.mark.parametrize("origin", ["workflow", "outside"])
@pytest.mark.parametrize("canceller", ["branch", "step"])
async def test_a_cancelled_waiter_is_never_admitted(canceller, origin, flat):
    outside, entered = CancellationTokenSource(), []

    def workflow(ctx):
        source = outside if origin == "outside" else CancellationTokenSource()

        async def cancel_and_free_the_slot(ctx, token):
            if canceller == "step":
                await ctx.step(lambda step, token: source.cancel())
            else:
                source.cancel()

        waiter = Branch(lambda ctx, token: entered.append("waiter"), token=source.token)
        return ctx.parallel([cancel_and_free_the_slot, waiter, Branch(waits, 5)], max_concurrency=1, flat=flat)

    result, execution = await value_of(workflow)

    assert (statuses(result), entered) == ("SUCCEEDED CANCELLED SUCCEEDED", [])
    assert "parallel-branch-1" not in [each.name for each in execution.operations]


async def test_an_outside_cancel_of_one_branch_is_replayed_in_a_process_that_never_saw_it(flat):
    jobs = Jobs()

    def workflow(ctx):
        source = outside.pop()

        async def cancel_then_suspend(ctx, token):
            await jobs.run(ctx, token, 1)
            await ctx.step(lambda step, token: source.cancel())
            await ctx.wait(100)

        return ctx.parallel([Branch(jobs.run, 50, token=source.token), cancel_then_suspend], flat=flat)

    outside = [CancellationTokenSource() for _ in range(3)]
    result, _ = await value_of(workflow)

    assert (statuses(result), jobs.started, jobs.stopped) == ("CANCELLED SUCCEEDED", [50, 1], [50])


@any_rule
async def test_cancelling_the_batch_raises_whatever_the_rule_and_is_not_recorded_as_finished(rule, flat):
    jobs = Jobs()

    def workflow(ctx):
        options = {"max_concurrency": 2, "completion": rule, "flat": flat, "name": "batch"}
        return ctx.map([1, 50, 60, 2], jobs.run, token=cancelled_after(5), **options)

    _, execution = await error_of(workflow, OperationCanceledError)

    assert (jobs.started, jobs.stopped) == ([1, 50, 60], [50, 60])
    assert execution.operation("batch").status == "STARTED"


@any_rule
@pytest.mark.parametrize("suspends", [False, True], ids=["running", "suspended"])
async def test_a_timeout_around_the_batch_stops_it(suspends, rule, flat):
    jobs = Jobs()
    body = waits if suspends else jobs.run

    async def workflow(ctx):
        async with asyncio.timeout(5):
            await ctx.map([1, 50, 60, 2], body, max_concurrency=2, completion=rule, flat=flat, name="batch")

    _, execution = await error_of(workflow, TimeoutError)

    assert jobs.stopped == ([] if suspends else [50, 60])
    assert not {"work-2", "wait-2"} & {each.name for each in execution.operations}
    assert execution.operation("batch").status == "STARTED"


async def test_branches_that_swallow_the_cancel_do_not_finish_the_batch(flat):
    async def stubborn(ctx, token, seconds):
        try:
            return await waits(ctx, token, seconds)
        except OperationCanceledError:
            return "done anyway"

    _, execution = await error_of(
        lambda ctx: ctx.map([50, 60], stubborn, token=cancelled_after(5), flat=flat), OperationCanceledError
    )

    assert execution.operation("stubborn").status == "STARTED"


async def test_a_batch_under_a_fired_token_raises_with_the_reason_and_writes_nothing(flat):
    def workflow(ctx):
        source = CancellationTokenSource()
        source.cancel("sold out")
        return ctx.map([1], echo, token=source.token, flat=flat)

    error, execution = await error_of(workflow, OperationCanceledError)

    assert error.reason == "sold out"
    assert "CONTEXT" not in [each.type for each in execution.operations]


async def test_a_branch_can_cancel_its_own_batch_as_it_frees_its_slot(flat):
    entered = []

    def workflow(ctx):
        source = CancellationTokenSource()
        branches = [lambda ctx, token: source.cancel("enough"), lambda ctx, token: entered.append("waiter")]
        return ctx.parallel(branches, max_concurrency=1, token=source.token, flat=flat)

    error, _ = await error_of(workflow, OperationCanceledError)

    assert (error.reason, entered) == ("enough", [])


async def test_a_failure_while_the_batch_is_cancelled_is_the_cause(flat):
    def workflow(codes):
        return lambda ctx: ctx.map(codes, fails_to_clean_up, token=cancelled_after(5), flat=flat)

    one, _ = await error_of(workflow([7]), OperationCanceledError)
    two, _ = await error_of(workflow([7, 8]), OperationCanceledError)

    assert one.__cause__.code == 7
    assert [error.code for error in two.__cause__.exceptions] == [7, 8]


async def test_a_cancel_does_not_hide_the_failure_that_the_batch_was_about_to_raise(flat):
    async def slow_to_unwind(ctx, token):
        async with ctx.shield():
            await ctx.wait(20)

    error, _ = await error_of(
        lambda ctx: ctx.parallel([Branch(waits, -1), slow_to_unwind], token=cancelled_after(5), flat=flat),
        OperationCanceledError,
    )

    assert type(error.__cause__) is Declined


async def test_a_losers_failed_cleanup_is_logged_once(flat, caplog):
    branches = [Branch(waits, 1), Branch(fails_to_clean_up, 7)]
    result, _ = await value_of(lambda ctx: ctx.parallel(branches, completion=Completion(min_successful=1), flat=flat))

    assert statuses(result) == "SUCCEEDED CANCELLED"
    assert caplog.text.count("branch 'fails_to_clean_up' failed") == 1


async def test_a_failure_deep_inside_a_branch_that_was_cancelled_alone_is_logged_once(flat, caplog):
    def outer(ctx, token):
        return ctx.map([7], fails_to_clean_up, flat=flat)

    result, _ = await value_of(lambda ctx: ctx.parallel([Branch(outer, token=cancelled_after(5))], flat=flat))

    assert statuses(result) == "CANCELLED"
    assert caplog.text.count("branch 'outer' failed") == 1
