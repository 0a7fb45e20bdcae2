import asyncio
import enum
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

import pytest
from pydantic import BaseModel

from durable_execution import Retry, SerializationError, StepError, durable_execution
from durable_execution.testing import LocalRunner

from .harness import PAYLOAD_LIMIT, answering, both_runs, error_of, nested, runner_of, updates_sent, value_of
from .kinds import Blank, Declined, Shouting, async_step, blocking_step, condition, each_depth, each_kind, raising


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    price: Decimal


class Order(BaseModel):
    placed: datetime


MOMENT = datetime(2030, 1, 2, tzinfo=UTC)
RICH = [None, False, 0, "", MOMENT, UUID(int=7), b"\xff", (1, 2), {3}, {4: "é"}, Colour.RED, Line(Decimal("9.90"))]


@each_kind
@each_depth
async def test_values_keep_their_types_without_an_annotation(operation, depth):
    value = [*RICH, Order(placed=MOMENT)]

    runs, _ = await both_runs(lambda ctx: operation(ctx, lambda: value), depth=depth)

    assert [repr(seen) for seen in runs] == [repr(value)] * 2


@each_kind
@pytest.mark.parametrize("value", [None, False, 0, "", []], ids=repr)
async def test_an_empty_result_is_a_result(operation, value):
    calls = []

    seen, _ = await value_of(lambda ctx: operation(ctx, lambda: calls.append(1) or value))

    assert (repr(seen), calls) == (repr(value), [1])


@each_kind
async def test_the_first_run_gets_a_copy_as_a_replay_does(operation):
    original = {"items": [1]}

    async def workflow(ctx):
        result = await operation(ctx, lambda: original)
        result["items"].append(2)
        return result

    assert (await value_of(workflow))[0] == {"items": [1, 2]}
    assert original == {"items": [1]}


@each_kind
async def test_result_type_stores_what_pydantic_can(operation):
    value, execution = await value_of(
        lambda ctx: operation(ctx, lambda: PurePosixPath("/a"), result_type=PurePosixPath)
    )

    assert (value, execution.operation("subject").payload) == (PurePosixPath("/a"), '"/a"')


@pytest.mark.parametrize("method", ["step", "run_in_child_context", "wait_for_condition"])
async def test_the_return_annotation_is_the_default_result_type(method):
    async def locate(*_) -> "PurePosixPath":
        return PurePosixPath("/a")

    assert (await value_of(lambda ctx: getattr(ctx, method)(locate)))[0] == PurePosixPath("/a")


@each_kind
@each_depth
@pytest.mark.parametrize(("serializer", "stored", "read"), [(Shouting(), "HI", "HI"), (Blank(), "", "read ''")])
async def test_both_runs_get_what_the_serializer_reads_back(operation, serializer, stored, read, depth):
    sent = []

    value, _ = await value_of(
        lambda ctx: operation(ctx, lambda: "hi", serializer=serializer),
        depth=depth,
        prepare=lambda runner: sent.append(updates_sent(runner)),
    )

    assert value == read
    assert [u["Payload"] for u in sent[0] if u.get("Name") == "subject" and u["Action"] == "SUCCEED"] == [stored]


async def test_a_rebuilt_oversized_result_passes_through_the_serializer_too():
    value, _ = await value_of(
        lambda ctx: ctx.run_in_child_context(lambda child, token: "a" * (PAYLOAD_LIMIT + 1), serializer=Shouting())
    )

    assert set(value) == {"A"}


async def test_empty_polling_state_is_not_mistaken_for_the_initial_state():
    seen = []

    def workflow(ctx):
        return ctx.wait_for_condition(
            lambda state, step, token: seen.append(state),
            initial_state="initial",
            until=lambda state: len(seen) == 2,
            serializer=Blank(),
        )

    await value_of(workflow)

    assert seen == ["initial", "read ''"]


@pytest.mark.parametrize(("answer", "read"), [("hi", "read 'hi'"), (None, "read ''")])
@pytest.mark.parametrize("submitted", [False, True])
async def test_a_serializer_reads_a_callbacks_answer_once(submitted, answer, read):
    async def workflow(ctx):
        if submitted:
            return await ctx.wait_for_callback(lambda *_: None, serializer=Blank())
        return await (await ctx.create_callback(serializer=Blank())).result()

    assert (await value_of(workflow, outside=answering(answer)))[0] == read


async def test_the_decorators_serializer_is_the_default_for_stored_results_only():
    @durable_execution(serializer=Shouting())
    async def handler(event, ctx):
        return [
            event,
            await ctx.step(lambda *_: "step"),
            await ctx.step(lambda *_: "own", serializer=Blank()),
            await ctx.run_in_child_context(lambda *_: "child"),
            await ctx.wait_for_condition(lambda *_: "check"),
            await ctx.invoke("echo", "invoke"),
            await ctx.wait_for_callback(lambda *_: None),
        ]

    execution = await LocalRunner(handler, functions={"echo": lambda event, context: event}).start("input")
    await answering("answer")(execution)

    assert execution.result == ["input", "STEP", "read ''", "CHILD", "CHECK", "invoke", "answer"]


class Unreadable(Shouting):
    def deserialize(self, text):
        raise ValueError("write-only")


@each_kind
@pytest.mark.parametrize(
    ("value", "options", "hint"),
    [
        ({"lock": threading.Lock()}, {}, "lock"),
        ("1", {"result_type": int}, "int"),
        ({"placed": "soon"}, {"result_type": Order}, "Order"),
        ("hi", {"serializer": Unreadable()}, "write-only"),
        (7, {"serializer": Shouting()}, "Shouting.serialize"),
    ],
)
async def test_a_value_that_cannot_be_stored_fails_its_operation_once(operation, value, options, hint):
    calls = []
    if operation in (async_step, blocking_step):
        options = {**options, "retry": Retry()}

    error, execution = await error_of(
        lambda ctx: operation(ctx, lambda: calls.append(1) or value, **options), SerializationError
    )

    assert "'subject'" in str(error) and hint in str(error)
    assert (calls, execution.operation("subject").status) == ([1], "FAILED")


AT_THE_LIMIT = ["x" * (PAYLOAD_LIMIT - 2), "é" * (PAYLOAD_LIMIT // 2 - 1), "😀" * (PAYLOAD_LIMIT // 4 - 1) + "xx"]
each_width = pytest.mark.parametrize("text", AT_THE_LIMIT, ids=["1 byte", "2 bytes", "4 bytes"])


@each_width
@each_kind
async def test_a_result_at_the_size_limit_is_stored(operation, text):
    value, execution = await value_of(lambda ctx: operation(ctx, lambda: text))

    assert value == text
    assert len(execution.operation("subject").payload.encode()) == PAYLOAD_LIMIT


@each_width
@pytest.mark.parametrize("operation", [async_step, condition])
async def test_one_byte_over_the_limit_fails_once_and_names_the_remedy(operation, text):
    options = {"retry": Retry()} if operation is async_step else {}

    error, execution = await error_of(lambda ctx: operation(ctx, lambda: text + "x", **options), SerializationError)

    assert all(part in str(error) for part in ("'subject'", "262,145 bytes", "S3"))
    assert execution.operation("subject").attempts == 1


@each_kind
@pytest.mark.parametrize("contexts", [0, 3])
async def test_a_custom_error_keeps_its_class_message_and_fields(operation, contexts):
    def decline():
        raise Declined("51", amount=Decimal("9.90")) from ConnectionError("gateway")

    error, _ = await error_of(lambda ctx: nested(ctx, contexts, lambda inner: operation(inner, decline)), Declined)

    assert (str(error), error.code, error.amount) == ("declined with 51", "51", Decimal("9.90"))
    assert repr(error.__cause__) == "ConnectionError('gateway')"
    assert "in decline" in "".join(error.__notes__)


@each_kind
@pytest.mark.parametrize(
    "original",
    [KeyError("sku"), FileNotFoundError(2, "No such file", "a.txt"), UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad")],
    ids=lambda error: type(error).__name__,
)
async def test_builtin_errors_come_back_as_they_were(operation, original):
    error, _ = await error_of(lambda ctx: operation(ctx, raising(original)), type(original))

    assert (str(error), error.args) == (str(original), original.args)


async def test_a_task_groups_errors_can_be_caught_outside_its_context():
    async def body(child, token):
        async with asyncio.TaskGroup() as group:
            group.create_task(async_step(child, raising(Declined("51"))))

    async def workflow(ctx):
        try:
            await ctx.run_in_child_context(body)
        except* Declined as group:
            codes = [error.code for error in group.exceptions]
        return codes

    assert (await value_of(workflow))[0] == ["51"]


@each_kind
@pytest.mark.parametrize("message", ["é" * 1_000_000, "lone \ud800"], ids=["huge", "surrogate"])
async def test_any_message_can_be_recorded(operation, message, caplog):
    error, _ = await error_of(lambda ctx: operation(ctx, raising(ValueError(message))), ValueError)

    assert str(error)[:5] == message[:5]
    assert "\ud800" not in caplog.text  # no UTF-8 stream could take it


async def test_an_error_class_defined_in_the_handler_is_caught_on_both_runs():
    async def workflow(ctx):
        class Local(Exception):
            pass

        try:
            await async_step(ctx, raising(Local()))
        except Local:
            return "caught"

    assert (await value_of(workflow))[0] == "caught"


@each_kind
async def test_a_stray_cancelled_error_is_a_step_error(operation):
    error, _ = await error_of(lambda ctx: operation(ctx, raising(asyncio.CancelledError())), StepError)

    assert error.error_type == "CancelledError"


async def test_a_result_that_new_code_cannot_read_is_an_error_and_is_not_computed_again():
    calls, declared = [], iter([str, int])

    async def workflow(ctx):
        await async_step(ctx, lambda: calls.append(1) or "text", result_type=next(declared))
        await ctx.wait(1)

    execution = await runner_of(workflow).run()

    assert (execution.error.type, calls) == ("SerializationError", [1])
    assert "'subject'" in execution.error.message
