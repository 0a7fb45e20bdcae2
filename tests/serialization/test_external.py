import json
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pydantic
import pytest

from durable_execution.errors import SerializationError, StepError
from durable_execution.serialization import UNDECLARED, external_codec
from tests.serialization.samples import Batch, Box, Color, Item, Line, Order, Point, Status


class Opaque:
    pass


@pytest.mark.parametrize(
    "value",
    [
        {"é": [1, 1.5, None, True]},
        [datetime(2025, 1, 2, tzinfo=UTC), timedelta(days=1, seconds=5), Decimal("1.10"), UUID(int=1), b"text"],
        {1: "a", date.min: "b", Status.FAILED: "c", UUID(int=1): "d", False: "e"},
        (Color.GREEN, Point(1, 2), {1}),
        Box(Line("a", Decimal(1))),
        [Order(id=1, meta={"on": date.min})],
        {"$t": "set", "v": []},
    ],
)
def test_an_undeclared_value_is_written_as_pydantic_would(value):
    assert external_codec(UNDECLARED, None).encode(value) == pydantic.TypeAdapter(Any).dump_json(value).decode()


def test_a_model_is_written_and_read_by_alias():
    class User(pydantic.BaseModel):
        user_id: int = pydantic.Field(alias="userId")

    for declared in (User, UNDECLARED):
        assert external_codec(declared, None).encode(User(userId=1)) == '{"userId":1}'
    assert external_codec(User, None).decode('{"userId": "1"}') == User(userId=1)


@pytest.mark.parametrize("declared", [UNDECLARED, Batch, Batch[int]])
def test_exceptions_are_written_as_type_and_message(declared):
    batch = Batch((Item(0, Status.SUCCEEDED, 7), Item(1, Status.FAILED, error=ValueError("no"))))

    assert json.loads(external_codec(declared, None).encode(batch))["items"] == [
        {"index": 0, "status": "SUCCEEDED", "result": 7, "error": None},
        {"index": 1, "status": "FAILED", "result": None, "error": {"type": "ValueError", "message": "no"}},
    ]


def test_an_exception_in_a_model_is_written_too():
    text = external_codec(Order, None).encode(Order(id=1, meta={"e": ValueError("no")}))

    assert json.loads(text)["meta"] == {"e": {"type": "ValueError", "message": "no"}}


def test_a_declared_exception_is_read_as_a_step_error():
    codec = external_codec(Batch[int], None)
    text = '{"items":[{"index":0,"status":"FAILED","result":null,"error":{"type":"SystemExit","message":"no"}}]}'

    error = codec.decode(text).items[0].error

    assert (type(error), error.error_type, str(error)) == (StepError, "SystemExit", "no")
    assert codec.encode(codec.decode(text)) == text


@pytest.mark.parametrize("declared", [UNDECLARED, Any, dict, dict[str, Any]])
def test_data_never_names_a_class(declared):
    tree = {"$t": "dataclass", "c": "tests.serialization.samples:Box", "v": {"content": 1}}

    assert external_codec(declared, None).decode(json.dumps(tree)) == tree


@pytest.mark.parametrize("declared", [UNDECLARED, None, int | None, Order | None])
def test_empty_text_is_null(declared):
    assert external_codec(declared, None).decode("") is None


@pytest.mark.parametrize(
    ("declared", "text", "message"),
    [
        (Order, '{"placed":[]}', "as Order: id: Field required; placed: Input should be a valid datetime. Send JSON"),
        (list[Order], json.dumps([{}] * 50), "9.id: Field required; and 40 more"),
        (Order, "", "Input should be an object"),
        (Order, "{", "Invalid JSON"),
        (dict[str, int], '{"n":"1"}', "at value['n'], expected int, got str"),
        (UNDECLARED, "approved", "not valid JSON"),
        (UNDECLARED, "NaN", "NaN is not a JSON value"),
        (Opaque, "{}", "Declare a type that pydantic can read"),
    ],
    ids=range(8),
)
def test_invalid_input_names_what_is_wrong(declared, text, message):
    with pytest.raises(SerializationError, match=re.escape(message)):
        external_codec(declared, None).decode(text)


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        (UNDECLARED, {"a": [Opaque()]}, "at value['a'][0], Opaque has no JSON form"),
        (UNDECLARED, Box(float("nan")), "at value['content'], JSON has no nan"),
        (UNDECLARED, b"\xff", "bytes has no JSON form"),
        (UNDECLARED, {1: 0, "1": 0}, "two keys are both written as '1'"),
        (UNDECLARED, [10**5000], "Exceeds the limit"),
        (Order, {"id": 1}, "expected Order, got dict"),
        (list[Order], [None], "0: Input should be"),
        (str, 1, "expected str, got int"),
    ],
    ids=range(8),
)
def test_a_value_with_no_json_form_is_refused(declared, value, message):
    with pytest.raises(SerializationError, match=re.escape(message)):
        external_codec(declared, None).encode(value)


def test_a_cycle_is_refused():
    cycle = {}
    cycle["self"] = cycle

    with pytest.raises(SerializationError, match="contains itself"):
        external_codec(UNDECLARED, None).encode(cycle)


def test_sets_are_sorted_and_surrogates_escaped():
    assert external_codec(UNDECLARED, None).encode({"c", "a", "b", "\ud800"}) == '["\\ud800","a","b","c"]'
