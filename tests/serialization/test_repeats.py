"""Values that are small in memory, but would be vast as text."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel, TypeAdapter, ValidationError

from durable_execution import Retry, SerializationError, durable_execution
from durable_execution.serialization import UNDECLARED, external_codec, stored_codec
from durable_execution.testing import LocalRunner
from tests.client.stubs import Service

CAUSE = "the same objects so many times"


@dataclass
class Pair:
    left: Any
    right: Any


@dataclass(slots=True)
class SlottedPair:
    left: Any
    right: Any


class NamedPair(NamedTuple):
    left: Any
    right: Any


class Node(BaseModel):
    left: "Node | None"
    right: "Node | None"


class ApiError(Exception):
    pass


def doubled(join=lambda part: [part, part], times=30):
    value = None
    for _ in range(times):
        value = join(value)
    return value


# Functions, so that pytest never tries to print a value.
VAST = {
    "list": (doubled, list[Any]),
    "tuple": (lambda: doubled(lambda part: (part, part)), tuple[Any, Any]),
    "dict": (lambda: doubled(lambda part: {"a": part, "b": part}), dict[str, Any]),
    "deque": (lambda: doubled(lambda part: deque([part, part])), deque[Any]),
    "set": (lambda: doubled(lambda part: frozenset([(1, part), (2, part)])), frozenset[Any]),
    "dataclass": (lambda: doubled(lambda part: Pair(part, part)), Pair),
    "slots": (lambda: doubled(lambda part: SlottedPair(part, part)), SlottedPair),
    "namedtuple": (lambda: doubled(lambda part: NamedPair(part, part)), NamedPair),
    "model": (lambda: doubled(lambda part: Node(left=part, right=part)), Node),
    "wide": (lambda: [[[0] * 1000] * 1000] * 1000, list[list[list[int]]]),
    "text": (lambda: ["x" * 1_000_000] * 10_000, list[str]),
    "bytes": (lambda: [b"x" * 1_000_000] * 10_000, list[bytes]),
    "number": (lambda: [1 << 4_000_000] * 10_000, list[int]),
    "key": (lambda: [{key: None} for key in ["x" * 1_000_000] * 10_000], list[dict[str, None]]),
    "error": (lambda: [ValueError("x" * 1_000_000)] * 10_000, list[ValueError]),
}


@pytest.mark.parametrize("codec", [stored_codec, external_codec])
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("kind", VAST)
def test_every_kind_of_sharing_is_refused(kind, declared, codec):
    make, annotation = VAST[kind]
    with pytest.raises(SerializationError, match=f"{CAUSE}.*over 100 MB.*keep each one once"):
        codec(annotation if declared else UNDECLARED, None).encode(make())


async def in_context(*_):
    return doubled()


async def in_map(ctx):
    (await ctx.map([1], in_context)).raise_for_errors()


async def echo(event, context):
    return event


PLACES = {
    "step": lambda ctx: ctx.step(lambda step, token: doubled()),
    "context": lambda ctx: ctx.run_in_child_context(in_context),
    "map": in_map,
    "handler": in_context,
    "invoke": lambda ctx: ctx.invoke("echo:live", doubled()),
    "condition": lambda ctx: ctx.wait_for_condition(lambda state, step, token: doubled()),
}


@pytest.mark.parametrize("place", PLACES)
async def test_it_is_refused_wherever_a_workflow_stores_it(place):
    @durable_execution
    async def handler(event, ctx):
        return await PLACES[place](ctx)

    execution = await LocalRunner(handler, {"echo": echo}).run()

    assert (execution.status, execution.error.type) == ("FAILED", "SerializationError")
    assert CAUSE in execution.error.message


async def test_it_is_refused_as_an_input_or_an_answer(monkeypatch):
    with pytest.raises(SerializationError, match=CAUSE):
        await LocalRunner(durable_execution(echo)).run(doubled())
    client = Service(monkeypatch).client
    with pytest.raises(SerializationError, match=CAUSE):
        client.start("orders:live", doubled())
    with pytest.raises(SerializationError, match=CAUSE):
        client.succeed_callback("AAAA", doubled())


@pytest.mark.parametrize("place", ["step", "handler"])
async def test_an_exception_is_stored_without_it(place):
    def fail(*_):
        error = ApiError("refused", doubled())
        error.status, error.body = 409, doubled()
        raise error

    @durable_execution
    async def handler(event, ctx):
        return await ctx.step(fail, retry=Retry(attempts=2)) if place == "step" else fail()

    execution = await LocalRunner(handler).run()

    error = execution.error.exception
    assert (isinstance(error, ApiError), error.args) == (True, ("refused", "<list too large to show>"))
    assert (error.status, repr(vars(error)["body"])) == (409, "<attribute body was not stored>")
    assert execution.error.message == "('refused', '<list too large to show>')"


def test_an_exception_within_a_result_is_stored_without_it():
    codec = stored_codec(UNDECLARED, None)
    [group] = codec.decode(codec.encode([ExceptionGroup("several", [ValueError(doubled())])]))

    assert (group.message, group.exceptions[0].args) == ("several", ("<list too large to show>",))
    assert "too large to show" in external_codec(UNDECLARED, None).encode([ValueError(KeyError(doubled()))])


def test_a_validation_error_is_stored_without_its_input():
    codec = stored_codec(UNDECLARED, None)
    try:
        TypeAdapter(int).validate_python(doubled())
    except ValidationError as error:
        text = codec.encode(error)

    assert codec.decode(text).errors()[0]["input"] == "<list too large to show>"


def test_the_limit_is_on_the_copies_alone():
    codec, text = stored_codec(UNDECLARED, None), "x" * (51 * 1024 * 1024)

    assert len(codec.encode([text, text])) == 2 * len(text) + 7
    with pytest.raises(SerializationError, match=CAUSE):
        codec.encode([text, text, text])
    assert codec.decode(codec.encode(doubled(times=10))) == doubled(times=10)


def test_a_cycle_or_too_much_depth_is_still_named():
    cycle = []
    cycle += [cycle, cycle]
    for make in (lambda: cycle, lambda: doubled(times=150), lambda: doubled(times=5000), lambda: [cycle, doubled()]):
        with pytest.raises(SerializationError, match="contains itself or is nested more than 100 deep"):
            stored_codec(UNDECLARED, None).encode(make())
