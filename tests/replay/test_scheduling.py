"""Whatever workflow code schedules runs in the workflow's order, live and on replay."""

import asyncio
import contextlib
import contextvars
import gc
import inspect
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import anyio
import pytest

from durable_execution import DeterminismWarning, durable_execution
from durable_execution.testing import LocalRunner
from tests.runtime.support import decision, echo, records, run, took

from .support import Till, changing, refusal

eager = pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")


async def test_a_thread_safe_callback_runs_before_the_next_event():
    async def decide(ctx):
        flag = asyncio.Event()
        asyncio.get_running_loop().call_soon_threadsafe(flag.set)
        await ctx.step(echo, None)
        return flag.is_set()

    assert await decision(decide) is True


async def test_a_coroutine_sent_to_the_own_loop_is_workflow_code():
    async def decide(ctx):
        sent = asyncio.run_coroutine_threadsafe(Till().pay(ctx, "a"), asyncio.get_running_loop())
        return await asyncio.wrap_future(sent)

    assert await decision(decide) == "receipt-a"


def by_a_factory(coroutine):
    loop = asyncio.get_running_loop()
    loop.set_task_factory(lambda loop, coroutine: asyncio.Task(coroutine, loop=loop))
    return loop.create_task(coroutine)


DIRECT = [
    asyncio.Task,
    pytest.param(lambda coroutine: asyncio.Task(coroutine, context=contextvars.Context()), id="own context"),
    pytest.param(lambda coro: asyncio.Task(coro, loop=asyncio.get_running_loop(), eager_start=True), marks=eager),
    by_a_factory,
]
each_maker = pytest.mark.parametrize("make", DIRECT)


@each_maker
async def test_a_task_made_directly_has_positions_of_its_own(make):
    till = Till()

    def work(*delays):
        async def pay(ctx, who, hops):
            await ctx.step(echo, who)
            for _ in range(hops):
                await asyncio.sleep(0)
            return await till.pay(ctx, who)

        return lambda ctx: asyncio.gather(*(make(pay(ctx, *each)) for each in zip("ab", delays, strict=True)))

    execution = await changing(work(0, 3), work(3, 0))

    assert (execution.result, sorted(till.paid)) == (["receipt-a", "receipt-b"], ["a", "b"])


@each_maker
async def test_a_task_made_directly_ends_with_its_context_and_its_invocation(make):
    ends = []

    async def linger(ctx, label):
        try:
            await ctx.wait(3600)
        finally:
            ends.append(label)

    async def child(ctx, token):
        make(linger(ctx, "context"))
        await ctx.step(echo, 1)

    async def workflow(event, ctx):
        await ctx.run_in_child_context(child)
        ends.append("returned")
        make(linger(ctx, "invocation"))
        await ctx.step(echo, 1)

    assert (await run(workflow)).status == "SUCCEEDED"
    assert ends == ["context", "returned", "invocation"]


@each_maker
async def test_a_set_of_tasks_that_were_made_directly_is_refused(make):
    async def workflow(event, ctx):
        await asyncio.wait([make(ctx.step(echo, number)) for number in range(2)])

    assert "Use asyncio.create_task()" in refusal(await run(workflow))


async def test_a_task_factory_is_honoured():
    async def decide(ctx):
        made = []

        def factory(loop, coroutine, **options):
            made.append(asyncio.Task(coroutine, loop=loop, **options))
            return made[-1]

        asyncio.get_running_loop().set_task_factory(factory)
        task = asyncio.create_task(Till().pay(ctx, "a"), name="payment")
        return await task, task.get_name(), made == [task]

    assert await decision(decide) == ("receipt-a", "payment", True)


@eager
async def test_the_eager_factory_is_honoured_and_its_sets_keep_their_order():
    async def decide(ctx):
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        begun = []

        async def work(number):
            begun.append(number)
            return await ctx.step(echo, number)

        tasks = [asyncio.create_task(work(number)) for number in range(20)]
        return len(begun), [task.result() for task in (await asyncio.wait(tasks))[0]]

    assert (await decision(decide))[0] == 20


async def test_a_factory_that_a_body_sets_is_not_for_workflow_code():
    async def install(step, token):
        asyncio.get_running_loop().set_task_factory(lambda *_, **__: pytest.fail("workflow code used it"))

    async def decide(ctx):
        await ctx.step(install)
        try:
            return await asyncio.create_task(ctx.step(echo, 1))
        finally:
            asyncio.get_running_loop().set_task_factory(None)

    assert await decision(decide) == 1


# Generators.


async def test_a_generator_left_by_break_cleans_up_at_once_and_durably():
    released = []

    async def decide(ctx):
        seen = []

        async def pages():
            try:
                yield 1
            finally:
                seen.append("closing")
                await ctx.step(lambda *_: released.append(1))

        async for _ in pages():
            break
        await ctx.step(echo, 1, 1)
        return list(seen)

    assert (await decision(decide), released) == (["closing"], [1])


@pytest.mark.parametrize("in_a_child", [False, True])
async def test_a_context_that_ends_at_once_waits_for_its_generators_cleanup(in_a_child):
    async def first_page(ctx, *_):
        async def pages():
            try:
                yield 1
            finally:
                await ctx.step(echo, None, 1, name="unlock")

        async for page in pages():
            return page
        return None

    async def workflow(event, ctx):
        return await (ctx.run_in_child_context(first_page) if in_a_child else first_page(ctx))

    execution = await run(workflow)

    assert (execution.result, execution.operation("unlock").status) == (1, "SUCCEEDED")


@pytest.mark.parametrize("collected_in", [0, 1, 2])
async def test_a_generator_in_a_cycle_is_closed_as_its_invocation_ends(collected_in):
    closed = []

    async def decide(ctx):
        async def pages():
            try:
                yield 1
            finally:
                closed.append(ctx.token.is_cancelled)
                await ctx.step(echo, "too late")

        before, holder = len(closed), [pages()]
        holder.append(holder)
        await anext(holder[0])
        del holder
        if before == collected_in:
            gc.collect()
        await ctx.step(echo, 1, 1)
        return len(closed) - before

    assert (await decision(decide), closed) == (0, [True] * 3)


async def test_a_bodys_generator_is_not_workflow_code():
    closed = []

    async def stream():
        try:
            yield 1
        finally:
            await asyncio.sleep(0.01)
            closed.append(1)

    async def first(step, token):
        async for value in stream():
            return value
        return None

    async def workflow(event, ctx):
        await ctx.step(first)
        await ctx.step(echo, 1, 1)

    assert (records(await run(workflow), "Timer"), closed) == ([], [1])


# Threads.


async def on_an_executor(function):
    with ThreadPoolExecutor(1) as executor:
        return await asyncio.wrap_future(executor.submit(function))


@pytest.mark.parametrize("to_thread", [asyncio.to_thread, anyio.to_thread.run_sync, on_an_executor])
async def test_threads_give_their_results_in_the_order_in_which_they_began(to_thread):
    async def decide(ctx):
        seen, second_has_ended = [], threading.Event()

        async def job(label, function):
            await to_thread(function)
            seen.append(await ctx.step(echo, label))

        await asyncio.gather(job("first", second_has_ended.wait), job("second", second_has_ended.set))
        return seen

    assert await decision(decide) == ["first", "second"]


async def test_a_job_that_has_ended_before_it_is_awaited_holds_nothing_up():
    class AtOnce(ThreadPoolExecutor):
        def submit(self, function, *args):
            (job := Future()).set_result(function(*args))
            return job

    async def workflow(event, ctx):
        seen = []

        async def job():
            seen.append(await asyncio.get_running_loop().run_in_executor(AtOnce(), str, "job"))

        async def other():
            seen.append("other")

        await asyncio.gather(job(), other())
        return seen

    execution = await run(workflow)

    assert execution.result == ["other", "job"]
    assert took(execution, 0, within=0.5)


async def test_an_anyio_thread_beneath_a_generator_is_seen():
    @contextlib.asynccontextmanager
    async def session():
        yield await anyio.to_thread.run_sync(len, "abc")

    async def decide(ctx):
        async with session() as length:
            return await ctx.step(echo, length)

    assert await decision(decide) == 3


# Cancel scopes.


async def slow_child(ctx, token, *_):
    await ctx.step(echo, 0, 600)


async def in_a_task_group(ctx):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.run_in_child_context(slow_child))


SLOW = {
    "step": lambda ctx: ctx.step(echo, 0, 600),
    "wait": lambda ctx: ctx.wait(600),
    "sleep": lambda ctx: anyio.sleep(600),
    "child": lambda ctx: ctx.run_in_child_context(slow_child),
    "nested": lambda ctx: ctx.run_in_child_context(lambda child, token: child.run_in_child_context(slow_child)),
    "map": lambda ctx: ctx.map(range(3), slow_child),
    "wait_for_callback": lambda ctx: ctx.wait_for_callback(lambda *_: None),
    "task group": in_a_task_group,
}


@pytest.mark.parametrize("kind", SLOW)
async def test_an_anyio_timeout_cancels(kind):
    async def decide(ctx):
        began = ctx.now()
        with anyio.move_on_after(5) as scope:
            await SLOW[kind](ctx)
        return scope.cancelled_caught, round((ctx.now() - began).total_seconds())

    assert await decision(decide) == (True, 5)


async def test_a_saga_is_undone_under_an_anyio_timeout():
    undone = []

    async def undo(step, token):
        await asyncio.sleep(1)
        undone.append(1)

    async def decide(ctx):
        with pytest.raises(TimeoutError), anyio.fail_after(5):
            async with ctx.saga() as saga:
                saga.on_failure(undo)
                await ctx.wait(600)

    await decision(decide)

    assert undone == [1]


async def test_a_cancelled_scope_starts_no_work_unless_it_is_shielded():
    ran = []

    async def decide(ctx):
        with anyio.CancelScope() as scope:
            scope.cancel()
            for number in range(30):
                with contextlib.suppress(asyncio.CancelledError):
                    await ctx.step(lambda step, token, number: ran.append(number), number)
            with anyio.CancelScope(shield=True):
                await ctx.step(lambda *_: ran.append("shielded"))

    await decision(decide)

    assert ran == ["shielded"]


async def test_an_anyio_group_unwinds_in_the_order_in_which_its_tasks_began():
    async def decide(ctx):
        order = []

        async def member(number):
            try:
                await ctx.wait(600)
            finally:
                order.append(number)

        async with anyio.create_task_group() as group:
            for number in range(20):
                group.start_soon(member, number)
            await ctx.wait(1)
            group.cancel_scope.cancel()
        return order

    assert await decision(decide) == list(range(20))


# Timers.


@pytest.mark.parametrize("seconds", [1 / 3, 0.0001, 0.1 + 0.2, 1.0004, 7 / 3])
async def test_a_sleep_is_never_short(seconds):
    async def decide(ctx):
        loop, enough = asyncio.get_running_loop(), []
        for _ in range(5):
            end = loop.time() + seconds
            await asyncio.sleep(seconds)
            enough.append(loop.time() >= end)
        return enough

    assert await decision(decide) == [True] * 5


def polling(times, seconds):
    @durable_execution
    async def handler(event, ctx):
        for _ in range(times):
            await asyncio.sleep(seconds)
        await ctx.wait(60)

    return handler


async def test_a_line_that_writes_a_hundred_short_timers_gets_one_warning(capsys):
    with pytest.warns(DeterminismWarning, match="100 timers.*wait_for_condition") as caught:
        execution = await LocalRunner(polling(150, 0.05)).run()

    assert [(each.filename, each.lineno) for each in caught] == [(__file__, inspect.getsourcelines(polling)[1] + 4)]
    assert capsys.readouterr().out.count("100 timers") == 1
    assert took(execution, 67.5, within=0.2)


async def test_fewer_timers_and_timeouts_that_do_not_fire_are_quiet():
    async def workflow(event, ctx):
        for _ in range(120):
            await asyncio.wait_for(ctx.step(echo, 1), 0.5)

    assert (await LocalRunner(polling(99, 0.05), strict=True).run()).status == "SUCCEEDED"
    assert (await run(workflow, strict=True)).status == "SUCCEEDED"
