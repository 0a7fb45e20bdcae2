"""S3Offload: what is stored where, and what comes back."""

import hashlib
import json
import threading
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePosixPath

import boto3
import pytest

from durable_execution import Branch, Completion, SerializationError, durable_execution
from durable_execution.integrations.s3 import S3Offload
from durable_execution.testing import LocalRunner, replay
from tests.operations.harness import PAYLOAD_LIMIT, run, value_of

from .s3_bucket import LARGE, NAME, bucket_fixture  # noqa: F401


@dataclass
class Report:
    path: PurePosixPath  # only its declared type can store this
    total: Decimal
    text: str


REPORT = Report(PurePosixPath("/reports/1"), Decimal("9.90"), LARGE)


class Verbatim:
    def serialize(self, value):
        return value

    def deserialize(self, text):
        return text


def report(*_) -> Report:
    return REPORT


def returning(value, serializer):
    return lambda ctx: ctx.step(lambda step, token: value, name="make", serializer=serializer)


async def test_a_result_of_10_mb_is_made_once_and_read_back_on_replay(bucket):
    document, made = "é" * 5 * 2**20, []

    def render(step, token) -> str:
        made.append(step.attempt)
        return document

    value, execution = await value_of(lambda ctx: ctx.step(render, serializer=bucket.offload()))

    assert value == document
    assert (made, bucket.calls) == ([1], ["PutObject", "GetObject"])
    assert len(execution.operation("render").payload) < 300


async def test_the_stored_format_is_fixed(bucket):
    digest = hashlib.sha256('["é"]'.encode()).hexdigest()
    reference = (
        f'{{"$t":"s3","v":{{"version":1,"bucket":"results","key":"durable-execution/{digest}","bytes":6,'
        f'"sha256":"{digest}"}}}}'
    )

    _, execution = await value_of(returning(["é"], bucket.offload(threshold=0)))

    assert execution.operation("make").payload == reference
    assert bucket.admin.get_object(Bucket=NAME, Key=f"durable-execution/{digest}")["Body"].read() == '["é"]'.encode()
    assert bucket.offload().deserialize(reference) == ["é"]
    assert bucket.offload(threshold=0).serialize(["é"]) == reference


@pytest.mark.parametrize(("extra", "objects"), [("", 0), ("x", 1)])
async def test_only_what_history_cannot_hold_goes_to_s3(bucket, extra, objects):
    text = "é" * (PAYLOAD_LIMIT // 2 - 1) + extra  # and two quotes

    value, _ = await value_of(returning(text, bucket.offload()))

    assert (value, len(bucket.objects())) == (text, objects)


async def first_item(batch):
    return (await batch).results[0]


USES = {
    "step": lambda ctx, s3: ctx.step(report, serializer=s3),
    "child": lambda ctx, s3: ctx.run_in_child_context(report, serializer=s3),
    "condition": lambda ctx, s3: ctx.wait_for_condition(report, serializer=s3),
    "map item": lambda ctx, s3: first_item(ctx.map([1], report, item_serializer=s3)),
    "branch": lambda ctx, s3: first_item(ctx.parallel([Branch(report)], item_serializer=s3)),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("by_default", [False, True])
async def test_an_operation_keeps_its_declared_type(bucket, use, by_default):
    seen, s3 = [], bucket.offload()

    @durable_execution(serializer=s3 if by_default else None)
    async def handler(event, ctx):
        seen.append(await USES[use](ctx, None if by_default else s3))
        await ctx.wait(1)

    execution = await LocalRunner(handler).run()

    assert execution.status == "SUCCEEDED", execution
    assert seen == [REPORT, REPORT]
    assert bucket.calls == ["PutObject", "GetObject"]


@pytest.mark.parametrize("flat", [False, True])
async def test_an_offloaded_batch_keeps_its_items_types_and_errors_and_is_not_run_again(bucket, flat):
    runs = []

    def build(ctx, token, number) -> Report:
        runs.append(number)
        if number == 2:
            raise KeyError(number)
        return REPORT

    result, _ = await value_of(
        lambda ctx: ctx.map([1, 2], build, serializer=bucket.offload(), completion=Completion(), flat=flat)
    )

    assert result.results == [REPORT]
    assert [type(error) for error in result.errors] == [KeyError]
    assert (runs, len(bucket.objects())) == ([1, 2], 1)


async def test_a_value_that_breaks_its_declared_type_is_not_uploaded(bucket):
    execution = await run(lambda ctx: ctx.step(report, result_type=int, serializer=bucket.offload()))

    assert (execution.error.type, bucket.calls) == ("SerializationError", [])


async def test_a_conditions_state_grows_from_poll_to_poll(bucket):
    def collect(pages, step, token) -> list[str]:
        return [*pages, str(len(pages)) * 200_000]

    async def workflow(event, ctx):
        pages = await ctx.wait_for_condition(collect, initial_state=[], until=lambda pages: len(pages) == 4)
        return [page[0] for page in pages]

    execution = await bucket.runner(workflow, PAYLOAD_LIMIT).run()

    assert execution.result == ["0", "1", "2", "3"]
    assert len(bucket.objects()) == 3


async def test_a_value_that_looks_like_a_reference_stays_a_value(bucket):
    text = bucket.offload().serialize(LARGE)

    as_json, _ = await value_of(returning(json.loads(text), bucket.offload()))
    as_text, _ = await value_of(returning(text, bucket.offload(serializer=Verbatim())))

    assert (as_json, as_text) == (json.loads(text), text)


async def test_the_default_client_is_made_once_and_off_the_loop(bucket, monkeypatch):
    makers, loops, session = [], set(), boto3.Session

    def watched_session():
        makers.append(threading.current_thread())
        return session()

    monkeypatch.setattr(boto3, "Session", watched_session)

    @durable_execution(serializer=S3Offload(NAME, prefix="orders/"))
    async def handler(event, ctx):
        loops.add(threading.current_thread())
        await ctx.map("abc", lambda ctx, token, letter: letter + LARGE)
        await ctx.wait(1)

    assert makers == []
    assert (await LocalRunner(handler).run()).status == "SUCCEEDED"
    assert len(makers) == 1
    assert loops.isdisjoint(makers)
    assert [key.partition("/")[0] for key in bucket.objects()] == ["orders"] * 3


@pytest.mark.parametrize("deep", [False, True])
async def test_the_replay_check_reads_objects_and_writes_none(bucket, deep):
    async def chapter(ctx, token):
        return (await ctx.step(report)).text

    @durable_execution(serializer=bucket.offload())
    async def handler(event, ctx):
        text = await ctx.run_in_child_context(chapter)
        await ctx.wait(1, name=f"read {len(text)}")

    history = (await LocalRunner(handler).run()).history
    bucket.calls.clear()

    assert await replay(handler, history, deep=deep)
    assert bucket.calls == ["GetObject"] * (1 + deep)

    for key in bucket.objects():
        bucket.admin.delete_object(Bucket=NAME, Key=key)
    assert "is missing" in (await replay(handler, history, deep=deep)).divergence.message


async def test_code_without_the_serializer_does_not_take_a_reference_for_the_value(bucket):
    _, execution = await value_of(returning(LARGE, bucket.offload()))

    with pytest.raises(SerializationError, match=r"(?i)s3"):
        _ = execution.operation("make").result
    assert "make" in execution.timeline


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bucket": "s3://results"}, ValueError, "Leave out s3://"),
        ({"bucket": None}, ValueError, "bucket's name"),
        ({"prefix": "x" * 961}, ValueError, "at most 960 bytes"),
        ({"threshold": PAYLOAD_LIMIT + 1}, ValueError, "from 0 to 262,144"),
        ({"threshold": "1"}, ValueError, "number of bytes"),
        ({"serializer": json}, TypeError, "serialize"),
        ({"serializer": S3Offload(NAME)}, TypeError, "another S3Offload"),
        ({"client": "s3"}, TypeError, "boto3.client"),
    ],
)
def test_a_bad_option_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        S3Offload(**{"bucket": NAME, **options})


@pytest.mark.parametrize(
    "call",
    [
        lambda ctx, s3: ctx.invoke("other:live", payload_serializer=s3),
        lambda ctx, s3: ctx.invoke("other:live", serializer=s3),
        lambda ctx, s3: ctx.create_callback(serializer=s3),
    ],
)
async def test_it_is_refused_where_another_party_reads_or_writes(call):
    execution = await run(lambda ctx: call(ctx, S3Offload(NAME)))

    assert "send it the object's key" in execution.error.message
