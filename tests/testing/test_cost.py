import asyncio
import re

import pytest

from durable_execution import Completion, Retry, durable_execution
from durable_execution.local.history import event_numbered
from durable_execution.testing import LocalRunner
from durable_execution.testing.cost import cost_of
from tests.bulk.support import Work, bulk, count_of, crashing
from tests.cli.show_samples import event, history


def counts(cost):
    """Operations by label."""
    return cost.priced(per_million_operations=1_000_000, per_gb_written=0).by_operation


async def flaky(step, token):
    if step.attempt < 3:
        raise OSError("é" * 10)
    return "é" * 10


async def photo(ctx, token, item):
    return await ctx.step(lambda step, token: item, name=f"scale-{item}")


@durable_execution
async def mixed(event, ctx):
    await ctx.step(flaky, retry=Retry(attempts=3))
    await ctx.map(range(4), photo, name="resize")
    await ctx.parallel([lambda ctx, token: ctx.step(lambda step, token: 1, name="ping")] * 2, name="both")
    await ctx.invoke("other:live", "x" * 100, name="call")
    return "done"


async def test_it_counts_what_the_service_counts():
    runner = LocalRunner(mixed)
    runner.mock_invoke("other", "y" * 50)
    crashing(runner, 1, stored=True)

    execution = await runner.run("input")

    cost, used = execution.cost, runner._world.service.execution(execution.arn)
    assert (cost.operations, cost.bytes_written) == (used.operations_used + 1, used.bytes_used + len('"done"'))
    assert cost.invocations == execution.invocations
    assert list(counts(cost).items())[:2] == [("map resize", 9), ("step flaky", 3)]
    others = {"parallel both": 3, "step ping": 2, "invoke call": 1, "execution": 1, "invocation retries": 1}
    assert counts(cost).items() > others.items()
    assert "not counted: the functions that it invoked or started, CPU time" in str(cost)


def test_a_failed_invocation_counts_only_if_it_is_retried():
    failed = event("InvocationCompleted", 1, Error={"Payload": {"ErrorType": "Runtime.ExitError"}})

    cost = cost_of(history(failed, failed, failed, event("ExecutionFailed", 1)))

    assert (counts(cost), cost.invocations) == ({"invocation retries": 2, "execution": 1}, 3)


async def test_a_chain_is_summed_and_priced():
    @durable_execution
    async def monthly(left, ctx):
        await ctx.step(lambda step, token: asyncio.sleep(10), name="bill")
        return ctx.continue_as_new(left - 1) if left else None

    execution = await LocalRunner(monthly).run(2)

    cost = execution.cost
    assert counts(cost).items() >= {"execution": 3, "step bill": 3}.items()
    assert cost.operations == len(execution.operations) + 3
    assert (cost.invocations, round(cost.gb_seconds), round(cost.priced(memory_mb=512).gb_seconds)) == (3, 30, 15)
    parts = cost.operations * 8e-6, cost.bytes_written * 0.25 / 2**30, cost.gb_seconds * 0.0000166667, 3 * 0.2e-6
    assert cost.dollars == pytest.approx(sum(parts))
    own = cost.priced(per_million_operations=0, per_gb_written=0).priced(per_gb_second=1, per_million_invocations=1e6)
    assert own.dollars == pytest.approx(cost.gb_seconds + 3)
    assert ("December 2026" in str(cost), "the given prices" in str(own)) == (True, True)


async def test_pages_and_rests_count_under_their_operation_even_without_data():
    work = Work(seconds=2, fails=lambda item, attempt: item == 1 and attempt == 1)
    runner = LocalRunner(bulk(range(5), work, max_concurrency=1, retry=lambda *_: 60, completion=Completion()))
    execution = await runner.run()
    stored = runner._world.service.execution(execution.arn)
    bare = cost_of([event_numbered(stored, number + 1, with_data=False) for number in range(len(stored.events))])

    assert (count_of(execution, "Page"), count_of(execution, "Rest")) == (5, 1)
    assert counts(execution.cost) == counts(bare) == {"map steps bulk": 7, "execution": 1}
    assert bare.bytes_written == 0
    assert "not counted: the data that this history lacks" in str(bare)


async def test_a_running_invocation_is_said_to_be_missing():
    async with LocalRunner(bulk(range(2), Work(seconds=60))) as runner:
        execution = await runner.start()

        assert execution.cost.invocations == 0
        assert "an invocation with no recorded end" in str(execution.cost)


@pytest.mark.parametrize(
    ("name", "value"),
    [("memory_mb", 1), ("memory_mb", 512.0), *(("per_gb_second", bad) for bad in (-1, "8", True, float("nan")))],
)
def test_bad_terms_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} is .* not {re.escape(repr(value))}"):
        cost_of([]).priced(**{name: value})
