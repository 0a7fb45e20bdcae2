"""Invocations that share a process, as on Managed Instances, share nothing else."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from durable_execution import Retry, TerminationReason
from durable_execution.runtime.termination import InvocationRetry
from tests.runtime.over_http import aws_fixture, durable_fixture, succeeded  # noqa: F401
from tests.runtime.support import echo

PATIENCE = 30


@pytest.fixture
def together(aws):
    """Invokes a handler once for each input, all at once. Gives each one's ARN, request id and future reply."""
    lock, serve = threading.Lock(), aws.service.checkpoint

    def one_at_a_time(*arguments, **options):
        with lock:
            return serve(*arguments, **options)

    aws.service.checkpoint = one_at_a_time

    def invoke(handler, names):
        aws.server.replies.extend(list(aws.server.replies) * len(names))
        begun = {}
        for name in names:
            aws.start(name)
            begun[name] = aws.arn, aws.service.begin_invocation(aws.arn)
        threads = stack.enter_context(ThreadPoolExecutor(len(names)))
        runs = {}
        for name, (arn, invocation) in begun.items():
            context = SimpleNamespace(aws_request_id=invocation.request_id)
            reply = threads.submit(handler, invocation.event, context)
            runs[name] = SimpleNamespace(arn=arn, request_id=invocation.request_id, reply=reply)
        return runs

    with ExitStack() as stack:
        yield invoke


def test_each_gets_its_own_results_and_log_fields(aws, durable, together, monkeypatch):
    names = [f"order-{number}" for number in range(6)]
    in_step = threading.Barrier(len(names), timeout=PATIENCE)
    records, collector = [], logging.Handler()
    collector.emit = records.append
    monkeypatch.setattr(logging.getLogger("durable_execution"), "handlers", [collector])

    def meet(step, token, name):
        in_step.wait()
        step.logger.warning(name)
        return name

    @durable
    async def handler(name, ctx):
        results = [await ctx.step(meet, name, name=name, retry=Retry.NEVER) for _ in range(3)]
        ctx.logger.warning(name)
        return results

    runs = together(handler, names)

    assert [run.reply.result(PATIENCE) for run in runs.values()] == [succeeded([name] * 3) for name in names]
    assert len(aws.server.requests) == len({request.body for request in aws.server.requests})
    for name, run in runs.items():
        lines = [vars(record) for record in records if record.msg == name]
        assert {(line["executionArn"], line["requestId"]) for line in lines} == {(run.arn, run.request_id)}
        assert [line.get("operationName") for line in lines] == [name, name, name, None]
        assert {wire["Name"] for wire in aws.service.operations(run.arn) if wire["Type"] == "STEP"} == {name}


def test_the_end_of_one_fires_no_token_and_interrupts_no_body_of_another(aws, durable, together):
    running = threading.Barrier(2, timeout=PATIENCE)
    release, both_running, ends, arns = threading.Event(), threading.Event(), {}, {}

    # In a function of its own, as CPython may skip a `finally` that is in the same function as the loop.
    def keep_busy():
        while not release.is_set():
            sum(range(100))

    def spin(step, token, name):
        try:
            running.wait()
            both_running.set()
            keep_busy()
            ends[name] = "returned"
        finally:
            reasons[name] = token.reason

    def lose_the_execution(step, token):
        both_running.wait(PATIENCE)
        known.wait(PATIENCE)
        aws.service.begin_invocation(arns["superseded"])

    @durable
    async def handler(name, ctx):
        spinning = asyncio.create_task(ctx.step(spin, name, interrupt=True))
        if name == "superseded":
            await ctx.step(lose_the_execution)
        await spinning
        return await ctx.step(echo, name)

    reasons, known = {}, threading.Event()
    runs = together(handler, ["superseded", "healthy"])
    arns.update({name: run.arn for name, run in runs.items()})
    known.set()
    try:
        assert isinstance(runs["superseded"].reply.exception(PATIENCE), InvocationRetry)
    finally:
        release.set()

    assert runs["healthy"].reply.result(PATIENCE) == succeeded("healthy")
    assert ends == {"healthy": "returned"}
    assert reasons == {"superseded": TerminationReason.CHECKPOINT_FAILED, "healthy": None}


def test_a_call_that_hangs_holds_up_no_other_invocation(aws, durable, together):
    hanging, release = threading.Event(), threading.Event()

    def hold_one(request, reply):
        if b"slow" in request.body:
            hanging.set()
            release.wait(PATIENCE)
        return reply

    def work(step, token, name):
        assert name == "slow" or hanging.wait(PATIENCE)
        return name

    @durable
    async def handler(name, ctx):
        return await ctx.step(work, name)

    aws.before_reply = hold_one
    runs = together(handler, ["slow", "quick"])
    try:
        assert runs["quick"].reply.result(PATIENCE) == succeeded("quick")
        assert not runs["slow"].reply.done()
    finally:
        release.set()

    assert runs["slow"].reply.result(PATIENCE) == succeeded("slow")
