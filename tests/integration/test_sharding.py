import asyncio

import pytest

from durable_execution.client import DurableClient
from integration_functions.workflows.sharding import Job
from tests.integration.reading import events, failure, reaches

pytestmark = pytest.mark.asyncio(loop_scope="module")
starts = pytest.mark.starts


@starts("ShardedJob", Job(stop=50, shard_size=30, shards_at_once=1, bad_every=20))
async def test_every_item_is_in_one_shard(ended):
    assert ended.result == {"succeeded": 48, "failed": 2, "first_failed": [19, 39]}
    assert (ended.cost.operations, next(iter(ended.cost.by_operation))) == (8, "map shards")
    assert ended.cost.gb_seconds > 0


@starts("ShardedJob", Job(stop=30, shard_size=10, shards_at_once=2, seconds_per_item=45))
async def test_a_cancel_reaches_every_running_shard_and_starts_no_other(execution, stack):
    await reaches(execution, "ChainedInvokeStarted")

    assert await execution.cancel("wrong list")
    await execution.wait()

    client = DurableClient(stack.lambda_client)
    arns = [started["DurableExecutionArn"] for started in events(execution, "ChainedInvokeStarted")]
    shards = [await asyncio.to_thread(client.describe, arn) for arn in arns]
    assert failure(execution) == ("ExecutionCanceled", "wrong list")
    assert [(each.cancelled, each.error.message) for each in shards] == [(True, "wrong list")] * 2
