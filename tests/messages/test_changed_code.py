"""`ctx.patched`, and holding an execution whose code no longer fits it."""

import asyncio

import pytest

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner, explore, replay

from .support import Add, log_lines, notes, subtypes

DAY = 86_400


def deployed(first, **options):
    """A handler whose code a test can replace, as `code[0]`."""
    code = [first]

    @durable_execution(**options)
    async def handler(event, ctx):
        return await code[0](ctx)

    return handler, code


def step(ctx, name):
    return ctx.step(lambda step, token: name, name=name)


async def old(ctx):
    await ctx.wait(DAY)
    done = [await step(ctx, "charge")]
    await ctx.wait(DAY)
    return done


async def new(ctx):
    await ctx.wait(DAY)
    done = [await step(ctx, "screen")] if ctx.patched("screening") else []
    done.append(await step(ctx, "charge"))
    await ctx.wait(DAY)
    await step(ctx, "thank")
    return done


@pytest.mark.parametrize(("days", "expected"), [(0.5, ["screen", "charge"]), (1.5, ["charge"])])
async def test_only_an_execution_that_had_passed_the_point_takes_the_old_way(days, expected):
    handler, code = deployed(old)
    execution = await LocalRunner(handler).start()
    await execution.advance(days * DAY)
    code[0] = new

    assert (await execution.wait()).result == expected
    assert notes(execution, "Patch") == [{"name": "screening", "patched": days < 1}]
    assert await replay(handler, execution.history, deep=True)


async def test_a_finished_history_replays_the_old_way():
    async def guarded(ctx):
        return None if ctx.patched("nothing to do") else await old(ctx)

    execution = await LocalRunner(deployed(old)[0]).run()

    assert await replay(deployed(guarded)[0], execution.history)


async def test_no_crash_changes_the_answer():
    report = await explore(deployed(new)[0], idempotent=["screen", "charge", "thank"], timings=2)

    assert report.ok, report


async def test_the_answer_holds_for_every_turn_of_a_loop_and_in_every_context():
    async def turns(ctx, ask):
        answers = []
        for _ in range(3):
            answers.append(ask(ctx))
            answers.append(await ctx.run_in_child_context(lambda ctx, token: ask(ctx), name="inner"))
            await ctx.wait(DAY)
        return answers

    handler, code = deployed(lambda ctx: turns(ctx, lambda ctx: False))
    execution = await LocalRunner(handler).start()
    code[0] = lambda ctx: turns(ctx, lambda ctx: ctx.patched("change"))

    assert (await execution.wait()).result == [False] * 6
    assert (await LocalRunner(handler).run()).result == [True] * 6


async def test_a_task_that_has_run_ahead_does_not_make_another_ones_point_look_passed():
    async def both(ctx, ask):
        async def late():
            await ctx.wait(2 * DAY)
            return ask()

        return (await asyncio.gather(late(), old(ctx)))[0]

    handler, code = deployed(lambda ctx: both(ctx, lambda: None))
    execution = await LocalRunner(handler).start()
    await execution.advance(1.5 * DAY)
    code[0] = lambda ctx: both(ctx, lambda: ctx.patched("change"))

    assert (await execution.wait()).result is True


async def test_messages_that_the_old_code_handled_count_as_having_passed():
    async def add(ctx, factor):
        total, inbox = 0, ctx.inbox(Add)
        for _ in range(2):
            total += (await inbox.receive()).body.amount * factor()
        return total

    handler, code = deployed(lambda ctx: add(ctx, lambda: 1))
    execution = await LocalRunner(handler).start()
    await execution.send(Add(1))
    code[0] = lambda ctx: add(ctx, lambda: 100 if ctx.patched("cents") else 1)
    await execution.send(Add(2))

    assert (await execution.wait()).result == 3


async def unpatched(ctx):
    await ctx.wait(DAY)
    await step(ctx, "screen")
    return await old(ctx)


async def raising(ctx):
    raise KeyError("a setting that the new code needs")


@pytest.mark.parametrize("broken", [unpatched, raising])
async def test_a_held_execution_waits_for_a_rollback_with_growing_pauses(broken, capsys):
    handler, code = deployed(old, on_nondeterminism="hold")
    execution = await LocalRunner(handler).start()
    await execution.advance(1.5 * DAY)
    code[0] = broken
    await execution.advance(1.5 * DAY)

    holds = [event for event in execution.history if event.get("SubType") == "Hold" and "WaitStartedDetails" in event]
    pauses = [event["WaitStartedDetails"]["Duration"] for event in holds]
    assert (execution.status, pauses[:3], max(pauses)) == ("RUNNING", [60, 120, 240], 6 * 3600)
    assert set(subtypes(execution)) == {"Wait", "Step", "Hold"}
    assert [each.name for each in execution.operations if each.subtype == "Step"] == ["charge"]
    assert sum(line["level"] == "ERROR" for line in log_lines(capsys)) >= len(holds)

    code[0] = old
    assert (await execution.wait()).result == ["charge"]


async def test_by_default_the_execution_fails_and_an_ordinary_error_is_never_held():
    handler, code = deployed(old)
    execution = await LocalRunner(handler).start()
    await execution.advance(1.5 * DAY)
    code[0] = unpatched

    assert (await execution.wait()).error.type == "NonDeterminismError"
    assert (await LocalRunner(deployed(raising, on_nondeterminism="hold")[0]).run()).error.type == "KeyError"


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match='"hold"'):
        deployed(old, on_nondeterminism="pause")
