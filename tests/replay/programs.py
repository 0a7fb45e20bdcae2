"""Random workflows. A program's shape follows from its seed; what its bodies do and return is drawn live."""

import asyncio
import contextlib
import random
from dataclasses import dataclass, replace

from durable_execution import Branch, CancellationTokenSource, Completion, DurableError, OperationCanceledError, Retry

DURATIONS = (0, 0, 0, 0.001, 0.01, 0.03, 0.25, 0.5, 1, 1, 2, 5)
"""Few and round, so that things often end together."""
RETRY = Retry(attempts=2, delay=1, jitter=False)
BULK_SEEDS = 1_000_000
"""Only seeds from here on use `map_steps`, so that the others keep their workflows, and run on older checkouts."""


class Flaky(Exception):
    pass


def has_ended(ctx):
    """Whether the invocation is being unwound. `ctx.token` cannot tell once it has fired for another reason."""
    return not ctx._kernel.is_running


@dataclass(frozen=True)
class Node:
    """One place in a program, and what is in scope there."""

    world: object
    ctx: object
    path: str
    depth: int
    trace: list
    token: object = None
    sources: tuple = ()

    def shape(self):
        return random.Random(f"{self.world.seed}:{self.path}")

    def child(self, label, **changes):
        return replace(self, path=f"{self.path}/{label}", depth=self.depth - 1, **changes)

    def children(self, shape):
        return [self.child(index) for index in range(shape.randint(2, 3))]

    def inside(self, ctx, label):
        """The start of a context's body: it shares nothing with its caller but tokens."""
        path = f"{self.path}/{label}"
        return self.child(label, ctx=ctx, trace=self.world.traces.begin(path), token=None)

    def see(self, *what):
        if not has_ended(self.ctx):
            self.trace.append((self.path, *what))

    @property
    def options(self):
        return {"name": self.path, "token": self.token}


async def run(node, construct=None):
    shape = node.shape()
    construct = construct or shape.choice(COMPOUND if node.depth > 0 and shape.random() < 0.85 else SIMPLE)
    if node.world.seed >= BULK_SEEDS and construct in SIMPLE and shape.random() < 0.35:
        construct = map_steps
    if (neighbours := node.world.neighbours) is not None:
        neighbours.disturb(node)
        if node.depth > 0 and shape.random() < 0.3:
            construct = shape.choice(neighbours.constructs)
    try:
        value = await construct(node, shape)
    except (Flaky, DurableError, ExceptionGroup) as error:
        node.see("raised", type(error).__name__, str(error))
        if shape.random() < 0.3:
            raise
        return None
    node.see(construct.__name__, value, node.ctx.now(), node.token and node.token.is_cancelled)
    return value


def draws_for_a_body(world):
    return world.live


async def linger(seconds):
    await asyncio.sleep(seconds)


async def body(step, token, node, source):
    live = draws_for_a_body(node.world)
    node.world.on_body(node.path)
    try:
        await asyncio.sleep(live.choice(DURATIONS))
    except asyncio.CancelledError:
        manner = live.random()
        if manner < 0.4:
            await linger(live.choice(DURATIONS) * 2)
        if manner < 0.2 or manner > 0.9:
            return [node.path, "ignored"]
        raise
    if source is not None:
        source.cancel(f"body {live.randrange(100)}")
    if live.random() < 0.15:
        raise Flaky(live.randrange(100))
    return [node.path, live.randrange(1000)]


async def step(node, shape):
    source = shape.choice(node.sources) if node.sources and shape.random() < 0.3 else None
    options = {"at_most_once": shape.random() < 0.15, "interrupt": shape.random() < 0.9}
    if shape.random() < 0.15:
        options["timeout"] = shape.choice(DURATIONS)
    owner, value = await node.ctx.step(body, node, source, retry=RETRY, **options, **node.options)
    assert owner == node.path, f"{node.path} got the result of {owner}"
    return value


async def wait(node, shape):
    await node.ctx.wait(shape.choice((1, 1, 2, 10)), **node.options)


async def sleep(node, shape):
    await asyncio.sleep(shape.choice(DURATIONS))


async def callback(node, shape):
    opened = await node.ctx.create_callback(timeout=shape.choice((1, 2, 10)), **node.options)
    if shape.random() < 0.4:
        await step(node.child("meanwhile"), shape)
    return await opened.result()


async def submitted_callback(node, shape):
    async def submit(callback_id, step, token):
        await body(step, token, node.child("submitter"), None)

    return await node.ctx.wait_for_callback(submit, timeout=shape.choice((1, 5)), retry=RETRY, **node.options)


async def condition(node, shape):
    async def check(state, step, token):
        return [*state, await body(step, token, node, None)]

    return await node.ctx.wait_for_condition(
        check, initial_state=[], until=lambda state: len(state) == 2, poll=RETRY, **node.options
    )


async def invoke(node, shape):
    return await node.ctx.invoke("target", **node.options)


async def cancel(node, shape):
    if node.sources:
        shape.choice(node.sources).cancel(node.path)
    return node.ctx.random()


async def sequence(node, shape):
    return [await run(child) for child in node.children(shape)]


async def gather(node, shape):
    return repr(await asyncio.gather(*map(run, node.children(shape)), return_exceptions=shape.random() < 0.5))


async def group(node, shape):
    async with asyncio.TaskGroup() as tasks:
        started = [tasks.create_task(run(child)) for child in node.children(shape)]
    return [task.cancelled() or task.result() for task in started]


def spawn(node, coroutine):
    task = asyncio.create_task(coroutine)
    task.add_done_callback(lambda _: node.see("task ended", task.cancelled() or repr(task.exception())))
    return task


async def race(node, shape):
    tasks = [spawn(child, run(child)) for child in node.children(shape)]
    timeout = shape.choice((None, 0.25, 2))
    done, rest = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    for task in rest:
        task.cancel()
    if rest and shape.random() < 0.5:
        await asyncio.wait(rest)
    return [tasks.index(task) for task in done]


async def as_completed(node, shape):
    tasks = [spawn(child, run(child)) for child in node.children(shape)]
    results = []
    for next_done in asyncio.as_completed(tasks):
        with contextlib.suppress(Flaky, DurableError, ExceptionGroup):
            results.append(await next_done)
    return results


async def semaphore(node, shape):
    gate = asyncio.Semaphore(shape.randint(1, 2))

    async def admitted(child):
        async with gate:
            child.see("admitted")
            return await run(child)

    return repr(await asyncio.gather(*map(admitted, node.children(shape)), return_exceptions=True))


async def queue(node, shape):
    results, children = asyncio.Queue(1), node.children(shape)

    async def produce(child):
        try:
            value = await run(child)
        except (Flaky, DurableError, ExceptionGroup):
            value = "failed"
        await results.put([child.path, value])

    async with asyncio.TaskGroup() as tasks:
        for child in children:
            tasks.create_task(produce(child))
        return [await results.get() for _ in children]


async def timeout(node, shape):
    seconds = shape.choice(DURATIONS)
    try:
        if shape.random() < 0.3:
            return await asyncio.wait_for(run(node.child("limited")), seconds)
        async with asyncio.timeout(seconds):
            return await run(node.child("limited"))
    except TimeoutError:
        return "timed out"


async def cleanup(node, shape):
    try:
        return await run(node.child("work"))
    finally:
        with contextlib.suppress(Flaky, DurableError):
            node.see("cleaned up", await step(node.child("cleanup", token=None), shape))


async def child_context(node, shape):
    padding = "x" * 270_000 if shape.random() < 0.04 else ""

    async def inside(ctx, token):
        inner = node.inside(ctx, "context")
        value = await run(inner)
        inner.see("token", token.is_cancelled, token.reason)
        return [value, padding]

    return (await node.ctx.run_in_child_context(inside, **node.options))[0]


async def token_source(node, shape):
    source = CancellationTokenSource(*[node.token] if node.token else [])
    if shape.random() < 0.4:
        source.cancel_after(shape.choice(DURATIONS))
    source.token.register(lambda: node.see("fired", source.token.reason))
    sources = (*node.sources, source)
    branches = [node.child("under", token=source.token, sources=sources), node.child("beside", sources=(source,))]
    return repr(await asyncio.gather(*map(run, branches), return_exceptions=True))


async def outside_token(node, shape):
    token = node.world.outside.token
    if shape.random() < 0.5:
        return await run(node.child("linked", token=CancellationTokenSource(token).token))

    async def inside(ctx, _):
        return await run(node.inside(ctx, "context"))

    with contextlib.suppress(OperationCanceledError):
        return await node.ctx.run_in_child_context(inside, name=node.path, token=token)


async def batch(node, shape):
    padding = "x" * 140_000 if shape.random() < 0.05 else ""
    rules = (
        None,
        Completion(),
        Completion(min_successful=1),
        Completion(2, 1),
        Completion(tolerated_failure_percent=30),
    )
    options = {
        "max_concurrency": shape.choice((None, 1, 2)),
        "completion": shape.choice(rules),
        "flat": shape.random() < 0.4,
        **node.options,
    }

    async def branch(ctx, token, index):
        return [await run(node.inside(ctx, f"branch{index}")), padding]

    indexes = range(shape.randint(2, 4))
    if shape.random() < 0.5:
        result = await node.ctx.map(indexes, branch, **options)
    else:
        tokens = (None, None, node.world.outside.token, *(source.token for source in node.sources))
        branches = [Branch(branch, index, token=shape.choice(tokens)) for index in indexes]
        result = await node.ctx.parallel(branches, **options)
    return repr([result.reason, [(item.status, item.result and item.result[0], item.error) for item in result.items]])


async def map_steps(node, shape):
    source = shape.choice(node.sources) if node.sources and shape.random() < 0.3 else None
    count = shape.choice((0, 1, 3, 3, 5, 8) if node.path != "main" else (5, 8, 14))
    rules = (
        None,
        Completion(),
        Completion(),
        Completion(min_successful=min(count, 2) or None),
        Completion(tolerated_failures=1),
        lambda progress: sum(item.index for item in progress.finished) > 5,
    )
    options = {
        "max_concurrency": shape.choice((None, 1, 2)),
        "rate": shape.choice((None, None, None, 20, 2, 0.5, 0.125, 0.125)),
        "retry": shape.choice((Retry.NEVER, RETRY, Retry(attempts=3, delay=7, jitter=False))),
        "timeout": shape.choice((None, None, None, 0.5, 2)),
        "interrupt": shape.random() < 0.9,
        "completion": shape.choice(rules),
        "save_every": shape.choice((0.25, 1, 1, 60)),
        "keep_results": shape.random() < 0.85,
        **node.options,
    }
    padding = "x" * 140_000 if shape.random() < 0.04 else ""

    async def each(step, token, index):
        return [*await body(step, token, node.child(f"item{index}"), source if index == 2 else None), padding]

    result = await node.ctx.map_steps(range(count), each, **options)
    for item in result.items:
        assert item.result is None or item.result[0] == f"{node.path}/item{item.index}", f"{item} is another's result"
    return repr([result.reason, [(item.status, item.result and item.result[1], item.error) for item in result.items]])


async def saga(node, shape):
    async with node.ctx.saga() as undo:
        for child in node.children(shape):
            undo.on_failure(body, child.child("undo"), None, name=f"{child.path}/undo", retry=RETRY)
            await run(child)
        if shape.random() < 0.3:
            raise Flaky(node.path)


async def shielded_cleanup(node, shape):
    try:
        return await run(node.child("work"))
    finally:
        async with node.ctx.shield():
            await run(node.child("shielded", token=None))


SIMPLE = [step, step, step, step, wait, sleep, callback, submitted_callback, condition, invoke, cancel]
COMPOUND = [sequence, gather, group, race, as_completed, semaphore, queue, timeout, cleanup, outside_token]
COMPOUND += [child_context, token_source, batch] * 3 + [saga, saga, shielded_cleanup]
