"""With `S3Offload`, a page's results and errors go to the bucket, and the rest stays in history."""

import asyncio

from durable_execution import Completion, Retry, durable_execution
from durable_execution.testing import LocalRunner
from tests.integrations.s3_bucket import LARGE, bucket_fixture, refusal  # noqa: F401

from .support import Work, bulk, pages_of, stored_items


async def large(step, token, item):
    await asyncio.sleep(2)
    if item == 2:
        raise KeyError(item)
    return f"{item}{LARGE}"


async def test_large_results_are_fetched_once_and_only_for_the_result(bucket):
    async def workflow(event, ctx):
        batch = await ctx.map_steps(range(6), large, max_concurrency=1, retry=Retry.NEVER, completion=Completion())
        await ctx.wait(60)
        return [text[0] for text in batch.results if text[1:] == LARGE], repr(batch.errors)

    handler = durable_execution(workflow, serializer=bucket.offload(threshold=100))
    execution = await LocalRunner(handler, function_timeout=10).run()

    assert execution.result == [["0", "1", "3", "4", "5"], "[KeyError(2)]"]
    assert stored_items(execution) == list(range(6))
    # Three pages of the first invocation's, when the job ends in the second. Then all six, for the replay.
    assert (execution.invocations, bucket.calls.count("PutObject"), bucket.calls.count("GetObject")) == (3, 6, 3 + 6)


async def test_small_pages_stay_in_history(bucket):
    execution = await LocalRunner(bulk(range(50), Work(), serializer=bucket.offload())).run()

    assert (execution.result, bucket.calls) == (list(range(50)), [])


async def test_a_page_waits_for_a_slower_upload_before_it(bucket):
    async def body(step, token, item):
        if item == 3:
            await gate.reached()
            while bucket.calls.count("PutObject") < 2:
                await asyncio.sleep(0.001)
            gate.open()
        return f"{item}{'x' * 3_000_000}"

    gate, offload = bucket.gate("PutObject"), bucket.offload()
    handler = bulk(range(4), body, max_concurrency=1, serializer=offload, then=lambda batch: len(batch.results))
    execution = await LocalRunner(handler).run()

    assert (execution.result, gate.stuck) == (4, False)
    assert [page.succeeded for page in pages_of(execution)] == [[range(item, item + 1)] for item in range(4)]


async def test_a_bucket_that_refuses_stops_the_job_with_an_error(bucket):
    bucket.upset("PutObject", refusal(403, "AccessDenied"))
    work = Work(2)

    execution = await LocalRunner(
        bulk(range(99), work, max_concurrency=1, serializer=bucket.offload(threshold=0))
    ).run()

    assert execution.error.message.startswith("The results of the map_steps 'bulk' cannot be stored.")
    assert (len(work.runs) < 5, execution.operation("bulk").status) == (True, "FAILED")


async def test_a_replay_without_the_store_says_so(bucket):
    serializer = [bucket.offload(threshold=0)]

    @durable_execution
    async def handler(event, ctx):
        await ctx.map_steps([1], Work(), serializer=serializer[0])
        await ctx.wait(60)

    execution = await LocalRunner(handler).start()
    await execution.advance(30)
    serializer[0] = None

    assert "Give it the serializer that it had" in (await execution.wait()).error.message
