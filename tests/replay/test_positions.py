"""What a library does in only some invocations moves no operation, and a key takes the place of a position."""

import asyncio
import gc
import weakref
from datetime import timedelta

import anyio
import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError, durable_execution
from durable_execution.testing import LocalRunner
from tests.runtime.support import echo, run, took

from .neighbours import library
from .support import Till, begin_on_format_1, changing, refusal

RIGHT = (["receipt-a", "receipt-b"], ["a", "b"])
each_side = pytest.mark.parametrize("side", [1, -1], ids=["live", "on replay"])
each_depth = pytest.mark.parametrize("depth", [0, 2])


async def with_and_without(extra, work, side, **options):
    async def disturbed(ctx):
        await extra(ctx)
        return await work(ctx)

    return await changing(*(disturbed, work)[::side], **options)


@each_side
@each_depth
@pytest.mark.parametrize("manner", range(5))
async def test_a_librarys_task_or_timer_moves_nothing(manner, side, depth):
    till = Till()

    async def housekeeping(ctx):
        library.start_housekeeping(manner, 0.1)

    async def work(ctx):
        await asyncio.gather(asyncio.sleep(30))
        await asyncio.sleep(30)
        return await till.pay_both(ctx)

    execution = await with_and_without(housekeeping, work, side, depth=depth)

    assert (execution.result, till.paid) == RIGHT
    assert took(execution, 120, within=1.1)


@each_side
async def test_anyios_wrapper_does_not_make_tasks_namesakes(side):
    till = Till()

    async def work(ctx, *strays):
        async with anyio.create_task_group() as group:
            for stray in strays:
                group.start_soon(stray, 0)
            handles = [group.start_soon(till.pay, ctx, who) for who in "ab"]
        return [handle.return_value for handle in handles]

    execution = await changing(*(lambda ctx: work(ctx, library.flush), work)[::side])

    assert (execution.result, till.paid) == RIGHT


def start_a_namesake(manner):
    async def pay():
        await asyncio.sleep(0.001)

    pay.__qualname__ = Till.pay.__qualname__
    loop = asyncio.get_running_loop()
    match manner:
        case "create_task":
            loop.create_task(pay())  # noqa: RUF006
        case "Task":
            asyncio.Task(pay())
        case "call_later":
            loop.call_later(0, start_a_namesake, "create_task")
        case _:
            getattr(loop, manner)(start_a_namesake, "create_task")


class Unclosed:
    def __init__(self, manner):
        self.manner = manner

    def __del__(self):
        start_a_namesake(self.manner)


class Plain:
    pass


def by_del(manner):
    Unclosed(manner)


def by_finalize(manner):
    weakref.finalize(Plain(), start_a_namesake, manner)


def by_collection(manner):
    garbage = Plain()
    garbage.cycle = garbage
    watching = weakref.ref(garbage, lambda _: start_a_namesake(manner))
    del garbage
    gc.collect(1)
    assert watching() is None


@each_side
@pytest.mark.parametrize("manner", ["create_task", "Task", "call_soon", "call_soon_threadsafe", "call_later"])
@pytest.mark.parametrize("finalize", [by_del, by_finalize, by_collection])
async def test_a_finalizers_task_takes_no_position(finalize, manner, side):
    till = Till()

    async def extra(ctx):
        finalize(manner)

    async def work(ctx):
        await ctx.step(echo, 0, 1)
        return await till.pay_both(ctx)

    execution = await with_and_without(extra, work, side)

    assert (execution.result, till.paid) == RIGHT
    assert "Timer" not in {operation.subtype for operation in execution.operations}


@each_side
@each_depth
async def test_a_stray_namesake_is_refused_before_anyone_is_paid_again(side, depth):
    till = Till()

    async def extra(ctx):
        start_a_namesake("create_task")

    execution = await with_and_without(extra, till.pay_both, side, depth=depth)

    assert "It asks for the step 'pay' at another position" in refusal(execution)
    assert till.paid == ["a", "b"]


@each_side
async def test_format_1_refuses_what_it_cannot_tell_apart(side, monkeypatch):
    begin_on_format_1(monkeypatch)
    till = Till()

    execution = await with_and_without(lambda ctx: asyncio.create_task(asyncio.sleep(0)), till.pay_both, side)

    assert "never reaches" in refusal(execution)
    assert till.paid == ["a", "b"]
    assert {len(operation.id) for operation in execution.operations} == {32}


@each_side
async def test_a_wait_for_with_no_time_moves_nothing_on_any_python(side):
    """It makes a task on every Python, but its other uses do so only on 3.11."""
    till = Till()

    async def extra(ctx):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(till.pay(ctx, "nobody"), 0)

    execution = await with_and_without(extra, till.pay_both, side)

    assert (execution.result, till.paid) == RIGHT


async def test_ties_go_by_the_order_of_creation_and_not_by_name():
    async def workflow(event, ctx):
        seen = []

        async def zebra():
            seen.append(await ctx.wait(5) or "zebra")

        async def ant():
            seen.append(await ctx.wait(5) or "ant")

        await asyncio.gather(zebra(), ant(), zebra())
        return seen

    assert (await run(workflow)).result == ["zebra", "ant", "zebra"]


async def test_a_tie_keeps_its_winner_when_a_stray_task_reorders_the_creation():
    def race(cold):
        async def work(ctx):
            seen = []

            async def runner(label):
                if cold and label == "a":
                    await asyncio.create_task(asyncio.sleep(0))
                seen.append(await ctx.step(echo, label))

            await asyncio.gather(runner("a"), runner("b"))
            return seen

        return work

    assert (await changing(race(cold=True), race(cold=False))).result == ["b", "a"]


async def test_a_reused_arn_gets_new_keys_and_random_values():
    @durable_execution
    async def handler(event, ctx):
        return [await ctx.step(lambda step, token: step.idempotency_key), str(ctx.uuid4()), ctx.random()]

    async def started_at(second):
        runner = LocalRunner(handler)
        runner._execution_id, runner._world.clock.origin = "nightly", second * 1_000_000
        return (await runner.run()).result

    first, again, later = [await started_at(second) for second in (1_750_000_000, 1_750_000_000, 1_760_000_000)]

    assert first == again
    assert set(first).isdisjoint(later)


async def give(*args):
    return args[-1]


async def callback_id(ctx, who, key):
    return (await ctx.create_callback(name=who, key=key)).id and who


KEYED = {
    "step": lambda ctx, who, key: ctx.step(give, who, key=key),
    "child": lambda ctx, who, key: ctx.run_in_child_context(give, who, key=key),
    "wait": lambda ctx, who, key: ctx.wait(1, name=who, key=key),
    "wait_until": lambda ctx, who, key: ctx.wait_until(ctx.now() + timedelta(seconds=1), name=who, key=key),
    "callback": callback_id,
    "wait_for_callback": lambda ctx, who, key: ctx.wait_for_callback(give, who, name="ask", key=key),
    "condition": lambda ctx, who, key: ctx.wait_for_condition(give, who, key=key),
    "invoke": lambda ctx, who, key: ctx.invoke("echo", who, key=key),
    "map": lambda ctx, who, key: ctx.map([who], give, key=key),
    "parallel": lambda ctx, who, key: ctx.parallel([lambda *_: who], name=who, key=key),
}
each_kind = pytest.mark.parametrize("kind", KEYED)


def runner_for(workflow):
    runner = LocalRunner(durable_execution(workflow), {"echo": lambda event, context: event})
    runner.mock_callback("ask", "one", "two", "three")
    return runner


@each_kind
async def test_keyed_operations_may_come_in_any_order_and_from_any_task(kind):
    order, seen = ["a", "b", "c"], []

    async def workflow(event, ctx):
        async def in_a_task(who):
            return await KEYED[kind](ctx, who, f"pay/{who}")

        order.reverse()
        results = await asyncio.gather(*map(in_a_task, order))
        await ctx.step(echo, "positional")
        seen.append(dict(zip(order, results, strict=True)))
        await ctx.wait(60)

    execution = await runner_for(workflow).run()

    assert execution.status == "SUCCEEDED", execution
    assert seen[0] == seen[1]


@each_kind
async def test_a_key_is_used_once_in_a_context(kind):
    async def workflow(event, ctx):
        await KEYED[kind](ctx, "a", "order-7")
        await ctx.run_in_child_context(lambda child, token: KEYED[kind](child, "a", "order-7"))
        with pytest.raises(ValueError, match="'order-7' is used twice in one context"):
            await ctx.step(give, key="order-7")

    assert (await runner_for(workflow).run()).status == "SUCCEEDED"


@pytest.mark.parametrize("flat", [False, True])
async def test_each_item_of_a_map_has_keys_of_its_own(flat):
    def work(ctx):
        return ctx.map("ab", lambda child, token, who: child.step(give, who, key="pay"), flat=flat)

    async def results(ctx):
        return (await work(ctx)).results

    assert (await changing(results, results)).result == ["a", "b"]


@each_kind
@pytest.mark.parametrize(("key", "error"), [(7, "TypeError"), ("", "ValueError")])
async def test_a_key_is_text(kind, key, error):
    async def workflow(event, ctx):
        await KEYED[kind](ctx, "a", key)

    execution = await runner_for(workflow).run()

    assert (execution.error.type, execution.operations) == (error, [])
    assert execution.error.message.startswith("key=")


@pytest.mark.parametrize("key", ["支払い", "lone \ud800", "x" * 5000, "a/cancel"], ids=range(4))
async def test_any_text_is_a_key(key):
    outside = CancellationTokenSource().token

    async def work(ctx):
        return [await ctx.step(give, 1, key="a", token=outside), await ctx.step(give, 2, key=key)]

    assert (await changing(work, work)).result == [1, 2]


async def test_a_keyed_step_gives_the_same_idempotency_key_wherever_it_moves():
    keys = []

    async def charge(step, token):
        keys.append(step.idempotency_key)

    @durable_execution
    async def handler(event, ctx):
        async def moved():
            await ctx.step(charge, key="charge")

        await (asyncio.create_task(moved()) if keys else moved())

    execution = await LocalRunner(handler).crash(before="charge").run()

    assert (execution.status, len(keys), len(set(keys))) == ("SUCCEEDED", 2, 1)


async def test_keyed_operations_are_cancelled_in_the_order_of_their_keys():
    async def workflow(event, ctx):
        source, seen = CancellationTokenSource(), []

        async def wait(key):
            with pytest.raises(OperationCanceledError):
                await ctx.wait(60, key=key, token=source.token)
            seen.append(key)

        source.cancel_after(1)
        await asyncio.gather(*map(wait, "cab"))
        return seen

    assert (await run(workflow)).result == ["a", "b", "c"]


async def test_the_time_after_keyed_steps_does_not_depend_on_their_order():
    times = []

    def in_order(keys):
        async def work(ctx):
            for key in keys:
                await ctx.step(echo, 0, 5, key=key)
            times.append(ctx.now())

        return work

    assert (await changing(in_order("ab"), in_order("ba"))).status == "SUCCEEDED"
    assert times[0] == times[1]


async def test_keys_make_bare_coroutines_safe_in_as_completed():
    async def work(ctx):
        async def quote(seconds):
            return await ctx.step(echo, seconds, seconds, key=f"quote-{seconds}")

        return [await each for each in asyncio.as_completed([quote(3), quote(1), quote(2)])]

    assert (await changing(work, work)).result == [1, 2, 3]


async def test_an_undo_step_holds_its_key_from_when_it_is_added():
    async def workflow(event, ctx):
        async with ctx.saga() as saga:
            saga.on_failure(echo, "refunded", name="refund", key="order-7")
            await ctx.step(echo, "charged", name="charge", key="order-7")

    execution = await run(workflow)

    assert execution.error.type == "ValueError"
    assert [(operation.name, operation.status) for operation in execution.operations] == [("refund", "SUCCEEDED")]
