"""Whatever becomes of a connection or of credentials, a handler stores its work or raises, in bounded time."""

import asyncio
import socket
import struct
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.config import Config

from durable_execution import durable_execution
from durable_execution.protocol import attempts, http
from durable_execution.runtime.journal import checkpointer
from durable_execution.runtime.termination import InvocationRetry
from tests.protocol.server import Server, answer, hang_up, stay_silent
from tests.runtime.over_http import aws_fixture, durable_fixture, succeeded  # noqa: F401
from tests.runtime.support import echo

EXPIRED = answer(403, {"message": "The security token is expired"}, {"x-amzn-ErrorType": "ExpiredTokenException"})


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(checkpointer, "RETRY_DELAYS", (0.0,) * len(checkpointer.RETRY_DELAYS))
    monkeypatch.setattr(checkpointer, "START_DELAY", 60)  # so that a step is one call, however slow the machine
    monkeypatch.setattr(http, "READ_TIMEOUT", 3600)  # so that only the limit under test can end a call


async def one_step(event, ctx):
    return await ctx.step(echo, 7)


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.rfile.close()
    handler.connection.close()
    handler.close_connection = True


def trickle(opening):
    def send(handler):
        handler.wfile.write(opening)
        while not threading.Event().wait(0.01):  # until either side hangs up
            handler.wfile.write(b" ")

    return send


SLOW_REPLIES = {
    "silent": stay_silent,
    "trickling headers": trickle(b"HTTP/1.1 200 OK\r\nDate:"),
    "trickling body": trickle(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n"),
}


def ports(aws):
    return [request.client_port for request in aws.server.requests]


def signers(aws):
    return [request.headers["Authorization"].split("Credential=")[1].split("/")[0] for request in aws.server.requests]


@pytest.mark.parametrize("fate", [hang_up, reset, stay_silent, "closed while idle"])
def test_a_connection_that_died_during_a_freeze_costs_no_work(aws, durable, fate):
    ran = []

    async def charge(step, token):
        ran.append(step.attempt)

    @durable
    async def handler(event, ctx):
        await ctx.wait(60)
        await ctx.step(charge)

    assert aws.invoke(handler) == {"Status": "PENDING"}
    [dead] = ports(aws)
    aws.skip(60)
    if fate == "closed while idle":
        aws.server.close_connections()
    else:
        aws.server.replies.appendleft(fate)
        aws.remaining_ms = lambda: 1000  # far less than a read timeout

    assert aws.invoke(handler)["Status"] == "SUCCEEDED"
    assert ran == [1]
    assert ports(aws)[-1] != dead
    assert len({request.body for request in aws.server.requests[1:]}) == 1


def test_a_service_that_never_answers_gets_six_attempts_and_the_execution_goes_on(aws, monkeypatch):
    monkeypatch.setattr(http, "READ_TIMEOUT", 0.03)
    arrived = threading.Semaphore(0)
    aws.server.replies.extendleft([lambda handler: (arrived.release(), stay_silent(handler))] * 7)

    with pytest.raises(InvocationRetry, match="ReadTimeoutError"):
        aws.invoke(durable_execution(one_step))

    assert all(arrived.acquire(timeout=30) for _ in range(6))
    assert (len(aws.server.requests), aws.service.status(aws.arn)) == (6, "RUNNING")


@pytest.mark.parametrize("reply", SLOW_REPLIES)
def test_no_reply_can_keep_an_attempt_going_past_its_limit(aws, durable, monkeypatch, reply):
    monkeypatch.setattr(attempts, "ATTEMPT_SECONDS", 0.05)
    aws.server.replies.extendleft([SLOW_REPLIES[reply]] * 6)

    with pytest.raises(InvocationRetry, match=r"(?i)timeout"):
        aws.invoke(durable(one_step))


def test_no_retry_begins_when_the_functions_timeout_is_near(aws, durable):
    aws.server.replies.appendleft(stay_silent)
    aws.remaining_ms = lambda: 200

    with pytest.raises(InvocationRetry, match="too near for a retry"):
        aws.invoke(durable(one_step))


def test_a_silent_service_does_not_outlast_the_deadline_margin(aws, durable):
    reasons = []

    async def endless(step, token):
        try:
            await asyncio.Event().wait()
        finally:
            reasons.append(token.reason.name)

    @durable(deadline_margin=0.55)
    async def handler(event, ctx):
        await asyncio.gather(ctx.step(endless), ctx.step(echo, 1))

    aws.server.replies.appendleft(stay_silent)
    aws.remaining_ms = lambda: 800

    with pytest.raises(InvocationRetry, match="too near for a retry"):
        aws.invoke(handler)
    assert reasons == ["DEADLINE"]


def test_credentials_that_stay_expired_end_only_the_invocation(aws, durable):
    aws.server.replies.extendleft([EXPIRED] * 6)

    with pytest.raises(InvocationRetry, match="ExpiredTokenException"):
        aws.invoke(durable(one_step))

    assert len(aws.server.requests) == 6
    assert aws.invoke(durable(one_step)) == succeeded(7)


def test_a_retry_is_signed_with_the_environments_new_credentials(aws, monkeypatch):
    aws.server.replies.appendleft(lambda handler: (monkeypatch.setenv("AWS_ACCESS_KEY_ID", "new"), EXPIRED(handler)))

    assert aws.invoke(durable_execution(one_step)) == succeeded(7)
    assert signers(aws) == ["testing", "new"]


@pytest.fixture
def issuer(monkeypatch):
    """A container's credential endpoint."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("BOTO_CONFIG", "")
    with Server() as server:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", server.url)
        yield server


def issue(key, minutes):
    expiry = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
    return answer(200, {"AccessKeyId": key, "SecretAccessKey": "s", "Token": "t", "Expiration": expiry})


def test_a_provider_is_asked_again_when_its_credentials_expire_early(aws, issuer):
    issuer.replies += [issue("old", 600), issue("new", 600)]
    aws.server.replies.appendleft(EXPIRED)

    assert aws.invoke(durable_execution(one_step)) == succeeded(7)
    assert signers(aws) == ["old", "new"]


@pytest.fixture(params=["default transport", "client"])
def with_issuer(request, aws, issuer):
    """A handler whose first credentials are about to expire."""
    issuer.replies.append(issue("expiring", 1))
    if request.param == "default transport":
        yield durable_execution(one_step)
    else:
        with closing(boto3.Session().client("lambda", config=Config(retries={"total_max_attempts": 1}))) as client:
            yield durable_execution(one_step, client=client)


def test_credentials_are_renewed_before_they_expire(aws, issuer, with_issuer):
    issuer.replies.append(issue("renewed", 600))

    assert aws.invoke(with_issuer) == succeeded(7)
    assert signers(aws) == ["renewed"]


def test_a_provider_that_hangs_does_not_outlast_the_invocation(aws, issuer, with_issuer):
    release = threading.Event()
    issuer.replies.append(lambda handler: (release.wait(30), issue("late", 600)(handler)))
    aws.remaining_ms = lambda: 200

    with pytest.raises(InvocationRetry, match="No whole reply"):
        aws.invoke(with_issuer)

    assert aws.server.requests == []
    release.set()
    for thread in threading.enumerate():
        if thread.name == "durable-call":
            thread.join(30)
