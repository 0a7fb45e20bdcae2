"""A user's program whose values have hooks. Frozen: the executions in this folder are in the middle of it."""

import functools
import threading
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainSerializer, PrivateAttr

from durable_execution import SerializationError, durable_execution
from tests.compatibility.v0_1.workflows import DAY, plain, ran

STORIES = {}

recording = False
"""Set only while the goldens are made, so what is drawn then differs from what a later validation would draw."""


def story(workflow):
    STORIES[workflow.__name__] = workflow
    return workflow


def when(*_):
    return "recorded" if recording else "drawn again"


Input = Annotated[Any, AfterValidator(lambda name: (name, when()))]


@durable_execution
async def handler(event: Input, ctx):
    return [event[1], await STORIES[event[0]](ctx)]


@durable_execution(cancellable=True)
async def cancellable(event: Input, ctx):
    return [event[1], await STORIES[event[0]](ctx)]


@durable_execution
async def child(number, ctx):
    return {"number": number}


FUNCTIONS = {"Stories": handler, "Cancellable": cancellable, "Child": child, "Plain": plain}


class Bill(BaseModel):
    cents: int
    note: Any = None
    _made: str = PrivateAttr(default_factory=when)
    _lock: Any = None

    def model_post_init(self, context):
        self.cents += 50
        self._lock = threading.Lock()


class Filed(Bill):
    path: Path


class Code:
    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return self.text == other.text


class Coded(Bill):
    note: Annotated[Any, BeforeValidator(Code), PlainSerializer(lambda code: code.text)]


@dataclass
class Seat:
    row: int

    def __post_init__(self):
        self.made, self.lock = when(), threading.Lock()


def seen(bill):
    return [bill.cents, bill._made, bill._lock.locked(), sorted(bill.model_fields_set)]


@story
async def facts(ctx):
    def keep(name, make, **options):
        return ctx.step(lambda step, token: ran(name) or make(), name=name, **options)

    def listed(step, token) -> list[Bill]:
        return [Bill(cents=0)]

    @functools.wraps(listed)
    def counted(step, token):
        return len(listed(step, token))

    bills = await keep("typed", lambda: [Bill(cents=1), Bill(cents=2, note=date.min)], result_type=list[Bill])
    bills += await keep("fact", lambda: (Bill(cents=3, note=b"\xff"),), result_type=tuple[Bill])
    bills += (await keep("entries", lambda: {1: Bill(cents=4)}, result_type=dict[int, Bill])).values()
    bills += await keep("tagged", lambda: [Bill(cents=5), Filed(cents=6, path="/a")])
    bills.append(await keep("converted", lambda: Coded(cents=7, note="c"), result_type=Coded))
    bills += (await keep("values", lambda: {Path("/a"): Bill(cents=8)}, result_type=dict[Path, Bill])).values()
    seats = [await keep("seat", lambda: Seat(1)), await keep("typed seat", lambda: Seat(2), result_type=Seat)]
    count = await ctx.step(counted)
    await ctx.wait(DAY)
    notes = [repr(bills[1].note), repr(bills[2].note), bills[5].path.name, bills[6].note.text]
    return [[*map(seen, bills)], notes, [[seat.row, seat.made, seat.lock.locked()] for seat in seats], count]


class Share(BaseModel):
    number: int
    made: str = Field(default_factory=when)


def refuse_while_recording(number):
    if recording:
        raise ValueError("not yet")
    return number


@story
async def readings(ctx):
    share = await ctx.invoke("Child:$LATEST", 2, result_type=Share)
    try:
        refused = await ctx.invoke("Plain", 2, result_type=Annotated[int, AfterValidator(refuse_while_recording)])
    except SerializationError:
        refused = "refused"
    await ctx.wait(DAY)
    return [share.number, share.made, refused]


@story
async def cancel_after_a_reading(ctx):
    await ctx.wait(300 * DAY)
