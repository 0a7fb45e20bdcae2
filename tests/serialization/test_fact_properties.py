"""Random types with hooks: the value in every invocation equals the one that the body returned."""

import dataclasses
import itertools
import random
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import pydantic
import pytest

from durable_execution import durable_execution
from durable_execution.serialization import UNDECLARED
from durable_execution.testing import LocalRunner
from tests.serialization.samples import Page

ticks = itertools.count()
"""Each hook and factory draws from this, so one that ran again would show."""


def snapshot(value):
    """All that workflow code could see of it."""
    if isinstance(value, pydantic.BaseModel):
        name = type(value).__name__.partition("[")[0]
        return name, snapshot(vars(value)), sorted(value.model_fields_set), snapshot(value.__pydantic_private__ or {})
    if dataclasses.is_dataclass(value):
        return type(value), snapshot(vars(value))
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    return (type(value), [*map(snapshot, value)]) if isinstance(value, list | tuple) else repr(value)


def shape(rng, depth):
    """A type, and a function that makes a value of it."""
    if not depth:
        leaves = [(int, 7), (str, "2025-01-02"), (date, date.max), (Decimal, Decimal("1.10")), (Any, (1, date.min))]
        declared, value = rng.choice(leaves)
        return declared, lambda: value
    inner, make = shape(rng, depth - 1)
    match rng.randrange(8):
        case 0:
            return list[inner], lambda: [make() for _ in range(rng.randrange(3))]
        case 1:
            return dict[str, tuple[inner, int]], lambda: {"$t": (make(), 1)}
        case 2:
            other, make_other = shape(rng, depth - 1)
            return inner | other | None, lambda: rng.choice([make, make_other])()
        case 3:
            page = rng.choice([Page, Page[inner]])
            return Page[inner], lambda: page.model_construct(items=[make()])
        case 4 | 5:
            return a_dataclass(rng, inner, make)
    return a_model(rng, inner, make)


def a_dataclass(rng, inner, make):
    def __post_init__(self):
        self.number += next(ticks)
        self.stamp = next(ticks)

    fields = [("part", inner), ("number", int, dataclasses.field(default_factory=ticks.__next__))]
    hooks = rng.choice([{}, {"__post_init__": __post_init__}])
    cls = dataclasses.make_dataclass(f"Data{next(ticks)}", fields, namespace=hooks)
    return cls, lambda: cls(make())


def a_model(rng, inner, make):
    def change(self, context=None):
        self.number += next(ticks)
        self._stamp = next(ticks)
        return self

    number = rng.choice([int, Annotated[int, pydantic.AfterValidator(lambda number: number + next(ticks))]])
    namespace = {
        "__module__": __name__,
        "__annotations__": {"part": pydantic.SkipValidation[inner] if rng.random() < 0.1 else inner, "number": number},
        "number": pydantic.Field(default_factory=ticks.__next__),
        "_stamp": pydantic.PrivateAttr(default=0),
    }
    namespace |= rng.choice([{}, {"model_post_init": change}, {"v": pydantic.model_validator(mode="after")(change)}])
    cls = type(f"Model{next(ticks)}", (pydantic.BaseModel,), namespace)
    return cls, lambda: cls(part=make(), **rng.choice([{}, {"number": 1}]))


@pytest.mark.parametrize("seed", range(3))
async def test_every_invocation_sees_what_the_body_returned(seed):
    rng = random.Random(seed)
    shapes = [shape(rng, rng.randrange(1, 4)) for _ in range(25)]
    cases = [(declared, make()) for whole, make in shapes for declared in (whole, UNDECLARED)]
    returned, seen = [snapshot(value) for _, value in cases], []

    @durable_execution
    async def handler(event, ctx):
        steps = [ctx.step(lambda *_, v=value: v, result_type=declared) for declared, value in cases]
        seen.append([snapshot(await step) for step in steps])
        await ctx.wait(60)

    execution = await LocalRunner(handler).run()

    assert execution.status == "SUCCEEDED", execution.error.message
    assert seen == [returned, returned]
