"""Tokens and sources outside any workflow."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from durable_execution import CancellationToken, CancellationTokenSource, OperationCanceledError

from .stories import Story, note


def test_a_token_reports_the_first_cancel():
    source = CancellationTokenSource()
    source.token.raise_if_cancelled()
    assert (source.token.is_cancelled, source.token.reason) == (False, None)
    source.cancel("first")
    source.cancel("second")
    assert (source.token.is_cancelled, source.token.reason) == (True, "first")
    with pytest.raises(OperationCanceledError, match="first") as caught:
        source.token.raise_if_cancelled()
    assert caught.value.reason == "first"
    assert not isinstance(caught.value, asyncio.CancelledError)


def test_links_carry_a_cancel_one_way():
    left, right = CancellationTokenSource(), CancellationTokenSource()
    CancellationTokenSource(left.token).cancel()
    assert not left.token.is_cancelled
    grandchild = CancellationTokenSource(CancellationTokenSource(left.token, right.token).token)
    gc.collect()
    right.cancel("right")
    assert grandchild.token.reason == CancellationTokenSource(right.token).token.reason == "right"
    assert not left.token.is_cancelled


def test_leaving_a_source_drops_its_links():
    parent = CancellationTokenSource()
    with CancellationTokenSource(parent.token) as child:
        pass
    parent.cancel()
    assert not child.token.is_cancelled


def test_callbacks_run_once_in_order_unless_unregistered():
    source, calls = CancellationTokenSource(), []
    source.token.register(lambda: calls.append("a"))
    unregister = source.token.register(lambda: calls.append("dropped"))
    source.token.register(source.cancel)
    source.token.register(lambda: calls.append("b"))
    unregister()
    unregister()
    source.cancel()
    source.cancel()
    source.token.register(lambda: calls.append("late"))
    assert calls == ["a", "b", "late"]


def test_a_failing_callback_does_not_stop_the_others():
    source, calls = CancellationTokenSource(), []
    source.token.register(lambda: 1 / 0)
    source.token.register(lambda: calls.append(1))
    source.cancel()
    assert calls == [1]


def test_an_unregistered_callback_is_released():
    def callback():
        pass

    source, reference = CancellationTokenSource(), weakref.ref(callback)
    source.token.register(callback)()
    del callback
    gc.collect()
    assert reference() is None


def test_racing_threads_agree_on_the_reason_and_run_each_callback_once():
    def race(index, source, barrier, calls):
        barrier.wait()
        source.token.register(lambda: calls.append(index))
        source.cancel(str(index))
        return source.token.reason

    with ThreadPoolExecutor(8) as pool:
        for _ in range(100):
            shared = CancellationTokenSource(), threading.Barrier(8), []
            futures = [pool.submit(race, index, *shared) for index in range(8)]
            assert len({future.result() for future in futures}) == 1
            assert sorted(shared[2]) == list(range(8))


async def test_a_thread_wakes_every_waiter_that_is_left():
    source = CancellationTokenSource()
    gone, *waiters = (asyncio.create_task(source.token.wait()) for _ in range(3))
    await asyncio.sleep(0)
    gone.cancel()
    assert not any(waiter.done() for waiter in waiters)
    await asyncio.to_thread(source.cancel)
    await asyncio.wait_for(asyncio.gather(*waiters, source.token.wait()), 10)
    assert gone.cancelled()


def test_sleep_returns_unless_the_token_fires():
    source = CancellationTokenSource()
    source.token.sleep(timedelta(milliseconds=1))
    source.cancel_after(0.01)
    with pytest.raises(OperationCanceledError, match=r"timed out after 0\.01 s"):
        source.token.sleep(60)


async def test_cancel_after_replaces_the_earlier_deadline():
    source = CancellationTokenSource()
    source.cancel_after(0)
    source.cancel_after(0.01)
    await asyncio.wait_for(source.token.wait(), 10)
    assert source.token.reason == "timed out after 0.01 s"


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda source: CancellationTokenSource(source), TypeError, r"Pass its \.token"),
        (lambda source: CancellationTokenSource(None), TypeError, "must be a CancellationToken"),
        (lambda source: source.cancel(KeyError()), TypeError, r"str\(reason\)"),
        (lambda source: source.cancel_after("5"), TypeError, "timedelta or a number"),
        (lambda source: source.cancel_after(-1), ValueError, "zero or more"),
        (lambda source: source.cancel_after(float("nan")), ValueError, "finite"),
        (lambda source: source.token.sleep(-1), ValueError, "zero or more"),
        (lambda source: source.token.register(None), TypeError, "plain function"),
        (lambda source: source.token.register(asyncio.sleep), TypeError, r"token\.wait"),
    ],
)
def test_a_bad_argument_names_the_fix(misuse, error, message):
    source = CancellationTokenSource()
    with pytest.raises(error, match=message):
        misuse(source)
    assert not source.token.is_cancelled


async def test_an_operation_takes_a_token_but_not_a_source():
    async def scenario(ctx):
        with pytest.raises(TypeError, match=r"Pass its \.token"):
            ctx.wait(1, token=CancellationTokenSource())
        return await note(ctx, [], "ran", token=CancellationToken())

    assert await Story(scenario).outcome() == "ran"
