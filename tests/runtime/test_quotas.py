"""The warnings that an execution is near a quota. The marks are lowered, except where a test says otherwise."""

import logging

import pytest

from durable_execution import Retry, durable_execution
from durable_execution.runtime.failure_log import is_failure_line
from durable_execution.runtime.journal import quotas
from durable_execution.testing import LocalRunner
from tests.runtime.support import echo, run


@pytest.fixture
def warnings(monkeypatch):
    records, handler = [], logging.Handler(logging.WARNING)
    handler.emit = records.append
    handler.addFilter(lambda record: not is_failure_line(record))
    monkeypatch.setattr(logging.getLogger("durable_execution"), "handlers", [handler])
    return records


@pytest.fixture
def low_marks(monkeypatch):
    monkeypatch.setattr(quotas, "WARN_AT_OPERATIONS", 10)
    monkeypatch.setattr(quotas, "WARN_AT_BYTES", 10_000)


def told(warnings):
    return [record.quota for record in warnings]


async def replay_twice(ctx):
    for _ in range(2):
        await ctx.wait(60)


@pytest.mark.parametrize(("steps", "expected"), [(6, []), (7, ["operations"]), (30, ["operations"])])
async def test_many_operations_bring_one_warning_however_often_they_are_replayed(low_marks, warnings, steps, expected):
    async def workflow(event, ctx):
        for number in range(steps):
            await ctx.step(echo, number)
        await replay_twice(ctx)

    execution = await run(workflow)

    assert (told(warnings), len(execution.operations)) == (expected, steps + 2)
    for record in warnings:
        assert (record.quotaUsed, record.executionArn) == (10, execution.arn)
        assert "ctx.invoke" in record.getMessage()


async def succeed_at_last(ctx, attempts):
    async def flaky(step, token):
        if step.attempt < attempts:
            raise ValueError

    await ctx.step(flaky, retry=Retry(attempts=attempts))


async def poll(ctx, attempts):
    await ctx.wait_for_condition(
        lambda count, *_: count + 1, initial_state=0, until=lambda count: count == attempts, poll=lambda *_: 1
    )


@pytest.mark.parametrize("repeat", [succeed_at_last, poll])
@pytest.mark.parametrize(("attempts", "expected"), [(8, []), (9, ["operations"]), (14, ["operations"])])
async def test_retries_and_polls_count(low_marks, warnings, repeat, attempts, expected):
    async def workflow(event, ctx):
        await repeat(ctx, attempts)

    assert (await run(workflow)).status == "SUCCEEDED"
    assert told(warnings) == expected


async def test_the_state_of_every_poll_counts_in_utf8(low_marks, warnings):
    async def workflow(event, ctx):
        await ctx.wait_for_condition(
            lambda state, step, token: [step.attempt, "é" * 1000], until=lambda state: state[0] == 7, poll=lambda *_: 1
        )

    assert (await run(workflow)).status == "SUCCEEDED"
    assert told(warnings) == ["bytes"]


async def test_a_result_that_a_step_and_its_context_both_store_counts_twice(low_marks, warnings):
    async def child(ctx, token):
        return await ctx.step(echo, "x" * 6000)

    async def workflow(event, ctx):
        await ctx.run_in_child_context(child)
        await replay_twice(ctx)

    await run(workflow)

    assert told(warnings) == ["bytes"]


async def test_an_answer_that_passes_the_mark_between_invocations_is_noticed_once(low_marks, warnings):
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait_for_callback(lambda *_: None, name="report")
        await replay_twice(ctx)

    execution = await LocalRunner(handler).start()
    await (await execution.callback("report")).succeed("x" * 10_000)
    await execution.wait()

    assert (execution.status, told(warnings)) == ("SUCCEEDED", ["bytes"])


async def test_the_real_storage_mark_is_80_mb(warnings):
    async def workflow(event, ctx):
        for _ in range(330):
            await ctx.step(echo, "x" * 260_000)

    assert (await run(workflow)).status == "SUCCEEDED"
    [record] = warnings
    assert "about 80 of its 100 MB" in record.getMessage()
    assert "S3Offload" in record.getMessage()
