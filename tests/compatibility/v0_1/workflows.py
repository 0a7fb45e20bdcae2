"""A user's program, written against 0.1. Frozen: the executions in this folder are in the middle of it."""

import asyncio
import io
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

from pydantic import BaseModel

from durable_execution import (
    Branch,
    CallbackError,
    CancellationTokenSource,
    Completion,
    ConditionNotMetError,
    InvokeError,
    OperationCanceledError,
    Retry,
    StepInterruptedError,
    StepTimeoutError,
    durable_execution,
)
from durable_execution.integrations.s3 import S3Offload

HOUR, DAY = 3600, 86_400
HOURLY = Retry(delay=HOUR, jitter=False)
STORIES = {}

recording = False
"""While this is set, `hang` does."""


def story(workflow):
    STORIES[workflow.__name__] = workflow
    return workflow


@durable_execution
async def handler(name, ctx):
    return await STORIES[name](ctx)


@durable_execution(cancellable=True)
async def cancellable(name, ctx):
    return await STORIES[name](ctx)


@durable_execution
async def child(number, ctx):
    await ctx.wait(DAY)
    return number + 1


def plain(number, context):
    if number == "queued":
        return ran("queued")
    return 84 // number


FUNCTIONS = {"Stories": handler, "Cancellable": cancellable, "Child": child, "Plain": plain}


def ran(name):
    sys.stdout.write(f"ran <{name}>\n")


def do(ctx, name, outcome=None, *, seconds=0, **options):
    """A step that reports each run. `outcome` is its value, its error, or a function of the step that gives either."""

    async def body(step, token):
        ran(name)
        await asyncio.sleep(seconds)
        value = outcome(step) if callable(outcome) else outcome
        if isinstance(value, Exception):
            raise value
        return value

    return ctx.step(body, name=name, **options)


def hang():
    return 600 if recording else 0


def second_time(step):
    return ConnectionError("down") if step.attempt == 1 else [step.attempt, step.idempotency_key]


async def caught(kind, operation):
    try:
        await operation
    except kind as error:
        return [type(error).__name__, str(error)]
    raise AssertionError("it did not fail")


async def arrivals(**operations):
    """The names, in the order in which workflow code saw the operations end."""
    seen = []

    async def watch(name, operation):
        await operation
        seen.append(name)

    await asyncio.gather(*(watch(name, operation) for name, operation in operations.items()))
    return seen


class Size(Enum):
    LARGE = "L"


@dataclass
class Line:
    sku: str
    price: Decimal


class Order(BaseModel):
    lines: list[Line]
    due: date


class Declined(Exception):
    def __init__(self, code, *, amount):
        super().__init__(f"declined with {code}")
        self.code, self.amount = code, amount


class Backwards:
    def serialize(self, value):
        return value[::-1]

    deserialize = serialize


class Folder:
    """Stands in for S3."""

    root = Path(__file__).parent

    def put_object(self, Bucket, Key, Body, **_):
        (self.root / Key).parent.mkdir(exist_ok=True)
        with (self.root / Key).open("xb") as file:
            file.write(Body)

    def get_object(self, Bucket, Key, **_):
        return {"Body": io.BytesIO((self.root / Key).read_bytes())}


@story
async def values(ctx):
    line = Line("tea", Decimal("1.10"))
    order = Order(lines=[line], due=date(2025, 3, 4))
    tagged = (datetime(2025, 1, 2, tzinfo=UTC), UUID(int=1), b"\xff", {1: {"a"}}, Size.LARGE, line, order)
    bucket = S3Offload("results", prefix="objects/", threshold=10, client=Folder())
    found = [
        await do(ctx, "none") is None,
        await do(ctx, "café 日本", {"é": [1, 1.5, "日本"]}),
        await do(ctx, "long" * 80, "shortened"),
        await do(ctx, "typed", order, result_type=Order) == order,
        await do(ctx, "tagged", tagged) == tagged,
        await do(ctx, "custom", "stressed", serializer=Backwards()),
        await do(ctx, "offloaded", [line], serializer=bucket) == [line],
    ]
    await ctx.wait(DAY)
    return found


@story
async def errors(ctx):
    async def failing(ctx, token):
        await do(ctx, "missing", KeyError("sku"), retry=Retry.NEVER)

    declined = Declined("51", amount=Decimal(5))
    declined.__cause__ = ExceptionGroup("both", [KeyError("k")])
    try:
        await do(ctx, "charge", declined, retry=Retry.NEVER)
    except Declined as error:
        fields = [str(error), error.code, repr(error.amount), repr(error.__cause__.exceptions[0])]
    found = [
        fields,
        await caught(KeyError, ctx.run_in_child_context(failing)),
        (await caught(StepTimeoutError, do(ctx, "slow", seconds=5, timeout=1, retry=Retry.NEVER)))[0],
        (await caught(ConditionNotMetError, ctx.wait_for_condition(lambda *_: 0, name="never", poll=Retry.NEVER)))[0],
    ]
    await ctx.wait(DAY)
    return found


@story
async def retry_pending(ctx):
    return await do(ctx, "pending", second_time, retry=Retry(delay=DAY, jitter=False))


@story
async def paused(ctx):
    """It is paused at once, so the retry is READY and the wait's end is news."""
    found, _ = await asyncio.gather(do(ctx, "ready", second_time, retry=HOURLY), ctx.wait(HOUR + 1))
    return found


@story
async def cut_short(ctx):
    once = do(ctx, "at most once", seconds=hang(), at_most_once=True, retry=Retry.NEVER)
    interrupted, again = await asyncio.gather(
        caught(StepInterruptedError, once), do(ctx, "at least once", lambda step: step.attempt, seconds=hang())
    )
    return [interrupted[0], again]


@story
async def timers(ctx):
    began = ctx.now()
    await asyncio.sleep(0.1)
    await asyncio.sleep(60)
    async with asyncio.timeout(DAY):
        await ctx.wait(60, name="in time")
    await caught(TimeoutError, asyncio.wait_for(ctx.wait(DAY, name="too slow"), 60))
    await ctx.wait_until(began + timedelta(hours=1), name="until")
    elapsed = (ctx.now() - began).total_seconds()
    await asyncio.gather(asyncio.sleep(DAY), ctx.wait_until(began + timedelta(days=2)))
    return elapsed


@story
async def callbacks(ctx):
    def ask(name, **options):
        return ctx.wait_for_callback(lambda callback_id, step, token: ran(name), name=name, **options)

    found = [
        repr(await ask("answered", result_type=Line)),
        await caught(CallbackError, ask("rejected")),
        (await caught(CallbackError, ask("ignored", timeout=60)))[0],
        (await caught(CallbackError, ask("silent", heartbeat_timeout=60)))[0],
    ]
    callback = await ctx.create_callback(name="created")
    return [*found, *await asyncio.gather(callback.result(), ask("open"))]


@story
async def condition(ctx):
    def check(state, step, token):
        ran(f"check {len(state)}")
        return (*state, step.attempt)

    def poll(state, attempt):
        return 60 if attempt == 1 else DAY

    return list(await ctx.wait_for_condition(check, initial_state=(), until=lambda state: len(state) == 3, poll=poll))


@story
async def invokes(ctx):
    done = await ctx.invoke("Plain", 2, tenant_id="acme")
    failed = await caught(InvokeError, ctx.invoke("Plain", 0))
    return [done, failed, await ctx.invoke("Child:$LATEST", done)]


@story
async def contexts(ctx):
    async def small(ctx, token):
        ran("small")
        return await do(ctx, "in small", 1)

    async def large(ctx, token):
        return await do(ctx, "in large", "x") * 300_000

    async def nested(ctx, token, depth):
        before = await do(ctx, f"enter {depth}", depth)
        inner = await (ctx.run_in_child_context(nested, depth - 1) if depth else ctx.wait(DAY))
        return [before, inner, await do(ctx, f"leave {depth}", str(ctx.uuid4()))]

    sizes = [await ctx.run_in_child_context(small), len(await ctx.run_in_child_context(large))]
    return [sizes, await ctx.run_in_child_context(nested, 2)]


@story
async def tasks(ctx):
    async def worker(name):
        drawn = [str(ctx.uuid4()), ctx.random()]
        stored = await do(ctx, f"draw {name}", drawn)
        await ctx.wait(DAY)
        return [drawn == stored, drawn]

    async def chain(depth):
        """Deep enough for its path to be shortened to a digest."""
        return await (asyncio.create_task(chain(depth - 1)) if depth else worker("deep"))

    async with asyncio.TaskGroup() as group:
        started = [group.create_task(each) for each in (worker("a"), worker("b"), chain(30))]
        top = await worker("top")
    return [top, *(task.result() for task in started)]


def described(batch):
    return [batch.reason, [[item.name, item.status, item.result, repr(item.error)] for item in batch.items]]


@story
async def batches(ctx):
    async def branch(ctx, token, name, outcome, wait=0):
        value = await do(ctx, name, outcome, retry=Retry.NEVER)
        if wait:
            await ctx.wait(wait)
        return value

    def mapped(name, waits, **options):
        def item(ctx, token, index):
            return branch(ctx, token, f"{name} {index}", index * index, waits[index])

        return ctx.map(range(len(waits)), item, name=name, **options)

    def raced(name, *branches, **options):
        named = [Branch(branch, f"{name} {index}", *each) for index, each in enumerate(branches)]
        return ctx.parallel(named, name=name, **options)

    async def wide(ctx, token, index):
        return await do(ctx, f"wide {index}", "x") * 100_000

    early = Completion(min_successful=1)
    finished = [
        await mapped("map", [0, 0]),
        await mapped("flat", [0, 0], flat=True),
        await raced("tolerant", [1], [ValueError("no")], completion=Completion(tolerated_failures=1)),
        await raced("intolerant", [ValueError("no")], [2, DAY], completion=Completion(tolerated_failures=0)),
        await raced("early", [1, DAY], [2, 60], [3, DAY], completion=early, max_concurrency=2),
    ]
    large = await ctx.map(range(3), wide)
    halfway = await asyncio.gather(
        mapped("open map", [0, DAY, 0], max_concurrency=1),
        mapped("open flat", [0, DAY, 0], max_concurrency=1, flat=True),
        raced("open parallel", [1], [2, DAY]),
        raced("open race", [1, DAY], [2, 300 * DAY], completion=early, flat=True),
    )
    return [[len(text) for text in large.results], *map(described, [*finished, *halfway])]


@story
async def saga(ctx):
    async def undo(step, token, name):
        ran(name)
        if name == "refund" and step.attempt == 1:
            raise ConnectionError("down")

    async with ctx.saga() as undoing:
        for name in ("release", "refund", "recall"):
            undoing.on_failure(undo, name, name=name, retry=Retry(delay=DAY, jitter=False))
        await do(ctx, "ship", Declined("05", amount=1), retry=Retry.NEVER)


@story
async def tokens(ctx):
    by_body, by_workflow, by_timer = (CancellationTokenSource() for _ in range(3))
    by_timer.cancel_after(60)
    waits = asyncio.gather(
        *(caught(OperationCanceledError, ctx.wait(DAY, token=each.token)) for each in (by_body, by_workflow, by_timer))
    )
    loser = asyncio.create_task(caught(OperationCanceledError, do(ctx, "loser", seconds=600, token=by_body.token)))
    await do(ctx, "canceller", lambda step: by_body.cancel("sold out"), seconds=1)
    by_workflow.cancel("not needed")
    found = [*(await waits)[:2], await loser, by_timer.token.is_cancelled]
    await ctx.wait(DAY)
    return found


@story
async def ties(ctx):
    same = await arrivals(a=ctx.wait(60), b=ctx.wait(60), c=ctx.wait(60))
    mixed = await arrivals(wait=ctx.wait(1), step=do(ctx, "tied", seconds=1))
    source = CancellationTokenSource()
    cancelled = await arrivals(
        step=do(ctx, "cancels", lambda step: source.cancel(), seconds=1),
        cancel=caught(OperationCanceledError, ctx.wait(DAY, token=source.token)),
    )
    await ctx.wait(DAY)
    return [same, mixed, cancelled]


@story
async def late(ctx):
    """The service reports the wait's end only after the first step's."""
    seen = await arrivals(
        wait=ctx.wait(1, name="held back"), first=do(ctx, "first", seconds=2), last=do(ctx, "last", seconds=5)
    )
    await ctx.wait(DAY)
    return seen


@story
async def cancel_open(ctx):
    await do(ctx, "hold")
    try:
        await ctx.wait(300 * DAY)
    except OperationCanceledError as error:
        return error.reason


@story
async def cancel_answered(ctx):
    try:
        await ctx.wait(300 * DAY)
    except OperationCanceledError:
        async with ctx.shield():
            await do(ctx, "notify")
            await ctx.wait(DAY)
            await do(ctx, "archive")
        raise
