"""Types that the tests store. Golden encodings name them, so they cannot move."""

import dataclasses
import enum
import threading
from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, NamedTuple, TypeVar

import pydantic

from durable_execution.serialization import UNDECLARED, decode_error, encode_error, stored_codec

T = TypeVar("T")
LIMIT = 32 * 1024


class Color(enum.Enum):
    RED = 1
    GREEN = (0, 255, 0)


class Status(enum.StrEnum):
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: Any = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Box:
    content: Any


@dataclasses.dataclass
class Line:
    sku: str
    price: Decimal


class Order(pydantic.BaseModel):
    id: int
    placed: datetime | None = None
    meta: dict[str, Any] = {}


class RushOrder(Order):
    hours: int = 1


class Link(pydantic.BaseModel):
    url: pydantic.HttpUrl


class Fee(pydantic.BaseModel):
    cents: int

    @pydantic.model_validator(mode="after")
    def add_fee(self):
        self.cents += 50
        return self


class Invoice(pydantic.BaseModel):
    cents: int
    _revision: int = 0

    def model_post_init(self, context):
        self.cents += 50


class PaidLink(Link, Fee):
    pass


@dataclasses.dataclass
class Locked:
    uses: int

    def __post_init__(self):
        self.uses += 1
        self.event = threading.Event()


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


@dataclasses.dataclass(frozen=True)
class Item(Generic[T]):
    index: int
    status: Status
    result: T | None = None
    error: Exception | None = None


@dataclasses.dataclass(frozen=True)
class Batch(Generic[T]):
    items: tuple[Item[T], ...]


class PaymentError(Exception):
    pass


class Declined(PaymentError):
    def __init__(self, code, *, amount):
        super().__init__(f"declined with {code}")
        self.code = code
        self.amount = amount


def stored(value, declared=UNDECLARED):
    codec = stored_codec(declared, None)
    return codec.decode(codec.encode(value).encode().decode())


def recorded(error, limit=LIMIT):
    return decode_error(encode_error(error, limit=limit))


def raised(error, cause=None):
    try:
        raise error from cause
    except BaseException as caught:
        return caught


def described(value):
    """Equal for two values only if they are the same, types included. Unlike ==, it also works for NaN."""
    if isinstance(value, dict):
        content = [(described(key), described(item)) for key, item in value.items()]
    elif isinstance(value, (set, frozenset)):
        content = sorted(map(described, value), key=repr)
    elif isinstance(value, (list, tuple)):
        content = [described(item) for item in value]
    elif isinstance(value, BaseException):
        content = [str(value), described(value.args), described(vars(value))]
    elif isinstance(value, pydantic.BaseModel):
        content = described(dict(value))
    elif dataclasses.is_dataclass(value):
        content = [described(getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, datetime):
        content = [value.isoformat(), value.fold, getattr(value.tzinfo, "key", None)]
    else:
        content = hex(value) if type(value) is int else repr(value)
    return type(value), content
