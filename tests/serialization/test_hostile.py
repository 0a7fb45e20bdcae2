"""Whatever a payload, an error or a history holds, reading it gives a value or a short error, and runs nothing."""

import copy
import dataclasses
import enum
import json
import random
import re
import sys
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import pydantic
import pytest

from durable_execution.client.history import HistoryError, read_history
from durable_execution.client.state import operations_in, unanswered
from durable_execution.errors import SerializationError
from durable_execution.integrations.s3 import S3Offload
from durable_execution.serialization import UNDECLARED, decode_error, external_codec, scalars, stored_codec
from tests.runtime.support import echo, run
from tests.serialization.samples import Box, Order

SPRUNG = []


def trap(name):
    return lambda *args, **kwargs: SPRUNG.append(name)


class Plain:
    __new__ = __init__ = __setstate__ = __reduce__ = __class_getitem__ = trap("a plain class")


class Failure(Exception):
    __new__ = __init__ = __setstate__ = __setattr__ = trap("an exception")


@dataclasses.dataclass(init=False)
class Data:
    x: Any = None
    __new__ = __init__ = __post_init__ = __setattr__ = trap("a dataclass")


class Pair(NamedTuple("Pair", [("x", Any)])):
    __new__ = trap("a named tuple")


class Choice(enum.Enum):
    x = 1
    _missing_ = classmethod(trap("an enum"))


class Model(pydantic.BaseModel):
    x: Any = None
    __init__ = trap("a model")


class Proxy:
    __getattribute__ = __call__ = trap("a proxy")


class Watchful(type):
    def __getattr__(cls, name):
        if name.startswith(("_field", "__dataclass")):  # other tests' lookups pass by too
            SPRUNG.append("a metaclass")
        raise AttributeError(name)


class Watched(tuple, metaclass=Watchful):
    pass


NAMES = [
    *(f"hooked:{cls.__name__}" for cls in (Plain, Failure, Data, Pair, Choice, Model, Watched)),
    *("hooked:proxy", "hooked:proxy.x", "hooked:function", "hooked:absent"),
    *("hooked:Plain[int]", "hooked:Failure.__init__", "hooked.child:Thing", "unloaded:Thing", "", ":"),
    *("builtins:KeyError", "builtins:ExceptionGroup", "builtins:SystemExit", "builtins:type", "a" * 5000 + ":b"),
    "botocore.errorfactory:Absent",
    "pydantic_core._pydantic_core:ValidationError",
]
CLASS_TAGS = ["enum", "flag", "namedtuple", "dataclass", "model"]
TAGS = [*scalars.READERS, *CLASS_TAGS, "tuple", "set", "dict", "counter", "defaultdict", "value", "error", "s3", "new"]
ZONES = ["unloaded/Zone", "hooked/child/Zone", "Europe/Nowhere", "../up", "/root", "fold", "", "a/" * 900]
LEAVES = [None, True, 0, -1, 1.5, 10**400, 1e308, "", "x", "\ud800", "x" * 5000, [], {}]
KEYS = ["x", "v", "c", "$t", "args", "__class__", "__dict__", "__cause__", "Payload", "x" * 5000]


def junk(rng, depth=3):
    match rng.randrange(8) if depth else None:
        case 0:
            return [junk(rng, depth - 1) for _ in range(rng.randrange(3))]
        case 1:
            return fields(rng, depth)
        case 2:
            return {"$t": rng.choice(TAGS), "c": rng.choice(NAMES), "v": junk(rng, depth - 1)}
        case 3 | 4:
            return {"$t": rng.choice(CLASS_TAGS), "c": rng.choice(NAMES), "v": rng.choice([fields(rng, depth), "x", 9])}
        case 5:
            return {"$t": "error", "v": error_record(rng, depth - 1)}
        case 6:
            return {"$t": "datetime", "v": f"2025-01-02T00:00:00[{rng.choice(ZONES)}]"}
    return copy.copy(rng.choice(LEAVES))


def fields(rng, depth):
    return {key: junk(rng, depth - 1) for key in ("x", rng.choice(KEYS))}


def error_record(rng, depth):
    record = {"class": rng.choice(NAMES), "bases": rng.sample(NAMES, 2), "args": [junk(rng, depth)]}
    record["fields"] = fields(rng, depth + 1)
    return record | {rng.choice(["cause", "exceptions", "notes", "validation", "other", "other"]): junk(rng, depth)}


def spoiled(rng, tree):
    """A copy with one member, at any depth, removed or replaced."""
    tree = node = copy.deepcopy(tree)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85):
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = junk(rng, rng.randrange(2))
    return tree


def as_text(rng, tree):
    """Its JSON, now and then cut short or nested very deeply."""
    text, depth = json.dumps(tree, separators=(",", ":")), rng.choice([90, 150, 600, 5000])
    opening, closing = rng.choice([("[", "]"), ('{"$t":"value","v":', "}"), ('{"content":', "}")])
    return rng.choice([text] * 8 + [text[: rng.randrange(len(text))], opening * depth + text + closing * depth])


@contextmanager
def nothing_runs():
    """Fails if a trap springs, or if any module is looked for, found or not."""
    hooked = ModuleType("hooked")
    vars(hooked).update(globals(), __name__="hooked", proxy=Proxy(), function=trap("a function"))
    hooked.__getattr__ = trap("a module's __getattr__")
    for kind in scalars.READERS:  # each loads its own standard module on first use
        read(
            stored_codec(UNDECLARED, None).decode, json.dumps({"$t": kind, "v": "2025-01-02T00:00:00[Europe/Nowhere]"})
        )
    finder = SimpleNamespace(find_spec=lambda name, *_: SPRUNG.append(f"import {name}"))
    SPRUNG.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "hooked", hooked)
        patch.setattr(sys, "meta_path", [finder, *sys.meta_path])
        yield
    # zoneinfo reads a zone that the system lacks from tzdata, whose packages hold only data.
    assert {what for what in SPRUNG if not re.fullmatch(r"import tzdata[\w.]{0,140}", what)} == set()


def read(reader, given, refusal=SerializationError):
    """Whether it was accepted."""
    try:
        reader(given)
    except refusal as error:
        message = str(error)
    else:
        return True
    assert 20 < len(message) < 1200
    return False


@pytest.mark.parametrize("make_codec", [stored_codec, external_codec])
@pytest.mark.parametrize("declared", [UNDECLARED, dict[str, Any], Box, Order], ids=["any", "dict", "Box", "Order"])
def test_any_payload_is_read_or_refused(make_codec, declared):
    rng, codec = random.Random(1), make_codec(declared, None)
    trees = [{"id": 1, "content": junk(rng), "meta": fields(rng, 1)} for _ in range(200)] + [
        junk(rng) for _ in range(400)
    ]
    texts = [as_text(rng, tree) for tree in trees]
    read(codec.decode, "{}")  # pydantic loads parts of itself on first use

    with nothing_runs():
        accepted = sum(read(codec.decode, text) for text in texts)

    assert 10 < accepted < len(texts) - 10


def test_any_error_object_becomes_an_exception_that_workflow_code_can_catch():
    rng = random.Random(2)
    texts = [as_text(rng, {"durable_execution": 1, **error_record(rng, 2)}) for _ in range(1500)]
    objects = [{"ErrorType": rng.choice(NAMES), "ErrorMessage": junk(rng, 0), "ErrorData": text} for text in texts]

    with nothing_runs():
        kinds = {type(decode_error(obj)) for obj in objects}

    assert all(issubclass(kind, Exception) for kind in kinds)
    assert {"StepError", "Failure", "KeyError"} <= {kind.__name__ for kind in kinds}


def test_a_changed_s3_reference_is_refused_or_asks_only_for_its_own_object():
    rng, stored, asked = random.Random(3), {}, set()

    def get_object(Bucket, Key):
        asked.add((Bucket, Key))
        return {"ContentLength": len(stored["Body"]), "Body": SimpleNamespace(read=lambda: stored["Body"], close=int)}

    offload = S3Offload("results", threshold=0, client=SimpleNamespace(put_object=stored.update, get_object=get_object))
    reference = offload.serialize("large")
    trees = [spoiled(rng, json.loads(reference)["v"]) for _ in range(600)]
    texts = ['{"$t":"s3","v":' + as_text(rng, tree) + "}" for tree in trees]

    with nothing_runs():
        assert offload.deserialize(reference) == "large"
        accepted = sum(read(offload.deserialize, text) for text in texts)

    assert accepted < 10  # JSON's true is Python's 1
    assert asked == {("results", stored["Key"])}


async def eventful(event, ctx):
    async def flaky(step, token):
        return 1 / (step.attempt - 1)

    async def child(ctx, token):
        await ctx.create_callback(name="unanswered")
        await ctx.step(flaky)

    await ctx.run_in_child_context(child)
    await ctx.step(echo, 1)
    await ctx.wait(5)
    await ctx.wait_for_callback(lambda *_: None, timeout=5)


def follow(history):
    operations = operations_in(read_history(history))
    unanswered(operations)
    assert [wire["Type"] == "EXECUTION" for wire in operations] == [True] + [False] * (len(operations) - 1)
    for wire in operations:
        assert [key[:4].upper() for key in wire if key.endswith("Details")] == [wire["Type"][:4]]


async def test_a_damaged_history_is_followed_or_refused():
    rng, history = random.Random(4), (await run(eventful)).history

    def confused():
        """One event takes its type or its place in the tree from another."""
        events, key = [dict(event) for event in history], rng.choice(["Id", "ParentId", "EventType"])
        rng.choice(events)[key] = rng.choice(events).get("EventType" if key == "EventType" else "Id")
        return events

    histories = [spoiled(rng, history) for _ in range(400)] + [confused() for _ in range(400)]

    with nothing_runs():
        accepted = sum(read(follow, each, HistoryError) for each in histories)

    assert 50 < accepted < len(histories) - 50


def event(number, kind, **members):
    return {"EventId": number, "EventType": kind, "EventTimestamp": 1.0, **members}


@pytest.mark.parametrize(
    "events",
    [
        [event(2, "ContextStarted", Id="a", ParentId="a")],
        [event(2, "ContextStarted", Id="execution", ParentId="execution"), event(3, "CallbackStarted", Id="b")],
        [event(2, "StepFailed", Id="a", StepFailedDetails={"RetryDetails": {"NextAttemptDelaySeconds": 10**400}})],
        [event(2, "ExecutionStarted")],
        [event(2, "StepStarted", Id="a"), event(3, "WaitSucceeded", Id="a")],
    ],
    ids=["own parent", "the execution's id", "endless delay", "second start", "changed type"],
)
def test_a_history_that_no_execution_could_have_is_refused(events):
    with pytest.raises(HistoryError):
        operations_in(read_history([event(1, "ExecutionStarted"), *events]))


@pytest.mark.parametrize("opening", ["[", '{"Events":', '{"StepStartedDetails":'])
def test_an_endlessly_nested_history_is_refused(tmp_path, opening):
    (path := tmp_path / "history.json").write_text(opening * 200_000)

    with pytest.raises(HistoryError, match=r"nested too deeply|not JSON"):
        read_history(path)
