"""A stored value is a fact: every invocation gets what the body returned."""

import dataclasses
import functools
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Generic

import httpx
import numpy
import openai
import pydantic
import pytest
from openai.types.chat import ParsedChatCompletion
from pydantic import AfterValidator, BaseModel, Field, FilePath, PrivateAttr, SecretStr
from typing_extensions import TypedDict

from durable_execution import Retry, SerializationError, durable_execution
from durable_execution.serialization import UNDECLARED, stored_codec
from durable_execution.testing import LocalRunner
from tests.serialization.samples import Fee, Invoice, Line, Link, Order, Page, T, described, stored

either_way = pytest.mark.parametrize("declare", [False, True])


def copy_of(value, declare):
    return stored(value, type(value) if declare else UNDECLARED)


async def across_a_replay(operation):
    """The execution, and what `operation(ctx)` gave in each invocation."""
    seen = []

    @durable_execution
    async def handler(event, ctx):
        seen.append(await operation(ctx))
        await ctx.wait(60)

    return await LocalRunner(handler).run(), seen


async def test_a_fee_is_added_once_in_every_kind_of_result():
    async def price(ctx, token, *_) -> list[Fee]:
        return [Fee(cents=1000)]

    def poll(state, step, token) -> list[Fee]:
        return [*state, Fee(cents=1000)]

    async def each_kind(ctx):
        return [
            await ctx.step(price),
            await ctx.run_in_child_context(price),
            *(await ctx.map([1], price)).results,
            *(await ctx.parallel([price], flat=True)).results,
            await ctx.wait_for_condition(poll, initial_state=[], until=lambda fees: len(fees) == 2),
        ]

    _, seen = await across_a_replay(each_kind)

    assert [[fees[0].cents for fees in results] for results in seen] == [[1050] * 5] * 2


@either_way
def test_a_file_need_not_outlive_the_step(declare, tmp_path):
    class Export(BaseModel):
        path: FilePath
        fee: Fee

    (file := tmp_path / "a.csv").touch()
    export, codec = Export(path=file, fee=Fee(cents=0)), stored_codec(Export if declare else UNDECLARED, None)
    text = codec.encode(export)
    file.unlink()

    assert codec.decode(text) == export


def test_a_constraint_is_judged_when_the_value_is_stored_and_only_then(tmp_path):
    (file := tmp_path / "a.csv").touch()
    codec = stored_codec(list[FilePath], None)
    text = codec.encode([file])
    file.unlink()

    assert codec.decode(text) == [file]
    with pytest.raises(SerializationError, match="does not point to a file"):
        codec.encode([file])


def test_a_future_time_may_pass():
    class Hold(BaseModel):
        until: pydantic.FutureDatetime

    hold = Hold.model_construct(until=datetime(2020, 1, 1, tzinfo=UTC))

    assert stored([hold], list[Hold]) == [hold]


@either_way
def test_no_hook_or_factory_runs_again(declare):
    calls = []

    def noted(value=None):
        calls.append(value)
        return len(calls)

    @pydantic.dataclasses.dataclass
    class Seat:
        row: Annotated[int, AfterValidator(noted)]

        def __post_init__(self):
            self.code = noted()

    class Ticket(BaseModel):
        seats: dict[str, Seat]
        number: int = Field(default_factory=noted)
        hidden: int = Field(default_factory=noted, exclude=True)
        _serial: int = PrivateAttr(default_factory=noted)

        def model_post_init(self, context):
            self.number += noted()

    ticket = Ticket(seats={"a": Seat(0)})
    before = len(calls)
    copy = copy_of(ticket, declare)

    assert (copy, vars(copy.seats["a"]), len(calls)) == (ticket, vars(ticket.seats["a"]), before)


@either_way
def test_a_lock_is_set_up_again_and_nothing_else_is(declare):
    class Cart(BaseModel):
        items: list[int]
        _lock: Any = PrivateAttr(default_factory=threading.Lock)
        _client: Any = None
        _guard: Any = None
        _revision: int = 0

        def model_post_init(self, context):
            self.items.append(1)
            self._client = threading.Event()
            self._revision += 1

        @pydantic.model_validator(mode="after")
        def guard(self):
            self._guard = threading.Lock()
            return self

    @dataclasses.dataclass
    class Till:
        cart: Cart
        event: threading.Event = dataclasses.field(init=False)

        def __post_init__(self):
            self.cart.items.append(2)
            self.lock, self.event = threading.Lock(), threading.Event()

    till = copy_of(Till(Cart(items=[])), declare)

    assert (till.cart.items, till.cart._revision) == ([1, 2], 1)
    assert not any(lock.locked() for lock in (till.lock, till.cart._lock, till.cart._guard))
    assert not any(event.is_set() for event in (till.event, till.cart._client))


@either_way
def test_a_part_keeps_the_reference_to_its_whole(declare):
    class Leaf(BaseModel):
        _tree: Any = None

    class Tree(BaseModel):
        leaves: list[Leaf]

        def model_post_init(self, context):
            for leaf in self.leaves:
                leaf._tree = self

    tree = copy_of(Tree(leaves=[Leaf(), Leaf()]), declare)

    assert [leaf._tree is tree for leaf in tree.leaves] == [True, True]


def test_parts_that_refer_to_each_other_are_linked_again():
    class Member(BaseModel):
        _others: Any = None

    class Team(BaseModel):
        members: list[Member]

        def model_post_init(self, context):
            for member in self.members:
                member._others = [other for other in self.members if other is not member]

    team = stored(Team(members=[Member() for _ in range(30)]), Team)

    assert team.members[0]._others[0] is team.members[1]


@pytest.mark.parametrize(
    ("declared", "given"),
    [
        (dict[Path, Invoice], {"/a": {"cents": 0}}),
        (defaultdict[str, list[Invoice]], {"a": [{"cents": 0}]}),
        (deque[Invoice], [{"cents": 0}]),
        (frozenset[Path], ["/a", "/b"]),
        (pydantic.RootModel[list[Invoice]], [{"cents": 0}]),
        (pydantic.ByteSize, "1KB"),
        (pydantic.Base64Str, "YQ=="),
        (pydantic.IPvAnyAddress, "127.0.0.1"),
    ],
    ids=range(8),
)
@either_way
def test_pydantics_own_conversions_still_apply(declared, given, declare):
    model = pydantic.create_model("Holder", part=(declared, ...), home=(Path, Path("/")))(part=given)

    assert copy_of(model, declare) == model


@either_way
def test_private_state_that_nothing_sets_up_again_is_named_in_the_log(declare, caplog):
    class Cart(BaseModel):
        _client: Any = None

    cart = Cart()
    cart._client = threading.Event()

    assert copy_of(cart, declare)._client is None
    assert "_client of a stored Cart cannot be stored" in caplog.text


@either_way
def test_unset_fields_stay_unset(declare):
    page = copy_of(Page[Order](items=[Order(id=1), Order(id=2, placed=None), Order(id=3)]), declare)

    assert page.model_dump(exclude_unset=True) == {"items": [{"id": 1}, {"id": 2, "placed": None}, {"id": 3}]}


def test_a_class_that_only_its_validator_can_make_is_still_made_by_it():
    class Sku:
        def __init__(self, text):
            self.text = getattr(text, "text", text)

        def __eq__(self, other):
            return self.text == other.text

    class Item(Fee):
        sku: Annotated[Any, AfterValidator(Sku), pydantic.PlainSerializer(lambda sku: sku.text)]

    assert stored(Item(cents=0, sku="a"), Item) == Item(cents=0, sku="a")


def test_a_declared_class_may_move_gain_defaults_and_get_stricter():
    class Moved(BaseModel):
        cents: Annotated[int, Field(gt=10**6)]
        notes: list[str] = Field(default_factory=lambda: ["new"])
        _seen: int = 3

    moved = stored_codec(list[Moved], None).decode(stored_codec(list[Fee], None).encode([Fee(cents=0)]))[0]

    assert (type(moved), moved.cents, moved.notes, moved._seen) == (Moved, 50, ["new"], 3)


def test_a_validator_may_still_migrate_a_shape_that_no_longer_fits():
    class Renamed(BaseModel):
        amount: int

        @pydantic.model_validator(mode="before")
        @classmethod
        def rename(cls, data):
            return {"amount": data["cents"]}

    assert stored_codec(Renamed, None).decode(stored_codec(Fee, None).encode(Fee(cents=0))).amount == 50


async def test_history_shows_a_declared_result_as_its_json():
    execution, _ = await across_a_replay(lambda ctx: ctx.step(lambda *_: Invoice(cents=0), result_type=Invoice))

    assert execution.operations[0].result == {"cents": 50}


@dataclasses.dataclass
class Crate(Generic[T]):
    page: Page[T]


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        (Page[int], Page(items=[1])),
        (list[Page[Fee]], [Page(items=[Fee(cents=0)])]),
        (Page[Path] | Line | None, Page(items=[Path("/a")])),
        (Crate[date], Crate(Page(items=[date.min]))),
        (Page[Order], Page(items=[Order(id=1, meta={"on": date.min})])),
    ],
    ids=range(5),
)
def test_a_generic_model_need_not_repeat_its_parameter(declared, value):
    assert stored(value, declared) == value


def test_a_generic_model_is_still_held_to_its_parameter():
    with pytest.raises(SerializationError, match="Expected `int`"):
        stored(Page(items=["a"]), Page[int])


class PutObjectOutputTypeDef(TypedDict):
    ETag: str
    Expiration: str
    Modified: datetime


PutObjectOutputTypeDef.__module__ = "mypy_boto3_s3.type_defs"


@pytest.mark.parametrize("extra", [{}, {"Expiration": "never", "New": b"\x00"}])
def test_a_reply_from_aws_may_stray_from_its_stub(extra):
    reply = {"ETag": "e1", "Modified": datetime(2025, 1, 2, tzinfo=UTC)} | extra

    assert stored([reply], list[PutObjectOutputTypeDef]) == [reply]


class Meters(float):
    pass


@pytest.mark.parametrize("number", [numpy.float64(1.5), Meters(1.5)])
def test_a_subclass_of_a_declared_builtin_comes_back_as_the_builtin(number):
    @dataclasses.dataclass
    class Trip:
        length: float

    assert described(stored(number, float)) == described(1.5)
    assert described(stored({"a": [number, None]}, dict[str, list[float | None]])) == described({"a": [1.5, None]})
    assert described(stored(Trip(number), Trip)) == described(Trip(1.5))
    assert described(stored((number, 1), tuple[float, int])) == described((1.5, 1))


def test_numpy_scalars_need_no_declaration():
    assert described(stored([numpy.float32(0.5), numpy.int64(2), numpy.bool_(True)])) == described([0.5, 2, True])


@pytest.mark.parametrize("declared", [UNDECLARED, ParsedChatCompletion, ParsedChatCompletion[Fee]])
def test_openais_parsed_reply_is_stored(declared):
    message = {"role": "assistant", "content": '{"cents": 1000}'}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "vendor": {"a": 1}}
    body["choices"] = [{"index": 0, "finish_reason": "stop", "message": message}]
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=body, headers={"x-request-id": "r1"}))
    with openai.OpenAI(
        api_key="none", base_url="http://127.0.0.1:9", http_client=httpx.Client(transport=transport)
    ) as client:
        reply = client.chat.completions.parse(model="m", messages=[], response_format=Fee)

    copy = stored(reply, declared)

    assert copy == reply
    assert (copy.choices[0].message.parsed.cents, copy._request_id, copy.vendor) == (1050, "r1", {"a": 1})


async def test_a_wrapper_may_return_another_type_or_the_same():
    def then(finish):
        def decorate(body):
            @functools.wraps(body)
            async def wrapper(*args):
                return finish(await body(*args))

            return wrapper

        return decorate

    async def link(step, token) -> list[pydantic.HttpUrl]:
        return [Link(url="https://example.com/").url]

    async def both(ctx):
        return [await ctx.step(then(finish)(link)) for finish in (len, list)]

    _, seen = await across_a_replay(both)

    assert seen == [[1, await link(None, None)]] * 2


class Connection:
    pass


class Login(BaseModel):
    password: SecretStr


HOPELESS = [
    (Connection, "Connection has no stored form"),
    (list[Connection] | None, "Connection has no stored form"),
    (Iterator[int], "Collect it into a list"),
    (Login, "at value.password, SecretStr has no stored form"),
]


@pytest.mark.parametrize(("declared", "message"), HOPELESS, ids=range(len(HOPELESS)))
async def test_a_type_that_cannot_work_is_refused_before_the_body_runs(declared, message):
    ran = []

    async def body(*_):
        ran.append(1)

    body.__annotations__ = {"return": declared}

    async def refusals(ctx):
        found = []
        for call in (
            lambda: ctx.step(body),
            lambda: ctx.run_in_child_context(body),
            lambda: ctx.map([1, 2], body, max_concurrency=1),
        ):
            with pytest.raises(SerializationError) as refusal:
                await call()
            found.append(message in str(refusal.value))
        return found

    execution, seen = await across_a_replay(refusals)

    assert (seen, ran) == ([[True] * 3] * 2, []), execution.error


async def test_a_plain_base_of_a_storable_class_is_not_refused():
    class Shape:
        pass

    @dataclasses.dataclass
    class Square(Shape):
        side: int

    _, seen = await across_a_replay(lambda ctx: ctx.step(lambda *_: Square(2), result_type=Shape, retry=Retry.NEVER))

    assert seen == [Square(2)] * 2


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="pydantic.v1 warns that it does not support Python 3.14")
@either_way
async def test_the_error_for_a_v1_model_names_v1(declare):
    from pydantic import v1

    class Old(v1.BaseModel):
        id: int

    declared = {"result_type": Old} if declare else {}
    execution, _ = await across_a_replay(lambda ctx: ctx.step(lambda *_: Old(id=1), **declared))

    assert "Old is a pydantic.v1 model" in execution.error.message
