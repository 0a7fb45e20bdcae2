"""The handler as Lambda calls it: on the real clock, with its calls going over HTTP to the local service."""

import asyncio
import gc
import os
import threading

import pytest

from durable_execution import durable_execution
from tests.protocol.server import answer, hang_up
from tests.runtime.over_http import aws_fixture, durable_fixture, succeeded  # noqa: F401
from tests.runtime.support import echo


def test_a_workflow_suspends_and_resumes_from_paged_state(aws, durable):
    ran = []

    def shout(step, token, text):
        ran.append(text)
        return text.upper()

    async def child(ctx, token, text):
        return await ctx.step(shout, text)

    @durable
    async def handler(event, ctx):
        loud = await ctx.run_in_child_context(child, event)
        times.append(ctx.now())
        await asyncio.gather(ctx.wait(60), asyncio.sleep(30), asyncio.sleep(0.01))
        return loud == "CAFÉ"

    times = []
    aws.service.first_page_size, aws.service.page_size = 0, 1

    assert aws.invoke(handler) == {"Status": "PENDING"}
    aws.skip(60)
    assert aws.invoke(handler) == succeeded(True)
    assert (aws.service.status(aws.arn), ran) == ("SUCCEEDED", ["café"])
    assert times[0] == times[1]


def test_a_body_runs_on_while_a_call_is_in_flight(aws, durable):
    in_flight, ran_meanwhile, overlapped = threading.Event(), threading.Event(), []

    def hold_the_reply(request, reply):
        in_flight.set()
        overlapped.append(ran_meanwhile.wait(10))
        return reply

    async def work(step, token):
        started = await asyncio.to_thread(in_flight.wait, 10)
        ran_meanwhile.set()
        return started

    @durable
    async def handler(event, ctx):
        return await ctx.step(work)

    aws.before_reply = hold_the_reply

    assert aws.invoke(handler) == succeeded(True)
    assert overlapped == [True, True]


async def one_step(event, ctx):
    return await ctx.step(echo, 7)


@pytest.mark.parametrize(
    "fault",
    [
        hang_up,
        answer(429, {"message": "Slow"}, {"x-amzn-ErrorType": "TooManyRequestsException"}),
        answer(502, b"<html>"),
    ],
    ids=["lost", "throttled", "gateway"],
)
def test_a_call_whose_reply_goes_wrong_is_repeated_unchanged(aws, durable, fault):
    faults = [fault]
    aws.before_reply = lambda request, reply: faults.pop() if faults else reply

    assert aws.invoke(durable(one_step)) == succeeded(7)
    assert aws.server.requests[0].body == aws.server.requests[1].body


def test_a_disabled_key_fails_the_execution(aws, durable):
    refusal = answer(502, {"Message": "The key is off"}, {"x-amzn-ErrorType": "KMSDisabledException"})
    aws.before_reply = lambda request, reply: refusal

    reply = aws.invoke(durable(one_step))

    assert (reply["Status"], len(aws.server.requests)) == ("FAILED", 1)
    assert "The key is off" in reply["Error"]["ErrorMessage"]


def test_a_superseded_invocation_raises(aws, durable):
    @durable
    async def handler(event, ctx):
        aws.service.begin_invocation(aws.arn)
        await ctx.step(echo, 1)

    with pytest.raises(Exception, match="Invalid checkpoint token"):
        aws.invoke(handler)
    assert len(aws.server.requests) == 1


def test_a_pause_ends_the_invocation_as_pending(aws, durable):
    @durable
    async def handler(event, ctx):
        aws.service.pause(aws.arn)
        await ctx.step(echo, 1)

    assert aws.invoke(handler) == {"Status": "PENDING"}
    assert aws.service.status(aws.arn) == "PAUSED"


def test_invocations_leave_no_thread_or_descriptor(aws, durable):
    workers = []

    def note_thread(*_):
        workers.append(threading.current_thread())

    async def offload(step, token):
        await asyncio.to_thread(note_thread)

    @durable
    async def handler(event, ctx):
        while True:
            await asyncio.gather(ctx.step(note_thread), ctx.step(offload), ctx.step(echo, 1, 0.03))
            await ctx.wait(60)

    def resources_after_an_invocation():
        assert aws.invoke(handler) == {"Status": "PENDING"}
        aws.skip(60)
        for worker in workers:
            worker.join(10)
        return set(threading.enumerate()), len(os.listdir("/dev/fd"))

    gc.collect()
    before = set(threading.enumerate())
    threads, descriptors = resources_after_an_invocation()  # this opens the connection that is kept for reuse

    assert all("process_request_thread" in thread.name for thread in threads - before)
    assert [resources_after_an_invocation() for _ in range(3)] == [(threads, descriptors)] * 3


@pytest.mark.parametrize("event", [None, {}, "text", [], {"order": 7}])
def test_an_ordinary_event_is_refused_with_the_fix(event):
    with pytest.raises(ValueError, match=r"not a durable invocation.*DurableConfig"):
        durable_execution(one_step)(event, None)


async def test_calling_a_handler_from_async_code_points_to_the_runner():
    with pytest.raises(RuntimeError, match="LocalRunner"):
        durable_execution(one_step)({}, None)
