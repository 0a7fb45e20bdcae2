"""What reaches a blocking body when its token fires, with and without `interrupt=True`."""

import asyncio
import contextlib
import itertools
import socket
import threading

import pytest

from durable_execution import CancellationTokenSource, Retry

from ..cancellation.stories import Story, logs, note, observe
from .spinning import cancel_when, spin


def cancelled_story(*bodies, ready, **options):
    async def scenario(ctx):
        source = CancellationTokenSource()
        steps = [observe(ctx.step(body, token=source.token, **options)) for body in bodies]
        *outcomes, _ = await asyncio.gather(*steps, cancel_when(ctx, ready, source))
        return [*outcomes, await observe(note(ctx, [], "next", token=source.token))]

    return Story(scenario)


async def test_by_default_a_body_is_left_to_stop_by_itself():
    effects = []

    def body(step, token):
        effects.append("began")
        spin(until=lambda: token.is_cancelled)
        threading.Event().wait(0.01)  # lets the loop's thread run, as an interrupt would need
        effects.append("finished its write")
        token.raise_if_cancelled()

    assert await cancelled_story(body, ready=lambda: effects).outcome() == ["cancelled: stop"] * 2
    assert effects == ["began", "finished its write"]


@pytest.mark.parametrize("count", [1, 2])
async def test_an_interrupt_cuts_each_body_short(count):
    began, effects = [], []

    def body(step, token):
        try:
            began.append(step.attempt)
            spin()
            effects.append("ran for 20 s")
        except Exception:
            effects.append("caught as an Exception")
        except asyncio.CancelledError:
            effects.append(token.reason)
            raise

    story = cancelled_story(*[body] * count, ready=lambda: len(began) == count, interrupt=True)
    assert await story.outcome() == ["cancelled: stop"] * (count + 1)
    assert (began, effects, story.failures) == ([1] * count, ["stop"] * count, [])


def loop_for_ever(busy):
    while True:
        pass


def loop_on_a_condition(busy):
    while busy:
        pass


def loop_that_ends_in_an_if(busy):
    for number in itertools.count():
        if number < 0:
            busy.clear()


@pytest.mark.parametrize("loop", [loop_for_ever, loop_on_a_condition, loop_that_ends_in_an_if])
async def test_cleanup_runs_around_a_loop_that_has_a_function_of_its_own(loop):
    """Written directly in the `try`, each of these loops skips the cleanup on some version of CPython."""
    began, effects = [], []

    def body(step, token):
        try:
            with contextlib.ExitStack() as stack:
                stack.callback(effects.append, "exit")
                began.append(step.attempt)
                loop(began)
        finally:
            effects.append("finally")

    assert await cancelled_story(body, ready=lambda: began, interrupt=True).outcome() == ["cancelled: stop"] * 2
    assert effects == ["exit", "finally"]


async def test_other_bodies_and_other_executions_are_untouched():
    began, over = [], threading.Event()

    def bystander(step, token):
        began.append("bystander")
        spin(until=over.is_set)
        return "untouched"

    def victim(step, token):
        try:
            began.append("victim")
            spin()
        finally:
            over.set()

    async def scenario(ctx):
        source = CancellationTokenSource()
        return await asyncio.gather(
            observe(ctx.step(victim, interrupt=True, token=source.token)),
            ctx.step(bystander, interrupt=True),
            cancel_when(ctx, lambda: len(began) == 3, source),
        )

    other = Story(lambda ctx: ctx.step(bystander, interrupt=True))
    outcomes = await asyncio.gather(Story(scenario).outcome(), other.outcome())
    assert outcomes == [["cancelled: stop", "untouched", None], "untouched"]
    assert sorted(began) == ["bystander", "bystander", "victim"]


async def test_a_body_that_swallows_the_interrupt_is_recorded_and_counted_and_the_next_operation_stopped(capsys):
    began = []

    def body(step, token):
        try:
            began.append(step.attempt)
            spin()
        except BaseException:
            return "swallowed"

    story = cancelled_story(body, ready=lambda: began, interrupt=True)
    assert await story.outcome() == ["swallowed", "cancelled: stop"]
    assert (story.execution.operation("body").result, story.actions("next"), began) == ("swallowed", [], [1])
    assert [line["cancellationsIgnored"] for line in logs(capsys, "INFO")] == [1]


async def test_an_error_made_of_the_interrupt_is_logged_and_not_retried(capsys):
    began = []

    def body(step, token):
        try:
            began.append(step.attempt)
            spin()
        except BaseException:
            raise ConnectionError("aborted") from None

    story = cancelled_story(body, ready=lambda: began, interrupt=True)
    assert await story.outcome() == ["cancelled: stop"] * 2
    assert (began, story.failures) == ([1], [])
    assert "raised while being cancelled" in logs(capsys, "WARNING")[0]["message"]


async def test_an_interrupt_that_python_drops_in_a_finalizer_is_sent_again():
    began = []

    class Slow:
        def __del__(self):
            began.append("finalizer")
            spin()

    def body(step, token):
        Slow()
        spin()
        return "ran for 20 s"

    assert await cancelled_story(body, ready=lambda: began, interrupt=True).outcome() == ["cancelled: stop"] * 2


async def test_a_timeout_interrupts_one_attempt():
    def body(step, token):
        spin(until=lambda: step.attempt == 2)
        return step.attempt

    story = Story(lambda ctx: ctx.step(body, interrupt=True, timeout=0.2, retry=Retry(attempts=2)))
    assert (await story.outcome(), story.failures) == (2, ["RETRY"])


async def test_a_thread_stuck_in_a_c_call_is_abandoned_and_interrupted_when_the_call_returns(capsys):
    ours, theirs = socket.socketpair()
    left, effects = threading.Event(), []

    def body(step, token):
        try:
            theirs.recv(1)
            effects.append("next line")
        finally:
            effects.append("finally")
            left.set()

    story = Story(lambda ctx: ctx.step(body, interrupt=True, timeout=0.2, retry=Retry.NEVER), cancel_grace=600)
    with ours, theirs:
        assert (await story.outcome(), effects) == ("StepTimeoutError", [])
        ours.send(b"x")
        assert left.wait(10)
    assert effects == ["finally"]
    assert "Abandoned the step 'body'" in logs(capsys, "WARNING")[0]["message"]


async def test_a_registered_callback_breaks_a_c_call(capsys):
    ours, theirs = socket.socketpair()
    began = []

    def body(step, token):
        token.register(lambda: theirs.shutdown(socket.SHUT_RDWR))
        began.append(step.attempt)
        theirs.recv(1)
        token.raise_if_cancelled()

    with ours, theirs:
        assert await cancelled_story(body, ready=lambda: began).outcome() == ["cancelled: stop"] * 2
    assert logs(capsys, "WARNING") == []
