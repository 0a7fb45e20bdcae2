import asyncio
import functools
import gc
import sys
import weakref
from collections.abc import Awaitable, Coroutine
from typing import Annotated, Any

import pytest

from durable_execution.serialization import UNDECLARED, declared_type
from tests.serialization.samples import Order


async def body(step, order: Order, *rest: "float", flag: bool = False) -> "list[Order]": ...


class Service:
    def method(self, first: int, second: str) -> bytes: ...

    @classmethod
    def create(cls, first: int) -> bytes: ...

    async def __call__(self, first: int) -> bytes: ...


def test_parameters_are_found_by_position():
    assert [declared_type(body, index) for index in range(4)] == [UNDECLARED, Order, float, float]
    assert declared_type(Service.method, 3) is UNDECLARED
    assert declared_type(body, "return") == list[Order]


@pytest.mark.parametrize(
    "function",
    [
        Service().method,
        Service.create,
        Service(),
        functools.partial(Service.method, Service()),
        functools.partial(Service().method, second="a"),
        functools.wraps(Service().method)(lambda *args: None),
        functools.cache(Service().method),
    ],
)
def test_wrappers_are_looked_through(function):
    assert (declared_type(function, 0), declared_type(function, "return")) == (int, bytes)


@pytest.mark.parametrize("function", [lambda a: a, print, Service, "a".join, None])
def test_a_callable_without_annotations_declares_nothing(function):
    assert declared_type(function, 0) is declared_type(function, "return") is UNDECLARED


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (None, type(None)),
        ("None", type(None)),
        ("'Order'", Order),
        (list["Order"], list[Order]),
        (Annotated[int, "unit"], Annotated[int, "unit"]),
        (Awaitable[Order], Order),
        ("Coroutine[Any, Any, None]", type(None)),
        (Coroutine[Any, Any, "Order"], Order),
        (asyncio.Task[int], int),
        (Awaitable[int] | str, int | str),
        (Awaitable, UNDECLARED),
        ("Missing", UNDECLARED),
        ("list[Missing]", UNDECLARED),
        ("not python!", UNDECLARED),
    ],
)
def test_the_return_annotation_is_resolved_alone(annotation, expected):
    def function(step): ...

    function.__annotations__ = {"step": "OnlyWhenTypeChecking", "return": annotation}

    assert declared_type(function, "return") == expected


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_a_lazy_annotation_is_resolved_alone():
    def function(step: Missing, items: list[Missing], other: sys.missing) -> list[Order]: ...  # noqa: F821

    assert declared_type(function, "return") == list[Order]
    assert [declared_type(function, index) for index in range(3)] == [UNDECLARED] * 3


def test_each_closure_has_its_own_type_and_is_not_kept_alive():
    def define():
        class Local:
            pass

        def function() -> "Local":
            return Local()

        Local.function = function
        return function, Local

    pairs = [define(), define()]
    assert [declared_type(function, "return") for function, _ in pairs] == [cls for _, cls in pairs]

    alive = weakref.ref(pairs[0][0])
    pairs.clear()
    gc.collect()
    assert alive() is None


def test_an_annotation_is_evaluated_once():
    def function() -> "Annotated[int, object()]": ...

    assert declared_type(function, "return") is declared_type(function, "return")
