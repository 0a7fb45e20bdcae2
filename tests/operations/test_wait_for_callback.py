"""The submitter. Answers and timeouts are in test_callback.py, for both ways of opening a callback."""

import asyncio

import pytest

from durable_execution import CallbackSubmitterError, CallbackTimeoutError, Retry

from .harness import answering, crash_at, details, error_of, value_of
from .kinds import Declined, each_depth, raising


@pytest.mark.parametrize("blocking", [False, True])
async def test_the_submitter_runs_once_with_the_id_and_its_arguments(blocking):
    calls = []

    def send(callback_id, step, token, to):
        calls.append((callback_id, step.attempt, to))

    async def send_async(*args):
        send(*args)

    value, execution = await value_of(
        lambda ctx: ctx.wait_for_callback(send if blocking else send_async, "ada"), outside=answering("yes")
    )

    assert value == "yes"
    assert calls == [(details(execution, "CallbackStarted")[0]["CallbackId"], 1, "ada")]


async def test_what_the_submitter_returns_is_neither_stored_nor_the_answers_type():
    async def send(callback_id, step, token) -> int:
        return object()

    assert (await value_of(lambda ctx: ctx.wait_for_callback(send), outside=answering("yes")))[0] == "yes"


async def test_retries_and_crashes_submit_the_same_id():
    calls = []

    async def send(callback_id, step, token):
        calls.append((callback_id, step.attempt))
        if step.attempt == 1:
            raise OSError

    async def answer_later(execution):
        await execution.advance(600)
        await answering("yes")(execution)

    _, execution = await value_of(
        lambda ctx: ctx.wait_for_callback(send),
        outside=answer_later,
        prepare=lambda runner: crash_at(runner, "SUCCEED", name=None),
    )

    (started,) = details(execution, "CallbackStarted")
    assert calls == [(started["CallbackId"], attempt) for attempt in (1, 2, 2)]


@each_depth
async def test_a_submitter_that_uses_up_its_attempts_raises_an_error_of_its_own(depth):
    error, execution = await error_of(
        lambda ctx: ctx.wait_for_callback(raising(Declined("51")), name="ask", retry=Retry(attempts=3)),
        CallbackSubmitterError,
        depth=depth,
    )

    assert "'ask'" in str(error) and "declined with 51" in str(error)
    assert (error.error_type, error.__cause__.code) == ("Declined", "51")
    assert len(details(execution, "StepFailed")) == 3


async def test_a_timeout_during_the_submitter_is_raised_once_it_has_finished():
    finished = []

    async def send(callback_id, step, token):
        await asyncio.sleep(20)
        finished.append(True)

    await error_of(lambda ctx: ctx.wait_for_callback(send, timeout=5), CallbackTimeoutError)

    assert finished == [True]


async def test_an_answer_that_beats_the_submitter_is_kept():
    def workflow(ctx):
        return ctx.wait_for_callback(lambda callback_id, step, token: asyncio.sleep(20))

    assert (await value_of(workflow, outside=answering("quick")))[0] == "quick"
