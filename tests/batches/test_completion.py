import asyncio

import pytest

from durable_execution import Completion, OperationCanceledError, StepError
from tests.operations.harness import error_of, updates_sent, value_of

from .jobs import Declined, Jobs, assert_nothing_follows_a_close, both_nestings, echo, statuses, waits

ALL, ENOUGH, TOO_MANY = "ALL_COMPLETED", "MIN_SUCCESSFUL_REACHED", "FAILURE_TOLERANCE_EXCEEDED"
FIRST = Completion(min_successful=1)

RULES = {
    "no rule runs all": (Completion(), [-1, -2, 3], ALL, "FAILED FAILED SUCCEEDED"),
    "frozen at the decision": (
        Completion(min_successful=2),
        [-1, 2, 9, -3, 4],
        ENOUGH,
        "FAILED SUCCEEDED CANCELLED FAILED SUCCEEDED",
    ),
    "the first to end fails and another wins": (FIRST, [-1, 2, 3], ENOUGH, "FAILED SUCCEEDED CANCELLED"),
    "the last one wins": (FIRST, [-1, 2], ALL, "FAILED SUCCEEDED"),
    "nobody wins": (FIRST, [-1, -2], ALL, "FAILED FAILED"),
    "count reached": (Completion(tolerated_failures=1), [-1, 2, 3], ALL, "FAILED SUCCEEDED SUCCEEDED"),
    "count exceeded": (Completion(tolerated_failures=1), [-1, -2, 3], TOO_MANY, "FAILED FAILED CANCELLED"),
    "count exceeded by the last": (Completion(tolerated_failures=1), [-1, 2, -3], TOO_MANY, "FAILED SUCCEEDED FAILED"),
    "none tolerated": (Completion(tolerated_failures=0), [-1, 2], TOO_MANY, "FAILED CANCELLED"),
    "percent is of all items": (Completion(tolerated_failure_percent=50), [-1, 2], ALL, "FAILED SUCCEEDED"),
    "percent exceeded": (Completion(tolerated_failure_percent=49.9), [-1, 2], TOO_MANY, "FAILED CANCELLED"),
    "either tolerance trips": (
        Completion(min_successful=1, tolerated_failures=5, tolerated_failure_percent=0),
        [-1, 2],
        TOO_MANY,
        "FAILED CANCELLED",
    ),
}


@both_nestings
@pytest.mark.parametrize("suspends", [False, True], ids=["running", "suspended"])
@pytest.mark.parametrize(("rule", "items", "reason", "expected"), RULES.values(), ids=RULES)
async def test_a_rule_decides_alike_on_every_run(rule, items, reason, expected, suspends, flat):
    body = waits if suspends else Jobs().run
    result, _ = await value_of(lambda ctx: ctx.map(items, body, completion=rule, flat=flat))

    assert (result.reason, statuses(result)) == (reason, expected)
    ended = list(zip(items, expected.split(), strict=True))
    assert result.results == [item for item, status in ended if status == "SUCCEEDED"]
    assert [error.code for error in result.errors] == [-item for item, status in ended if status == "FAILED"]


@both_nestings
async def test_ending_early_cancels_running_branches_and_never_starts_queued_ones(flat):
    jobs = Jobs()
    result, _ = await value_of(
        lambda ctx: ctx.map([5, 1, 6, 2, 3], jobs.run, max_concurrency=3, completion=FIRST, flat=flat)
    )

    assert statuses(result) == "CANCELLED SUCCEEDED CANCELLED SKIPPED SKIPPED"
    assert (jobs.started, jobs.finished, jobs.stopped) == ([5, 1, 6], [1], [5, 6])


@both_nestings
async def test_with_no_rule_the_first_failure_cancels_the_rest_and_is_raised(flat):
    jobs = Jobs()
    error, execution = await error_of(
        lambda ctx: ctx.map([-5, -1, 2], jobs.run, max_concurrency=2, flat=flat, name="batch"), Declined
    )

    assert error.code == 1
    assert (jobs.started, jobs.stopped) == ([-5, -1], [-5])
    assert execution.operation("batch").status == "SUCCEEDED"


async def test_raise_for_errors_raises_the_first_by_index_and_counts_the_rest():
    clean, _ = await value_of(lambda ctx: ctx.map([1], waits))
    result, _ = await value_of(lambda ctx: ctx.map([3, -2, -1], waits, completion=Completion()))

    clean.raise_for_errors()
    for _ in range(2):
        with pytest.raises(Declined, match="declined 2") as raised:
            result.raise_for_errors()
    assert sum("2 of the batch's 3 items failed" in note for note in raised.value.__notes__) == 1


@both_nestings
@pytest.mark.parametrize("stray", [OperationCanceledError, asyncio.CancelledError])
async def test_a_cancel_error_under_no_fired_token_is_a_failure(stray, flat):
    async def confused(ctx, token):
        raise stray()

    result, _ = await value_of(lambda ctx: ctx.parallel([confused], completion=Completion(), flat=flat))

    assert (statuses(result), type(result.errors[0])) == ("FAILED", StepError)


@both_nestings
async def test_branches_that_end_together_do_not_overshoot_the_rule(flat):
    result, _ = await value_of(lambda ctx: ctx.map(range(4), echo, completion=Completion(min_successful=2), flat=flat))

    assert statuses(result) == "SUCCEEDED SUCCEEDED CANCELLED CANCELLED"


@both_nestings
async def test_the_batch_closes_once_its_losers_have_cleaned_up_even_across_a_suspension(flat):
    log = []

    async def bid(ctx, token, seconds):
        try:
            return await waits(ctx, token, seconds)
        except OperationCanceledError:
            async with ctx.shield():
                await ctx.wait(30)
                await ctx.step(lambda step, token: log.append("withdrawn"))
            return "too late"

    async def auction(ctx):
        result = await ctx.map([1, 500], bid, completion=FIRST, flat=flat)
        await ctx.step(lambda step, token: log.append("closed"))
        return result

    result, _ = await value_of(auction)

    assert (statuses(result), result.results, log) == ("SUCCEEDED CANCELLED", [1], ["withdrawn", "closed"])


@both_nestings
@pytest.mark.parametrize("latency", [0, 0.01])
@pytest.mark.parametrize("lag", [0, 0.001, 0.01, 0.02, 0.03])
async def test_a_loser_about_to_write_sends_nothing_after_its_batch_has_closed(lag, latency, flat):
    jobs, sent = Jobs(), []

    async def two_steps(ctx, token):
        await ctx.run_in_child_context(jobs.run, 1 + lag)
        await jobs.run(ctx, token, 50)

    result, _ = await value_of(
        lambda ctx: ctx.parallel([two_steps, lambda ctx, token: jobs.run(ctx, token, 1)], completion=FIRST, flat=flat),
        prepare=lambda runner: sent.append(updates_sent(runner)),
        latency=latency,
    )

    assert statuses(result) == "CANCELLED SUCCEEDED"
    assert 50 not in jobs.finished
    assert_nothing_follows_a_close(sent[0])
