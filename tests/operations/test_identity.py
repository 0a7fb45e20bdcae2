"""Names, and the check of each call against history."""

import asyncio
import contextlib
import itertools

import pytest

from .harness import events, run, value_of
from .kinds import each_depth


async def done(*_):
    return True


CALLS = {
    "step": lambda ctx, name: ctx.step(done, name=name),
    "wait": lambda ctx, name: ctx.wait(1, name=name),
    "child context": lambda ctx, name: ctx.run_in_child_context(done, name=name),
    "callback": lambda ctx, name: ctx.create_callback(name=name),
    "wait_for_callback": lambda ctx, name: ctx.wait_for_callback(done, name=name, timeout=1),
    "wait_for_condition": lambda ctx, name: ctx.wait_for_condition(done, name=name),
    "invoke": lambda ctx, name: ctx.invoke("missing", name=name),
}


async def call(ctx, kind, name):
    with contextlib.suppress(Exception):
        await CALLS[kind](ctx, name)


@pytest.mark.parametrize("kind", CALLS)
@pytest.mark.parametrize(
    "name",
    ["a plain: name/1", "支払い 💳", "line\nbreak\x7f", "lone \ud800", "x" * 257, "é" * 1000],
    ids=["plain", "non-ascii", "control", "surrogate", "long", "long non-ascii"],
)
async def test_any_name_works_and_replays(kind, name):
    _, execution = await value_of(lambda ctx: call(ctx, kind, name))

    assert execution.operation(name) == execution.operations[0]


@pytest.mark.parametrize("name", ["a plain: name/1", " ", "x" * 256])
async def test_a_name_that_the_service_takes_is_sent_verbatim(name):
    assert (await run(lambda ctx: ctx.step(done, name=name))).operations[0].name == name


async def test_an_empty_name_is_no_name():
    _, execution = await value_of(lambda ctx: ctx.step(done, name=""))

    assert execution.operations[0].name is None


async def redeployed(old, new, *, depth=0):
    """Runs `old(ctx)` to its end, then replays its history with `new(ctx)`."""
    finished = []

    async def workflow(ctx):
        await (new if finished else old)(ctx)
        finished.append(True)
        await ctx.wait(60)

    return await run(workflow, depth=depth)


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(CALLS, 2)))
async def test_another_kind_of_operation_fails_the_execution_and_names_both(old, new):
    execution = await redeployed(lambda ctx: call(ctx, old, "x"), lambda ctx: call(ctx, new, "x"))

    assert execution.error.type == "NonDeterminismError"
    assert f"asked for the {new} 'x', but history has the {old} 'x'" in execution.error.message


@each_depth
@pytest.mark.parametrize("kind", CALLS)
async def test_a_renamed_operation_fails_the_execution_and_no_context_records_it(kind, depth):
    execution = await redeployed(lambda ctx: call(ctx, kind, "old"), lambda ctx: call(ctx, kind, "new"), depth=depth)

    assert execution.error.type == "NonDeterminismError"
    assert "'old'" in execution.error.message and "'new'" in execution.error.message
    assert [operation.status for operation in execution.operations[:depth]] == ["STARTED"] * depth


@pytest.mark.parametrize(("old", "new"), [("x" * 300 + "a", "x" * 300 + "b"), ("é", "è")], ids=["long", "non-ascii"])
async def test_names_that_differ_stay_different_on_the_wire(old, new):
    execution = await redeployed(lambda ctx: call(ctx, "step", old), lambda ctx: call(ctx, "step", new))

    assert execution.error.type == "NonDeterminismError"


async def test_no_handler_can_hide_a_mismatch_or_work_after_it():
    ran = []

    async def stubborn(ctx):
        with contextlib.suppress(BaseException):
            await asyncio.gather(call(ctx, "step", "x"), return_exceptions=True)
        with contextlib.suppress(BaseException):
            await ctx.step(lambda step, token: ran.append(1))

    execution = await redeployed(lambda ctx: asyncio.gather(call(ctx, "wait", "x")), stubborn)

    assert (execution.error.type, ran) == ("NonDeterminismError", [])
    assert "StepStarted" not in events(execution)
