import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel

from durable_execution import (
    CallbackHeartbeatError,
    CallbackRejectedError,
    CallbackTimeoutError,
    SerializationError,
)

from .harness import PAYLOAD_LIMIT, answering, details, error_of, run, runner_of, value_of
from .kinds import each_depth


class Approval(BaseModel):
    by: str


async def created(ctx, **options):
    return await (await ctx.create_callback(name="approval", **options)).result()


def submitted(ctx, **options):
    return ctx.wait_for_callback(lambda callback_id, step, token: None, name="approval", **options)


each_way = pytest.mark.parametrize("ask", [created, submitted])


@each_way
@pytest.mark.parametrize(
    ("sent", "received"),
    [("yes", "yes"), ('{"a": 1}', '{"a": 1}'), ('"é"', '"é"'), (None, ""), ("x" * PAYLOAD_LIMIT,) * 2],
    ids=["text", "json", "quoted", "empty", "largest"],
)
async def test_an_answer_is_raw_text_by_default(ask, sent, received):
    assert (await value_of(ask, outside=answering(sent)))[0] == received


@each_way
@each_depth
async def test_result_type_applies_to_the_answer(ask, depth):
    value, _ = await value_of(lambda ctx: ask(ctx, result_type=Approval), outside=answering({"by": "ada"}), depth=depth)

    assert value == Approval(by="ada")


@each_way
async def test_an_empty_answer_is_none_to_an_optional_type(ask):
    assert (await value_of(lambda ctx: ask(ctx, result_type=Approval | None), outside=answering(None)))[0] is None


@each_way
async def test_an_answer_never_names_a_class_to_load(ask):
    tagged = {"$t": "decimal", "v": "1"}

    assert (await value_of(lambda ctx: ask(ctx, result_type=dict), outside=answering(tagged)))[0] == tagged


@each_way
@pytest.mark.parametrize("answer", ["yes", '{"by": 7}', None])
async def test_an_answer_of_the_wrong_shape_is_a_catchable_error(ask, answer):
    error, _ = await error_of(lambda ctx: ask(ctx, result_type=Approval), SerializationError, outside=answering(answer))

    assert "'approval'" in str(error) and "Approval" in str(error)


@each_way
@each_depth
async def test_a_rejection_carries_what_the_sender_said(ask, depth):
    async def reject(execution):
        await (await execution.callback("approval")).fail("too dear", error_type="Budget", data='{"most": 5}')

    error, _ = await error_of(ask, CallbackRejectedError, outside=reject, depth=depth)

    assert (str(error), error.error_type, error.data) == ("too dear", "Budget", '{"most": 5}')


@each_way
async def test_an_uncaught_rejection_gives_the_execution_the_senders_message(ask):
    execution = await runner_of(ask).start()
    await (await execution.callback()).fail("too dear")

    assert (execution.status, execution.error.message) == ("FAILED", "too dear")


@each_way
async def test_a_rejection_with_no_details_names_the_callback(ask):
    async def reject(execution):
        await (await execution.callback()).fail()

    error, _ = await error_of(ask, CallbackRejectedError, outside=reject)

    assert "'approval'" in str(error)


@each_way
@each_depth
@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"timeout": timedelta(hours=1)}, CallbackTimeoutError),
        ({"heartbeat_timeout": 3600}, CallbackHeartbeatError),
        ({"timeout": 7200, "heartbeat_timeout": 3600}, CallbackHeartbeatError),
    ],
)
async def test_each_timeout_has_an_error_of_its_own(ask, options, kind, depth):
    error, execution = await error_of(lambda ctx: ask(ctx, **options), kind, depth=depth)

    assert "'approval'" in str(error)
    assert execution.elapsed.total_seconds() == pytest.approx(3601, abs=0.5)


@each_way
async def test_heartbeats_keep_a_callback_open(ask):
    async def work_slowly(execution):
        callback = await execution.callback()
        for _ in range(3):
            await execution.advance(8)
            await callback.heartbeat()
        await callback.succeed("done")

    assert (await value_of(lambda ctx: ask(ctx, heartbeat_timeout=10), outside=work_slowly))[0] == "done"


@each_way
async def test_a_timeout_of_zero_does_not_mean_for_ever(ask):
    _, execution = await error_of(lambda ctx: ask(ctx, timeout=0), CallbackTimeoutError)

    assert details(execution, "CallbackStarted")[0]["Timeout"] == 1


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_the_id_is_the_same_on_every_run(moment):
    async def workflow(ctx):
        return (await ctx.create_callback(name="approval")).id

    value, execution = await value_of(workflow, prepare=lambda runner: runner.crash(**{moment: "approval"}))

    assert [started["CallbackId"] for started in details(execution, "CallbackStarted")] == [value]


async def test_an_early_answer_keeps_and_can_be_read_twice():
    async def workflow(ctx):
        callback = await ctx.create_callback()
        await ctx.wait(60)
        return [await callback.result(), await callback.result()]

    assert (await value_of(workflow, outside=answering("early")))[0] == ["early", "early"]


async def test_a_failure_surfaces_only_at_the_await():
    async def workflow(ctx):
        await ctx.create_callback(timeout=5, name="ignored")
        await ctx.wait(60)

    execution = await run(workflow)

    assert (execution.status, execution.operation("ignored").status) == ("SUCCEEDED", "TIMED_OUT")


@pytest.mark.parametrize("size", [1, PAYLOAD_LIMIT])
async def test_a_callback_may_be_awaited_in_a_child_context(size):
    async def workflow(ctx):
        callback = await ctx.create_callback()

        async def read(child, token):
            return await callback.result() * size

        return len(await ctx.run_in_child_context(read)), await callback.result()

    assert (await value_of(workflow, outside=answering("y")))[0] == (size, "y")


@each_way
async def test_equally_named_callbacks_get_their_own_answers(ask):
    async def workflow(ctx):
        return await asyncio.gather(ask(ctx), ask(ctx))

    async def answer_both(execution):
        first = await execution.callback()
        await first.succeed("one")
        await (await execution.callback()).succeed("two")

    assert (await value_of(workflow, outside=answer_both))[0] == ["one", "two"]
