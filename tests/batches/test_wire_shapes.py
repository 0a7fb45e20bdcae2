import itertools
import json

import pytest

from durable_execution import Branch, Completion
from tests.operations.harness import error_of, run, runner_of, updates_sent

from .jobs import Jobs, echo, waits

KINDS = {
    ("Map", "MapIteration"): lambda ctx, items, body, **options: ctx.map(items, body, **options),
    ("Parallel", "ParallelBranch"): lambda ctx, items, body, **options: ctx.parallel(
        (Branch(body, item) for item in items), **options
    ),
}
both_kinds = pytest.mark.parametrize(("outer", "inner"), KINDS)


async def shape(kinds, items, **options):
    """Each update's subtype, action and parent's subtype."""

    async def workflow(ctx):
        await KINDS[kinds](ctx, items, Jobs().run, max_concurrency=1, **options)

    runner = runner_of(workflow)
    sent = updates_sent(runner)
    execution = await runner.run()
    assert (execution.status, execution.invocations) == ("SUCCEEDED", 1)
    subtypes = {update["Id"]: update["SubType"] for update in sent}
    return [(update["SubType"], update["Action"], subtypes.get(update.get("ParentId"))) for update in sent]


@both_kinds
async def test_one_branch_closes_before_the_next_starts_and_an_unstarted_one_has_no_record(outer, inner):
    def branch(end):
        return [(inner, "START", outer), ("Step", "START", inner), ("Step", "SUCCEED", inner), (inner, end, outer)]

    assert await shape((outer, inner), [1, -2, 3], completion=Completion(tolerated_failures=0)) == [
        (outer, "START", None),
        *branch("SUCCEED"),
        *branch("FAIL"),
        (outer, "SUCCEED", None),
    ]


@both_kinds
async def test_flat_branches_file_their_operations_under_the_batch(outer, inner):
    assert await shape((outer, inner), [1, 2], flat=True) == [
        (outer, "START", None),
        *[("Step", "START", outer), ("Step", "SUCCEED", outer)] * 2,
        (outer, "SUCCEED", None),
    ]


@both_kinds
async def test_an_empty_batch_is_recorded(outer, inner):
    assert await shape((outer, inner), []) == [(outer, "START", None), (outer, "SUCCEED", None)]


async def test_the_stored_result_keeps_its_format():
    rule = Completion(min_successful=1)
    execution = await run(lambda ctx: ctx.map([-1, 50, 2, 60], waits, max_concurrency=2, completion=rule))

    stored = json.loads(execution.operation("waits").payload)
    (status, error), *others = stored.pop("items")
    assert stored == {"reason": "MIN_SUCCESSFUL_REACHED"}
    assert (status, error["ErrorMessage"]) == ("FAILED", "declined 1")
    assert others == [["CANCELLED", None], ["SUCCEEDED", "2"]]
    assert execution.operation("map-item-2").payload == "2"


async def assert_refused(call, kind, words):
    error, execution = await error_of(call, kind)

    assert words in str(error)
    assert [each.name for each in execution.operations if each.type != "EXECUTION"] == ["replay"]


@both_kinds
@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        *[({"max_concurrency": bad}, ValueError, "max_concurrency") for bad in (0, -1, 1.5, True, "2")],
        ({"completion": Completion(min_successful=3)}, ValueError, "has 2 items"),
        ({"completion": {"min_successful": 1}}, TypeError, "Completion(...)"),
        ({"completion": Completion}, TypeError, "Completion(...)"),
        ({"serializer": json}, TypeError, "serializer="),
        ({"item_serializer": json}, TypeError, "item_serializer="),
        ({"token": "stop"}, TypeError, "token="),
    ],
)
async def test_a_bad_option_is_refused_before_anything_is_written(options, kind, words, outer, inner):
    await assert_refused(lambda ctx: KINDS[outer, inner](ctx, [1, 2], echo, **options), kind, words)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda ctx: ctx.map(3, echo), TypeError, "iterable"),
        (lambda ctx: ctx.map(itertools.count(), echo), ValueError, "30,000"),
        (lambda ctx: ctx.map({1, "a"}, echo), TypeError, "Pass a list"),
        (lambda ctx: ctx.map([1], lambda item: item), TypeError, "(ctx, token, item)"),
        (lambda ctx: ctx.map([1], echo, item_name=lambda item, index: item), TypeError, "must return text"),
        (lambda ctx: ctx.parallel([Branch(echo, 1), Branch(echo)]), TypeError, "echo takes"),
        (lambda ctx: ctx.parallel([Branch(echo, 1, token="stop")]), TypeError, "token="),
    ],
)
async def test_bad_items_or_bodies_are_refused_before_anything_is_written(call, kind, words):
    await assert_refused(call, kind, words)


@pytest.mark.parametrize(
    ("field", "bad"),
    [
        *[("min_successful", bad) for bad in (0, 1.0, True)],
        *[("tolerated_failures", bad) for bad in (-1, "1")],
        *[("tolerated_failure_percent", bad) for bad in (-1, 101, float("nan"), "5", True)],
    ],
)
def test_a_bad_rule_cannot_be_made(field, bad):
    with pytest.raises(ValueError, match=field):
        Completion(**{field: bad})
