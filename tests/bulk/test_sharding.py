"""The template's sharded job, on the virtual clock."""

import pytest

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner
from integration_functions.workflows.sharding import Job, Report, shard, sharded_job


@pytest.fixture(autouse=True)
def shard_function(monkeypatch):
    monkeypatch.setenv("SHARD_FUNCTION", "shard:live")


def outcomes(execution):
    invokes = [each for each in execution.operations if each.type == "CHAINED_INVOKE"]
    return [each.error.type if each.error else each.status for each in invokes]


async def test_the_last_shard_is_shorter_and_failures_are_listed_up_to_a_limit():
    execution = await LocalRunner(sharded_job, {"shard": shard}).run(Job(stop=250, shard_size=100, bad_every=2))

    assert execution.result == Report(125, 125, list(range(1, 200, 2)))


async def test_a_cancel_ends_the_running_shards():
    job = Job(stop=50, shard_size=10, shards_at_once=2, seconds_per_item=60)
    execution = await LocalRunner(sharded_job, {"shard": shard}).start(job)
    await execution.advance(90)

    await execution.cancel()
    await execution.wait()

    assert outcomes(execution) == ["SUCCEEDED"] * 2 + ["ExecutionCanceled"] * 2
    assert execution.elapsed.total_seconds() < 120


async def test_a_shard_that_fails_cancels_the_others():
    @durable_execution(cancellable=True)
    async def broken(job: Job, ctx):
        await ctx.wait(3600 if job.start else 5)
        raise OSError("no table")

    execution = await LocalRunner(sharded_job, {"shard": broken}).run(Job(stop=3, shard_size=1))

    assert (execution.error.message, outcomes(execution)) == ("no table", ["OSError", *["ExecutionCanceled"] * 2])
