import dataclasses
import enum
import functools
import json
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, Protocol, TypedDict
from zoneinfo import ZoneInfo

import pydantic
import pytest

from durable_execution.errors import SerializationError
from durable_execution.serialization import UNDECLARED, stored_codec
from tests.serialization.samples import (
    Batch,
    Box,
    Color,
    Declined,
    Item,
    Line,
    Link,
    Order,
    Page,
    Point,
    RushOrder,
    Status,
    T,
    described,
    stored,
)

NOON = datetime(2025, 1, 2, 12, tzinfo=UTC)
RICH = {"at": NOON, "pair": (1, b"\xff"), "line": Line("a", Decimal("1.0")), "color": Color.RED}
FAILED_BATCH = Batch((Item(0, Status.SUCCEEDED, 1), Item(1, Status.FAILED, error=Declined("51", amount=2))))


class Opaque:
    pass


class Sized(Protocol):
    def __len__(self): ...


class Row(TypedDict):
    at: datetime


def cases(*pairs):
    return pytest.mark.parametrize(("declared", "value"), pairs, ids=range(len(pairs)))


@cases(
    *((vague, RICH) for vague in (UNDECLARED, Any, object, T, dict, dict[str, Any], Mapping[str, object], Sized)),
    (list, [RICH]),
    (list[Any] | None, [RICH]),
    (tuple[Any, ...], (RICH,)),
    (Box, Box(RICH)),
    (Order, Order(id=1, meta=RICH)),
    (Order, Order(id=1, placed=NOON, meta={"$t": "set", "v": []})),
    (Order, RushOrder(id=1, hours=3)),
    (list[Order], [Order(id=1), RushOrder(id=2)]),
    (Order | None, None),
    (Page[int], Page[int](items=[1])),
    (UNDECLARED, Page[date](items=[date.min])),
    (UNDECLARED, pydantic.RootModel[list[date]]([date.min])),
    (Link, Link(url="https://example.com/")),
    (Point, Point(NOON)),
    (Row, {"at": NOON}),
    (Path, Path("/a")),
    (bytes, b"\xff"),
    (float, float("inf")),
    (tuple[float, int], (float("nan"), 10**5000)),
    (datetime, NOON.astimezone(ZoneInfo("Asia/Tokyo"))),
    (str | date, date.min),
    (date | str, "2025-01-02"),
    (str, Status.FAILED),
    (dict[int, str], {1: "a"}),
    (Sequence[int], (1, 2)),
    (Sequence[Order], (Order(id=1),)),
    (Iterable[Order], [Order(id=1)]),
    (Literal["a", 1], 1),
    (NewType("Id", int), 1),
    (Annotated[int, {"unhashable": []}], 1),
    (Exception, KeyError("k")),
    (list[Exception | date], [date.min, KeyError("k")]),
    (Batch[int], Batch((Item(0, Status.SUCCEEDED, 1),))),
    (Batch[Any], Batch((Item(0, Status.SUCCEEDED, RICH),))),
    *((declared, FAILED_BATCH) for declared in (UNDECLARED, Batch, Batch[int])),
)
def test_a_value_comes_back_with_its_types(declared, value):
    assert described(stored(value, declared)) == described(value)


@cases(
    (int, "1"),
    (int, True),
    (int, 1.0),
    (str, None),
    (None, 0),
    (dict, []),
    (list[int], (1,)),
    (dict[str, int], {1: 1}),
    (int | None, "a"),
    (Literal[1], True),
    (datetime, "2025-01-02T00:00:00"),
    (Color, 1),
    (Order, None),
    (Order, {"id": 1}),
    (list[Order], [Line("a", Decimal(1))]),
    (Line, Line("a", 1.5)),
    (Annotated[int, pydantic.Field(gt=0)], 0),
    (Opaque, 1),
    (Callable[[], int], 1),
    (Batch[str], FAILED_BATCH),
)
def test_a_value_that_contradicts_its_declared_type_is_refused(declared, value):
    with pytest.raises(SerializationError, match=r"Cannot serialize .* as .*Correct the value or its declared type"):
        stored_codec(declared, None).encode(value)


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        (UNDECLARED, {"a": [0, Box(Opaque())]}, "at value['a'][1].content, Opaque has no stored form. Use JSON"),
        (Order, Order(id=1, meta={"a": Opaque()}), "at value.meta['a'], Opaque has no stored form"),
        (dict[str, list[int]] | None, {"a": [0, "1"]}, "at value['a'][1], expected int, got str"),
        (UNDECLARED, iter([]), "Collect it into a list"),
        (UNDECLARED, type("Text", (str,), {})("a"), "Convert it to a plain str"),
        (Opaque, Opaque(), "pass serializer="),
        (pydantic.SecretStr, pydantic.SecretStr("key"), "SecretStr has no stored form"),
    ],
)
def test_the_error_names_the_part_at_fault_and_the_fix(declared, value, message):
    with pytest.raises(SerializationError, match=re.escape(message)):
        stored_codec(declared, None).encode(value)


@pytest.mark.parametrize("declared", [UNDECLARED, list[Any], tuple[Any, ...] | list[Any]])
def test_a_cycle_is_refused(declared):
    cycle = []
    cycle += [cycle, cycle]

    with pytest.raises(SerializationError, match="contains itself"):
        stored_codec(declared, None).encode(cycle)


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: (v,), lambda v: {1: v}, lambda v: {"a": v}, Box])
def test_nesting_stops_at_100_levels(wrap):
    value = functools.reduce(lambda inner, _: wrap(inner), range(100), NOON)

    assert stored(value) == value
    with pytest.raises(SerializationError, match="more than 100 deep"):
        stored(wrap(value))


def test_classes_defined_in_a_function_come_back():
    class Size(enum.Enum):
        BIG = 1

    class Pair(NamedTuple):
        size: Size

    @dataclasses.dataclass(slots=True)
    class Crate:
        pair: Pair

    class Truck(pydantic.BaseModel):
        crate: Any

    truck = Truck(crate=Crate(Pair(Size.BIG)))

    assert described(stored(truck)) == described(truck)


def test_a_class_that_is_defined_again_is_read_as_the_new_one_until_the_old_is_written():
    def define():
        @dataclasses.dataclass
        class Quote:
            price: int

        return Quote

    codec, old = stored_codec(UNDECLARED, None), define()
    text = codec.encode(old(1))
    new = define()

    assert codec.decode(text) == new(1)
    assert stored(old(2)) == old(2)


@pytest.mark.parametrize("declare", [False, True])
def test_initialisers_and_validators_do_not_change_a_value_twice(declare):
    @dataclasses.dataclass
    class Cents:
        amount: int

        def __post_init__(self):
            self.amount *= 100
            self.label = f"{self.amount}c"

        @functools.cached_property
        def lock(self):
            return threading.Lock()

    class Price(pydantic.BaseModel):
        amount: Annotated[int, pydantic.AfterValidator(lambda amount: amount * 100)]
        _calls: list = pydantic.PrivateAttr(default_factory=list)

    cents = Cents(2)
    with cents.lock:
        assert vars(stored(cents, Cents if declare else UNDECLARED)) == {"amount": 200, "label": "200c"}
    assert stored(Price(amount=2), Price if declare else UNDECLARED) == Price(amount=2)


@pytest.mark.parametrize("declare", [False, True])
def test_a_model_keeps_its_aliases_and_extras(declare):
    class User(pydantic.BaseModel, extra="allow"):
        user_id: int = pydantic.Field(alias="userId")

    user = User(userId=1, seen=NOON)

    assert stored(user, User if declare else UNDECLARED) == user


@pytest.mark.parametrize("declared", [UNDECLARED, Order])
def test_a_model_equals_its_copy(declared):
    assert stored(Order(id=1), declared) == Order(id=1)


def test_an_undeclared_model_remembers_which_fields_were_set():
    assert stored(Order(id=1)).model_dump(exclude_unset=True) == {"id": 1}


def test_a_generic_model_that_was_never_specialised_here_is_read_as_its_origin():
    text = '{"$t":"model","c":"tests.serialization.samples:Page[Elsewhere]","v":{"items":[1]}}'

    assert stored_codec(UNDECLARED, None).decode(text) == Page(items=[1])


@pytest.mark.parametrize(("value", "added", "required"), [(Point(1), "y", "x"), (Order(id=1), "meta", "id")])
def test_a_field_added_since_needs_a_default(value, added, required):
    codec = stored_codec(UNDECLARED, None)
    tree = json.loads(codec.encode(value))

    del tree["v"][added]
    assert codec.decode(json.dumps(tree)) == value
    del tree["v"][required]
    with pytest.raises(SerializationError, match=f"no field '{required}'. Give a field that is added later a default"):
        codec.decode(json.dumps(tree))


def test_a_type_may_be_declared_after_the_value_was_stored():
    text = stored_codec(UNDECLARED, None).encode([Order(id=1, placed=NOON)])

    assert stored_codec(list[Order], None).decode(text) == [Order(id=1, placed=NOON)]


@pytest.mark.parametrize(("declared", "text"), [(int, '"a"'), (Order, "{}"), (Order, '{"$t":"tuple","v":[]}')])
def test_stored_text_that_no_longer_matches_is_refused(declared, text):
    with pytest.raises(SerializationError, match="compatible with what running executions have stored"):
        stored_codec(declared, None).decode(text)


def test_codecs_are_built_once():
    assert stored_codec(list[Order], None) is stored_codec(list[Order], None)
