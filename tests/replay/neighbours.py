"""What other people's code does to a random workflow, and the constructs that the workflow borrows from it."""

import asyncio
import contextlib
import gc
import importlib.util
import random
from pathlib import Path

import anyio

from durable_execution import DurableError

from .programs import DURATIONS, RETRY, Flaky, body, run, spawn

_spec = importlib.util.spec_from_file_location("library", Path(__file__).with_name("library.py"))
library = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(library)

OWN_ERRORS = (Flaky, DurableError, ExceptionGroup)


class Neighbours:
    """Everything here is drawn anew for each invocation, as the state of a process would be.

    Only a `careless` workflow does what the manual forbids, and only such a one may be refused.
    """

    def __init__(self, seed, counts, *, careless):
        self.careless = careless
        self.constructs = BORROWED + CARELESS * careless
        self._counts = counts
        self._draw = random.Random(f"neighbours {seed}")

    def begin_invocation(self):
        self.hash_seed = self._draw.random()
        self._cold = self._draw.random() < 0.5

    def litter(self):
        draw = self._draw
        if draw.random() < 0.2:
            self._counts["finalizers"] += 1
            draw.choice((library.Client, library.Session))(draw.randrange(5), in_a_cycle=draw.random() < 0.7)
        if draw.random() < 0.2:
            self._counts["collections"] += 1
            gc.collect(0)

    def disturb(self, node):
        self.litter()
        site = random.Random(f"{node.world.seed}:{node.path}:site")
        manner, seconds, wanted = site.randrange(5), site.choice((0.02, 0.3, 1, 4)), site.random() < 0.15
        if wanted and (self._draw.random() < 0.5 if self.careless else self._cold):
            self._counts["stray tasks and timers"] += 1
            library.start_housekeeping(manner, seconds)

    def set_of(self, names):
        """The names, in the order of a set in a process with this invocation's hash seed."""
        seed = self.hash_seed

        class Seeded(str):
            def __hash__(self):
                return random.Random(f"{seed}{self}").getrandbits(60)

        return [str(name) for name in set(map(Seeded, names))]

    def is_cold(self):
        return self._cold


async def anyio_group(node, shape):
    results, is_race = [], shape.random() < 0.5

    async def member(child):
        try:
            results.append([child.path, await run(child)])
        finally:
            child.see("left the group")
        if is_race:
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for child in node.children(shape):
            group.start_soon(member, child)
    return results


async def anyio_timeout(node, shape):
    scope = anyio.move_on_after(shape.choice(DURATIONS))
    try:
        with scope:
            try:
                return await run(node.child("limited"))
            finally:
                if shape.random() < 0.3:
                    with anyio.CancelScope(shield=True):
                        await run(node.child("shielded"))
    except asyncio.CancelledError:  # on any loop, gather() can drop the message by which a scope knows its own cancel
        if not scope.cancel_called or asyncio.current_task().cancelling():
            raise
    return "timed out"


async def anyio_thread(node, shape):
    node.see("thread", await anyio.to_thread.run_sync(len, node.path))
    return await run(node.child("after"))


async def direct_tasks(node, shape):
    tasks = [asyncio.Task(run(child)) for child in node.children(shape)]
    return repr(await asyncio.gather(*tasks, return_exceptions=True))


async def threadsafe_callback(node, shape):
    asyncio.get_running_loop().call_soon_threadsafe(node.see, "called back")
    return await run(node.child("after"))


async def abandoned_generator(node, shape):
    async def results():
        tasks = [spawn(child, run(child)) for child in node.children(shape)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            yield [task.done() for task in tasks]
        finally:
            node.see("generator closed")
            for task in tasks:
                task.cancel()

    holder = [results()]
    if shape.random() < 0.4:
        holder.append(holder)  # now only a collection can free it
    first = await anext(holder[0])
    del holder
    return [first, await run(node.child("after"))]


async def heartbeat_callback(node, shape):
    opened = await node.ctx.create_callback(heartbeat_timeout=shape.choice((1, 2)), **node.options)
    return await opened.result()


async def pay(step, token, world, who):
    return await body(step, token, world.payees[who], None)


def payees(node, count):
    children = {child.path: child for child in map(node.child, "abc"[:count])}
    node.world.payees.update(children)
    return node.world.neighbours.set_of(children)


def receipts(node, paid):
    for who, receipt in paid.items():
        assert isinstance(receipt, BaseException) or receipt[0] == who, f"{who} got the result of {receipt[0]}"
    return repr(sorted(paid.items()))


async def keyed_set(node, shape):
    paid = {}

    async def errand(who):
        with contextlib.suppress(*OWN_ERRORS):
            paid[who] = await node.ctx.step(pay, node.world, who, key=who, retry=RETRY, token=node.token)

    await asyncio.gather(*map(errand, payees(node, 3)))
    return [list(paid), receipts(node, paid)]  # the order of arrival too, which ties must not leave to the set


async def pay_in_turn(node, who, *, captured):
    async def pay_them(step, token):
        return await pay(step, token, node.world, who)

    with contextlib.suppress(*OWN_ERRORS):
        args = (pay_them,) if captured else (pay, node.world, who)
        return await node.ctx.step(*args, name="pay", retry=RETRY, token=node.token)
    return Flaky()


async def unkeyed_set(node, shape):
    captured = shape.random() < 0.5
    return receipts(node, {who: await pay_in_turn(node, who, captured=captured) for who in payees(node, 2)})


async def namesake_task(node, shape):
    """A task that only a cold process starts, with the same name as those that follow it."""

    async def errand(who):
        return who and await pay_in_turn(node, who, captured=False)

    if node.world.neighbours.is_cold():
        asyncio.create_task(errand(None))  # noqa: RUF006
    names = sorted(payees(node, 2))
    return receipts(node, dict(zip(names, await asyncio.gather(*map(errand, names)), strict=True)))


async def sometimes_a_task(node, shape):
    """The same steps, in one task or in another."""

    async def errand():
        return await pay_in_turn(node, payees(node, 1)[0], captured=False)

    async def other_errand():
        return await errand()

    return repr(await asyncio.create_task(errand() if node.world.neighbours.is_cold() else other_errand()))


BORROWED = [anyio_group, anyio_group, anyio_timeout, anyio_timeout, anyio_thread, direct_tasks, threadsafe_callback]
BORROWED += [abandoned_generator, abandoned_generator, heartbeat_callback, keyed_set]
CARELESS = [unkeyed_set, namesake_task, sometimes_a_task]
