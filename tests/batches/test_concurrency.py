import pytest

from durable_execution import Branch, Completion
from tests.operations.harness import run, value_of

from .jobs import Jobs, both_nestings, echo, statuses, waits


@both_nestings
async def test_results_are_in_index_order_whichever_ends_first(flat):
    jobs = Jobs()
    result, _ = await value_of(lambda ctx: ctx.map([3, 1, 2], jobs.run, flat=flat))

    assert (jobs.finished, jobs.most_at_once) == ([1, 2, 3], 3)
    assert (result.results, result.errors, result.reason) == ([3, 1, 2], [], "ALL_COMPLETED")
    assert [item.index for item in result.items] == [0, 1, 2]


@both_nestings
async def test_a_freed_slot_goes_to_the_next_item_without_waiting_for_the_other_lane(flat):
    jobs = Jobs()
    await value_of(lambda ctx: ctx.map([10, 1, 2, 3], jobs.run, max_concurrency=2, flat=flat))

    assert (jobs.started, jobs.finished, jobs.most_at_once) == ([10, 1, 2, 3], [1, 2, 3, 10], 2)


@both_nestings
async def test_a_suspended_branch_keeps_its_slot(flat):
    result, execution = await value_of(lambda ctx: ctx.map([100, 300, 50, 60], waits, max_concurrency=2, flat=flat))

    assert result.results == [100, 300, 50, 60]
    began = execution.operation("wait-100").started_at
    starts = [(execution.operation(f"wait-{n}").started_at - began).total_seconds() for n in result.results]
    assert starts == pytest.approx([0, 0, 100, 150], abs=1)


@both_nestings
async def test_batches_nest_and_each_keeps_its_own_limit(flat):
    jobs = Jobs()

    async def row(ctx, token, cells):
        return (await ctx.map(cells, jobs.run, max_concurrency=1, flat=flat)).results

    result, _ = await value_of(lambda ctx: ctx.map([[1, 2], [3, 4], [5, 6]], row, max_concurrency=2, flat=flat))

    assert (result.results, jobs.most_at_once) == ([[1, 2], [3, 4], [5, 6]], 2)
    assert sorted(jobs.started) == [1, 2, 3, 4, 5, 6]


async def test_a_branch_is_a_body_or_a_branch_with_arguments_and_a_name():
    async def quote(ctx, token):
        return "quoted"

    branches = [quote, lambda ctx, token: 1, Branch(echo, 2), Branch(lambda ctx, token, a, b: a + b, 1, 2, name="sum")]
    result, execution = await value_of(lambda ctx: ctx.parallel(iter(branches)))

    names = ["quote", "parallel-branch-1", "echo", "sum"]
    assert result.results == ["quoted", 1, 2, 3]
    assert [item.name for item in result.items] == names
    assert [each.name for each in execution.operations if each.subtype == "ParallelBranch"] == names


async def test_items_are_named_even_if_they_never_start():
    options = {"item_name": lambda item, index: f"{index}:{item}", "completion": Completion(min_successful=1)}
    result, execution = await value_of(lambda ctx: ctx.map("ab", echo, max_concurrency=1, **options))

    assert [item.name for item in result.items] == ["0:a", "1:b"]
    assert statuses(result) == "SUCCEEDED SKIPPED"
    assert execution.operation("0:a").result == "a"


@pytest.mark.parametrize(
    "items",
    [
        lambda: (1, 8, 16),
        lambda: (n for n in [1, 8, 16]),
        lambda: dict.fromkeys([1, 8, 16]),
        lambda: {"a": 1, "b": 8, "c": 16}.values(),
        lambda: {16, 8, 1},
        lambda: frozenset({16, 8, 1}),
    ],
    ids=["tuple", "generator", "dict", "view", "set", "frozenset"],
)
async def test_any_iterable_will_do_and_a_set_is_sorted(items):
    result, _ = await value_of(lambda ctx: ctx.map(items(), echo))

    assert result.results == [1, 8, 16]


@pytest.mark.parametrize("items", [{1, "a"}, {frozenset("a"), frozenset("b")}], ids=["no order", "a partial order"])
async def test_a_set_that_sorting_cannot_fix_is_refused(items):
    error = (await run(lambda ctx: ctx.map(items, echo))).error

    assert (error.type, "Pass a list" in error.message) == ("TypeError", True)


async def test_the_items_are_read_at_the_call():
    async def workflow(ctx):
        items = [1, 2]
        batch = ctx.map(items, echo)
        items.append(3)
        return (await batch).results

    assert (await run(workflow)).result == [1, 2]


@pytest.mark.parametrize("completion", [None, Completion(tolerated_failure_percent=0)])
async def test_an_empty_batch_succeeds(completion):
    result, execution = await value_of(lambda ctx: ctx.map([], echo, completion=completion))

    assert (result.items, result.reason) == ((), "ALL_COMPLETED")
    assert execution.operation("echo").status == "SUCCEEDED"
