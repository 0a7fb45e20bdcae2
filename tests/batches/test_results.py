import json
from dataclasses import dataclass
from datetime import date

import pytest

from durable_execution import BatchResult, Completion, SerializationError, durable_execution
from durable_execution.testing import LocalRunner
from tests.operations.harness import PAYLOAD_LIMIT, error_of, run, updates_sent, value_of

from .jobs import Declined, Jobs, assert_nothing_follows_a_close, both_nestings, echo, statuses, waits


@dataclass
class Parcel:
    due: date


class Shouting:
    def serialize(self, value):
        return value.upper()

    def deserialize(self, text):
        return text.lower()


class Joined:
    """Keeps only a batch's results."""

    def serialize(self, batch):
        return "+".join(map(str, batch.results))

    def deserialize(self, text):
        return text.split("+")


@both_nestings
async def test_items_are_decoded_by_the_bodys_annotation_or_by_result_type(flat):
    async def annotated(ctx, token, day) -> Parcel:
        return Parcel(date(2030, 1, day))

    by_annotation, _ = await value_of(lambda ctx: ctx.map([1], annotated, flat=flat))
    by_option, _ = await value_of(lambda ctx: ctx.map([Parcel(date(2030, 1, 1))], echo, result_type=Parcel, flat=flat))

    assert by_annotation.results == by_option.results == [Parcel(date(2030, 1, 1))]


@both_nestings
async def test_awkward_values_and_messages_survive(flat):
    values = [None, "", {"ErrorType": "not an error"}, (1, b"x"), "é\ud800"]

    def body(ctx, token, item):
        if item == "fail":
            raise Declined("é\ud800")
        return item

    result, _ = await value_of(lambda ctx: ctx.map([*values, "fail"], body, completion=Completion(), flat=flat))

    assert (result.results, result.errors[0].code) == (values, "é\ud800")


@both_nestings
async def test_a_result_that_cannot_be_stored_fails_only_its_item(flat):
    result, _ = await value_of(lambda ctx: ctx.map([object(), 1], echo, completion=Completion(), flat=flat))

    assert (statuses(result), type(result.errors[0])) == ("FAILED SUCCEEDED", SerializationError)
    assert "map-item-0" in str(result.errors[0])


@both_nestings
async def test_the_item_serializer_decodes_on_every_run_even_an_empty_text(flat):
    async def body(ctx, token, item):
        await ctx.wait(len(item) + 1)
        return item

    result, execution = await value_of(lambda ctx: ctx.map(["", "Ab"], body, item_serializer=Shouting(), flat=flat))

    assert result.results == ["", "ab"]
    assert flat or execution.operation("map-item-1").payload == "AB"


@both_nestings
async def test_the_whole_serializers_text_is_stored_unchanged(flat):
    result, execution = await value_of(
        lambda ctx: ctx.map(["A", "B"], echo, serializer=Joined(), item_serializer=Shouting(), flat=flat)
    )

    assert (result, execution.operation("echo").payload) == (["a", "b"], "a+b")


async def test_a_whole_serializer_that_drops_errors_cannot_hide_the_first_failure():
    error, _ = await error_of(lambda ctx: ctx.map([1, -2], waits, serializer=Joined()), Declined)

    assert error.code == 2


@both_nestings
@pytest.mark.parametrize("wrapped", [False, True], ids=["alone", "in a batch"])
@pytest.mark.parametrize("size", [PAYLOAD_LIMIT // 2 + 1, PAYLOAD_LIMIT + 1], ids=["large sum", "large items"])
async def test_a_large_result_that_ended_early_is_rebuilt_and_nothing_is_sent_again(size, wrapped, flat):
    jobs, sent = Jobs(), []

    async def page(ctx, token, seconds):
        return str(await jobs.run(ctx, token, seconds)) * size

    def pages(ctx, token=None):
        rule = Completion(min_successful=2)
        return ctx.map([2, 50, -1, 3, 60, 70], page, max_concurrency=3, completion=rule, flat=flat)

    async def wrapper(ctx):
        return (await ctx.parallel([pages], flat=flat)).results[0]

    result, execution = await value_of(
        wrapper if wrapped else pages, prepare=lambda runner: sent.append(updates_sent(runner))
    )

    assert statuses(result) == "SUCCEEDED CANCELLED FAILED SUCCEEDED CANCELLED SKIPPED"
    assert result.results == ["2" * size, "3" * size]
    assert jobs.started == [2, 50, -1, 3, 60]
    assert not execution.operation("page").payload
    assert len({(update["Id"], update["Action"]) for update in sent[0]}) == len(sent[0])
    assert_nothing_follows_a_close(sent[0])


@both_nestings
async def test_a_large_result_still_raises_the_first_failure(flat):
    async def page(ctx, token, seconds):
        return str(await waits(ctx, token, seconds)) * PAYLOAD_LIMIT

    error, _ = await error_of(lambda ctx: ctx.map([1, 50, -2], page, flat=flat), Declined)

    assert error.code == 2


def mixed(ctx):
    return ctx.map([-1, 2, 50, 60, 70], waits, max_concurrency=2, completion=Completion(min_successful=1))


async def test_a_handler_can_return_a_batch_result_as_plain_json():
    execution = await run(mixed)

    assert execution.status == "SUCCEEDED", execution
    reply = json.loads(execution.history[-1]["ExecutionSucceededDetails"]["Result"]["Payload"])
    assert reply["reason"] == "MIN_SUCCESSFUL_REACHED"
    assert [item["status"] for item in reply["items"]] == ["FAILED", "SUCCEEDED", "CANCELLED", "SKIPPED", "SKIPPED"]
    assert reply["items"][1]["result"] == 2
    assert "declined 1" in str(reply["items"][0]["error"])


async def test_a_handler_can_declare_a_batch_result():
    @durable_execution
    async def handler(event, ctx) -> BatchResult[int]:
        return await mixed(ctx)

    execution = await LocalRunner(handler).run()

    assert execution.status == "SUCCEEDED", execution
    assert (execution.result.results, len(execution.result.errors)) == ([2], 1)


@pytest.mark.parametrize("declared", [{}, {"result_type": BatchResult[int]}, {"result_type": BatchResult}], ids=str)
async def test_a_batch_result_can_leave_a_context_with_its_errors(declared):
    direct, _ = await value_of(mixed)
    result, _ = await value_of(lambda ctx: ctx.run_in_child_context(lambda child, token: mixed(child), **declared))

    assert result == direct
    assert result.errors[0].code == 1
