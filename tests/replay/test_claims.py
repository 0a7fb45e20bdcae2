"""A replay that goes another way is stopped before it does any new work."""

import asyncio
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path
from uuid import UUID, uuid4

import anyio
import pytest
from pydantic import BaseModel, Field

from durable_execution import Branch, Completion, DeterminismWarning, durable_execution
from durable_execution.testing import LocalRunner, explore, replay
from tests.runtime.support import echo, edit_events

from .neighbours import library
from .support import Till, begin_on_format_1, changing, refusal

each_depth = pytest.mark.parametrize("depth", [0, 2])


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def id_format(request, monkeypatch):
    if request.param == 1:
        begin_on_format_1(monkeypatch)


async def give(*args):
    return args[-1]


KINDS = {
    "step": lambda ctx: ctx.step(give, 1, name="x"),
    "wait": lambda ctx: ctx.wait(1, name="x"),
    "callback": lambda ctx: ctx.create_callback(name="x"),
    "child context": lambda ctx: ctx.run_in_child_context(give, 1, name="x"),
    "map": lambda ctx: ctx.map([1], give, name="x"),
}


@each_depth
@pytest.mark.parametrize("kind", KINDS)
async def test_an_operation_that_moves_into_a_task_does_not_run_again(kind, depth, id_format):
    async def work(ctx):
        await KINDS[kind](ctx)
        await asyncio.sleep(0)

    async def moved(ctx):
        await asyncio.create_task(work(ctx))

    execution = await changing(work, moved, depth=depth)

    assert f"History has the {kind} 'x'" in refusal(execution)
    assert [operation.name for operation in execution.operations].count("x") == 1


def skipping(ending, **options):
    """A workflow whose replay leaves out its finished step, and goes to `ending(ctx)`."""
    charged = []

    @durable_execution(**options)
    async def handler(event, ctx):
        if charged:
            return await ending(ctx)
        await ctx.step(lambda *_: charged.append(1), key="charge", name="charge")
        return await ctx.wait(60, key="pause")

    return LocalRunner(handler)


async def returns(ctx):
    return "done"


@pytest.mark.parametrize(
    "ending",
    [returns, lambda ctx: ctx.wait(5), lambda ctx: asyncio.sleep(5), lambda ctx: asyncio.Event().wait()],
    ids=["returns", "waits", "sleeps", "deadlocks"],
)
async def test_nothing_is_written_and_no_result_given_while_a_record_is_unclaimed(ending, id_format):
    execution = await skipping(ending).run()

    assert "History has the step 'charge' (SUCCEEDED), which the workflow never reaches" in refusal(execution)
    assert len(execution.operations) == 2


async def test_a_cancel_does_not_hide_it():
    execution = await skipping(lambda ctx: ctx.wait(5), cancellable=True).start()
    await execution.cancel()

    assert "never reaches" in refusal(await execution.wait())


async def test_the_handlers_own_error_stands():
    async def fails(ctx):
        raise LookupError("no such order")

    assert (await skipping(fails).run()).error.type == "LookupError"


async def test_a_sleep_that_moves_into_a_task_does_not_start_again(id_format):
    async def moved(ctx):
        await asyncio.create_task(asyncio.sleep(3600))

    assert "History has the unnamed timer" in refusal(await changing(lambda ctx: asyncio.sleep(3600), moved))


async def test_a_sleep_that_moves_to_another_package_does_not_start_again():
    assert "History has the unnamed timer" in refusal(
        await changing(lambda ctx: asyncio.sleep(3600), lambda ctx: library.flush(3600))
    )


async def test_a_timer_that_only_a_cold_process_sets_is_no_error():
    async def warm(ctx):
        return await ctx.step(echo, "done")

    async def cold(ctx):
        await asyncio.sleep(0.1)
        return await warm(ctx)

    assert (await changing(cold, warm)).result == "done"


async def test_a_stray_timer_cannot_take_the_record_of_a_sleep():
    invocations = []

    @durable_execution
    async def handler(event, ctx):
        invocations.append(1)
        if len(invocations) > 1:
            asyncio.get_running_loop().call_later(1, int)
        await asyncio.sleep(3600)

    assert "a timer that history has at another position" in refusal(await LocalRunner(handler).run())


async def test_children_that_the_service_does_not_prune_are_no_error():
    @durable_execution
    async def handler(event, ctx):
        await ctx.run_in_child_context(lambda child, token: child.map([1], lambda item, *_: item.step(echo, 1)))
        await ctx.wait(60)

    runner = LocalRunner(handler)
    seen = []

    def unprune(event):
        operations = event["InitialExecutionState"]["Operations"]
        for wire in runner._world.service.operations(event["DurableExecutionArn"]):
            if "ParentId" in wire:
                seen.append(wire["SubType"])
                operations.insert(1, wire)  # ahead of its parent too

    edit_events(runner, unprune)

    assert ((await runner.run()).status, seen) == ("SUCCEEDED", ["Map", "MapIteration", "Step"])


@pytest.mark.parametrize("to_thread", [asyncio.to_thread, anyio.to_thread.run_sync])
async def test_the_check_waits_for_a_slow_thread(to_thread, monkeypatch):
    monkeypatch.setattr("durable_execution.runtime.aio.threads._HOLD_SECONDS", 0)
    till = Till()

    async def work(ctx):
        await to_thread(time.sleep, 0.02)
        return await till.pay_both(ctx)

    assert ((await changing(work, work)).status, till.paid) == ("SUCCEEDED", ["a", "b"])


async def test_explore_names_a_step_that_the_undisturbed_run_would_repeat():
    runs = []

    @durable_execution
    async def handler(event, ctx):
        runs.append(1)
        await ctx.step(echo, 1, name="charge", key=str(len(runs)))
        await ctx.wait(60)

    report = await explore(handler, timings=0)

    assert "the step 'charge'" in report.differing[0].message
    assert report.differing[0].disturbance == "no disturbance"


@pytest.mark.parametrize(
    ("rename", "said"),
    [
        (lambda old: old[:32] * 2, "not this SDK's: another SDK wrote them"),
        (lambda old: old.replace("-2-", "-3-"), "a newer release"),
        (lambda old: old[:32] if old.endswith("-2-1") else old, "rolled back to release 0.1"),
    ],
)
async def test_ids_that_are_not_ours_are_said_to_be_so(rename, said):
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(1)
        await ctx.wait(60)

    history = (await LocalRunner(handler).run()).history
    for event in history:
        if event["EventType"].startswith("Wait"):
            event["Id"] = rename(event["Id"])

    assert said in (await replay(handler, history)).divergence.message


# Changed arguments.


async def undo_in_turn(ctx, who):
    with pytest.raises(LookupError):
        async with ctx.saga() as saga:
            saga.on_failure(give, who)
            raise LookupError


CALLS = {
    "step": lambda ctx, who: ctx.step(give, who),
    "partial": lambda ctx, who: ctx.step(partial(give, who), result_type=object, serializer=Nothing()),
    "with a uuid": lambda ctx, who: ctx.step(give, who, ctx.uuid4()),
    "child": lambda ctx, who: ctx.run_in_child_context(give, who),
    "condition": lambda ctx, who: ctx.wait_for_condition(give, who),
    "invoke": lambda ctx, who: ctx.invoke("echo", who),
    "undo": undo_in_turn,
}
CAPTURING = {
    "closure": lambda ctx, who: ctx.step(lambda step, token: who),
    "default": lambda ctx, given: ctx.step(lambda step, token, who=given: who),
    "factory": lambda ctx, who: ctx.step(paying(who)),
    "method": lambda ctx, who: ctx.step(Customer(who).pay),
    "frozen dataclass": lambda ctx, who: ctx.step(paying(Customer(who))),
    "child's closure": lambda ctx, who: ctx.run_in_child_context(lambda child, token: who),
}


def paying(who):
    return lambda *_: str(who)


@dataclass(frozen=True)
class Customer:
    name: str

    def pay(self, step, token):
        return self.name


class Nothing:
    def serialize(self, value):
        return ""

    def deserialize(self, text):
        return None


def reordered(call, first, later, **options):
    """The first order holds until all its calls have finished, however many invocations that takes."""
    orders = [first]

    async def work(ctx):
        for who in orders[-1]:
            await call(ctx, who)
        orders.append(later)

    return changing(work, work, functions={"echo": lambda who, _: who}, **options)


@pytest.mark.filterwarnings("ignore::durable_execution.DeterminismWarning")
@each_depth
@pytest.mark.parametrize("kind", [*CALLS, *CAPTURING])
@pytest.mark.parametrize(("first", "later"), [("ab", "ba"), ("abc", "bca"), ("ac", "ba"), ("ab", "bc")])
async def test_calls_in_another_order_are_refused(kind, first, later, depth):
    call = {**CALLS, **CAPTURING}[kind]

    assert "come in another order" in refusal(await reordered(call, first, later, depth=depth))


@pytest.mark.parametrize("kind", CALLS)
async def test_a_changed_constant_is_a_warning_and_a_log_line(kind, capsys):
    with pytest.warns(DeterminismWarning, match="other arguments than when it first ran") as caught:
        execution = await reordered(CALLS[kind], "ab", "xb")

    assert execution.status == "SUCCEEDED"
    assert kind == "undo" or [warning.filename for warning in caught] == [__file__]
    assert capsys.readouterr().out.count("other arguments than when it first ran") == 1


@pytest.mark.parametrize("kind", CAPTURING)
async def test_a_change_in_what_a_body_captures_is_only_a_log_line(kind, capsys):
    assert (await reordered(CAPTURING[kind], "ab", "xb")).status == "SUCCEEDED"
    assert capsys.readouterr().out.count("uses other values than when it first ran") == 1


@pytest.mark.filterwarnings("ignore::durable_execution.DeterminismWarning")
@pytest.mark.parametrize("in_a_child", [False, True])
async def test_a_result_is_known_by_the_arguments_that_it_finished_with(in_a_child):
    """The first position begins as a's and finishes as b's. Then the order changes back."""
    orders, paid = iter(["ab", "ba", "ab"]), []

    async def pay(step, token, who):
        if step.attempt == 1 and not paid:
            raise ConnectionError
        paid.append(who)

    async def child(ctx, token, who):
        await ctx.step(lambda *args: pay(*args, names[0]), name="pay")

    names = []

    @durable_execution
    async def handler(event, ctx):
        for who in next(orders):
            names[:] = who
            await (ctx.run_in_child_context(child, who) if in_a_child else ctx.step(pay, who))
            await ctx.wait(60)

    assert "come in another order" in refusal(await LocalRunner(handler).run())
    assert paid == ["b"]


async def test_a_tests_own_record_of_what_ran_is_no_change():
    sent, towns = [], ["Oslo"]

    async def send(step, token, log, *_):
        log.append(1)

    @durable_execution
    async def handler(event, ctx):
        await ctx.step(send, sent)
        await ctx.run_in_child_context(lambda child, token, log: child.step(send, log), sent)
        await ctx.parallel([Branch(lambda child, token, log: child.step(send, log), sent)])
        await ctx.step(echo, towns)
        await ctx.wait(60)

    execution = await LocalRunner(handler).start()
    towns.append("Bergen")

    with pytest.warns(DeterminismWarning, match="step 'echo'") as caught:
        await execution.wait()
    assert len(caught) == 1


async def test_a_cache_that_bodies_fill_is_not_taken_for_a_swap():
    async def poll(step, token, cache):
        cache["token"] = "t"

    @durable_execution
    async def handler(event, ctx):
        cache = {}
        for _ in range(3):
            await ctx.step(poll, cache)
            await ctx.step(poll, cache)
            await ctx.wait(60)

    with pytest.warns(DeterminismWarning, match="other arguments"):
        assert (await LocalRunner(handler).run()).status == "SUCCEEDED"


async def test_a_variable_that_bodies_assign_is_not_compared():
    @durable_execution
    async def handler(event, ctx):
        light = "red"

        async def switch(step, token):
            nonlocal light
            light = "green" if light == "red" else "red"

        for _ in range(3):
            await ctx.step(switch)
            await ctx.step(switch)
            await ctx.wait(60)

    assert (await LocalRunner(handler).run()).status == "SUCCEEDED"


class Colour(Enum):
    RED, GREEN = 1, 2


@dataclass
class Line:
    sku: str
    id: UUID = field(default_factory=uuid4)


class Order(BaseModel):
    lines: list[Line] = Field(default_factory=list)
    id: UUID = Field(default_factory=uuid4)


def vast():
    value = [0]
    for _ in range(40):
        value = [value, value]
    return value


def cycle():
    value = []
    value.append(value)
    return value


def step_with(value):
    return lambda ctx: ctx.step(lambda *_: None, value)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (1, 2),
        (1, "1"),
        (10**5000, 10**5001),
        (0.5, 0.25),
        (b"a", b"b"),
        ("x" * 9000 + "a", "x" * 9000 + "b"),
        ("x" * 9000 + "a" + "x" * 9000, "x" * 9000 + "b" + "x" * 9000),
        (Path("a"), Path("b")),
        ([1, 2], [2, 1]),
        ({"a": 1, "b": 2}, {"a": 2, "b": 1}),
        ({"a"}, {"b"}),
        (Colour.RED, Colour.GREEN),
        (date(2025, 1, 1), date(2025, 1, 2)),
        (Decimal(1), Decimal(2)),
        (UUID(int=1), UUID(int=2)),
        (Order(lines=[Line("tea")]), Order(lines=[Line("jam")])),
        ([object(), 1], [object(), 2]),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_plain_data_is_compared(first, later):
    with pytest.warns(DeterminismWarning, match="other arguments"):
        await changing(step_with(first), step_with(later))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (object(), object()),
        (lambda: 1, lambda: 2),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({0, 8}, {8, 0}),
        (Order(lines=[Line("tea")]), Order(lines=[Line("tea")])),
        (make_dataclass("A", ["sku"])("tea"), make_dataclass("B", ["sku", ("gift", bool, False)])("tea")),
        (vast(), vast()),
        (cycle(), cycle()),
    ],
    ids=["object", "function", "dict", "set", "default factory", "new field", "vast", "cycle"],
)
async def test_what_is_equal_or_has_no_stable_form_is_quiet(first, later):
    assert (await changing(step_with(first), step_with(later))).status == "SUCCEEDED"


SET_OF_NAMES = """
import asyncio, json, sys
from durable_execution import durable_execution
from durable_execution.testing import LocalRunner, replay

@durable_execution
async def handler(event, ctx):
    for who in set("abcdefgh"):
        await ctx.step(lambda step, token: who, name="pay", key=who if event == "keyed" else None)

histories = json.load(sys.stdin) or [asyncio.run(LocalRunner(handler).run(each)).history for each in ("plain", "keyed")]
print(json.dumps([histories, [asyncio.run(replay(handler, history)).ok for history in histories]]))
"""


def test_a_process_with_another_hash_seed_is_refused_unless_the_steps_have_keys():
    def in_a_process(seed, histories):
        command, environment = [sys.executable, "-c", SET_OF_NAMES], {**os.environ, "PYTHONHASHSEED": seed}
        output = subprocess.check_output(command, input=json.dumps(histories), env=environment, text=True)
        return json.loads(output.splitlines()[-1])

    histories, verdicts = in_a_process("1", None)

    assert (verdicts, in_a_process("2", histories)[1]) == ([True, True], [False, True])


# Batches.


def mapping(items, **options):
    async def work(ctx):
        await ctx.map(items, lambda child, token, item: child.step(echo, 0), **options)

    return work


@each_depth
@pytest.mark.parametrize("later", ["abc", "a", "ba", "ax", ""])
@pytest.mark.parametrize("options", [{}, {"flat": True}, {"completion": Completion(tolerated_failures=1)}], ids=str)
async def test_a_finished_map_refuses_other_items(later, options, depth):
    execution = await changing(mapping("ab", **options), mapping(later, **options), depth=depth)

    assert "has other items than when it began" in refusal(execution)


@pytest.mark.parametrize("later", ["abc", "a"])
async def test_a_finished_map_of_format_1_refuses_another_number_of_items(later, monkeypatch):
    begin_on_format_1(monkeypatch)

    assert "has other items" in refusal(await changing(mapping("ab"), mapping(later)))


async def test_a_map_that_ended_early_counts_its_items_too():
    def race(count):
        return mapping([object() for _ in range(count)], completion=Completion(min_successful=1), max_concurrency=1)

    assert (await changing(race(3), race(3))).status == "SUCCEEDED"
    assert "has other items" in refusal(await changing(race(3), race(4)))


async def left(ctx, token, *_):
    return "left"


async def right(ctx, token, *_):
    return "right"


def side_by_side(*branches):
    async def work(ctx):
        await ctx.parallel(branches)

    return work


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ((left, right), (right, left)),
        ((left, right), (left, right, right)),
        (tuple(map(paying, "ab")), tuple(map(paying, "ba"))),
        ([lambda c, t, who=who: who for who in "ab"], [lambda c, t, who=who: who for who in "ba"]),
        ((Branch(left, "a"), Branch(left, "b")), (Branch(left, "a"), Branch(left, "c"))),
        ((Branch(left, ["a"]), Branch(left, ["b"])), (Branch(left, ["b"]), Branch(left, ["a"]))),
    ],
)
async def test_a_finished_parallel_refuses_other_branches(first, later):
    assert "has other branches" in refusal(await changing(side_by_side(*first), side_by_side(*later)))


async def test_a_cache_that_branches_are_given_may_change_with_a_warning():
    with pytest.warns(DeterminismWarning, match="other arguments"):
        execution = await changing(side_by_side(Branch(left, {})), side_by_side(Branch(left, {"warm": True})))

    assert execution.status == "SUCCEEDED"
