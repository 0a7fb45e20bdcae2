"""What every transport promises."""

import json
import random
from datetime import UTC, datetime

import boto3
import pytest

from durable_execution.protocol.boto import BotoTransport
from durable_execution.protocol.transport import Reaction, ServiceError
from tests.protocol.server import ARN, FIELDS, REPLY, REQUEST, TOKEN, answer, hang_up


@pytest.fixture
def one_moment(monkeypatch):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC))


def on_the_wire(request):
    names = ("Authorization", "Content-Type", "Host", "X-Amz-Date", "X-Amz-Security-Token", "X-Amzn-Trace-Id")
    return request.method, request.target, request.body, {name: request.headers[name] for name in names}


def failure_of(transport):
    with pytest.raises(ServiceError) as raised:
        transport.checkpoint(ARN, REQUEST)
    return raised.value


def test_a_checkpoint_is_sent_and_signed_as_boto3_does(transport, server, one_moment, monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "orders")
    monkeypatch.setenv("_X_AMZN_TRACE_ID", "Root=1-abc;Lineage=a:1|b:2")

    assert transport.checkpoint(ARN, REQUEST) == REPLY
    boto3.Session().client("lambda").checkpoint_durable_execution(DurableExecutionArn=ARN, **FIELDS)

    ours, theirs = server.requests
    assert on_the_wire(ours) == on_the_wire(theirs)
    assert "%3A%24LATEST%2Fdurable-execution%2F" in ours.target
    assert ours.headers["X-Amzn-Trace-Id"].startswith("Root=1-abc")


@pytest.mark.parametrize("marker", ["", "a b+c/d=&é~%"])
def test_a_page_is_requested_and_signed_as_boto3_does(transport, server, one_moment, marker):
    page = {"Operations": [], "NextMarker": "more"}
    server.replies.append(answer(200, page))

    assert transport.get_state(ARN, TOKEN, marker) == page
    boto3.Session().client("lambda").get_durable_execution_state(
        DurableExecutionArn=ARN, CheckpointToken=TOKEN, **({"Marker": marker} if marker else {}), MaxItems=1000
    )

    ours, theirs = server.requests
    assert on_the_wire(ours) == on_the_wire(theirs)


def test_timestamps_come_back_as_the_service_wrote_them(transport, server):
    rng = random.Random(1)
    operations = [
        {
            "Id": str(index),
            "StartTimestamp": rng.randrange(1_700_000_000_000, 4_000_000_000_000) / 1000,
            "WaitDetails": {"ScheduledEndTimestamp": 1_800_000_000 + index / 1000},
        }
        for index in range(1000)
    ]
    reply = {"CheckpointToken": "next", "NewExecutionState": {"Operations": operations}}
    server.replies.append(answer(200, reply))

    assert transport.checkpoint(ARN, REQUEST) == reply


def test_a_withheld_token_is_a_reply(transport, server):
    server.replies.append(answer(200, {"NewExecutionState": {}}))

    assert transport.checkpoint(ARN, REQUEST) == {"NewExecutionState": {}}


@pytest.mark.parametrize(
    ("status", "header", "body", "code", "reaction"),
    [
        (400, "InvalidParameterValueException", {"message": "Bad update"}, None, Reaction.FAIL_EXECUTION),
        (
            400,
            "InvalidParameterValueException",
            {"message": "Invalid Checkpoint Token"},
            None,
            Reaction.RETRY_INVOCATION,
        ),
        (
            403,
            "AccessDeniedException:http://a.invalid/",
            {"Message": "No"},
            "AccessDeniedException",
            Reaction.FAIL_EXECUTION,
        ),
        (403, "InvalidSignatureException", {"message": "The signature does not match"}, None, Reaction.FAIL_EXECUTION),
        (429, "TooManyRequestsException", {"message": "Slow down"}, None, Reaction.RETRY_CALL),
        (500, "ServiceException", {"Message": "Oops"}, None, Reaction.RETRY_CALL),
        (502, "aws.lambda#KMSDisabledException", {"Message": "Off"}, "KMSDisabledException", Reaction.FAIL_EXECUTION),
        (
            502,
            None,
            {"Message": "Off", "__type": "KMSDisabledException"},
            "KMSDisabledException",
            Reaction.FAIL_EXECUTION,
        ),
    ],
)
def test_a_refusal_is_reported_after_one_attempt(transport, server, status, header, body, code, reaction):
    server.replies.append(answer(status, body, header and {"x-amzn-ErrorType": header}))

    error = failure_of(transport)

    assert (error.status, error.code, error.message) == (status, code or header, next(iter(body.values())))
    assert error.reaction is reaction
    assert len(server.requests) == 1


@pytest.mark.parametrize("body", [b"", b"<html><body>Bad gateway</body></html>", b"\xff\xfe\xfd", b"[]"])
def test_a_gateway_error_is_retried_whatever_its_body(transport, server, body):
    server.replies.append(answer(503, body))

    assert failure_of(transport).reaction is Reaction.RETRY_CALL


def test_a_redirect_is_not_followed(transport, server):
    server.replies.append(answer(307, b"", {"Location": server.url + "/elsewhere"}))

    assert failure_of(transport).status == 307
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("ExpiredTokenException", "The security token included in the request is expired"),
        ("InvalidSignatureException", "Signature expired: 20260101T000000Z is now earlier than 20260101T000500Z"),
        ("RequestExpired", "Request has expired"),
    ],
)
def test_expiry_does_not_fail_the_execution(transport, server, code, message):
    server.replies.append(answer(403, {"message": message}, {"x-amzn-ErrorType": code}))

    error = failure_of(transport)

    assert (error.status, error.code, error.message) == (0, code, message)


@pytest.mark.parametrize(
    "body",
    [b"", b"<html>Sign in</html>", b"[]", b"null", b"\xff", json.dumps(REPLY).encode()[:-3], b"[" * 200_000],
    ids=lambda body: repr(body[:12]),
)
def test_an_unreadable_success_is_not_taken_for_a_withheld_token(transport, server, body):
    server.replies.append(answer(200, body))

    assert failure_of(transport).status == 0


@pytest.mark.parametrize("cut_short", [False, True])
def test_a_lost_reply_is_reported_and_the_next_call_works(transport, server, cut_short):
    def lose_reply(handler):
        if cut_short:
            answer(200, json.dumps(REPLY).encode()[:30], {"Content-Length": "999"})(handler)
        hang_up(handler)

    server.replies.append(lose_reply)

    assert failure_of(transport).status == 0
    assert len(server.requests) == 1
    assert transport.checkpoint(ARN, REQUEST) == REPLY


@pytest.mark.parametrize("is_known", [True, False])
def test_a_trace_header_is_left_out_only_for_a_client_that_would_refuse_it(server, monkeypatch, is_known):
    client = boto3.Session().client("lambda")
    members = client.meta.service_model._shape_resolver._shape_map["ChainedInvokeOptions"]["members"]
    monkeypatch.setitem(members, "XAmznTraceId", members["TenantId"])
    if not is_known:
        del members["XAmznTraceId"]
    options = {"FunctionName": "f", "XAmznTraceId": "Root=1"}
    update = {"Id": "a", "Type": "CHAINED_INVOKE", "Action": "START", "ChainedInvokeOptions": options}

    BotoTransport(client).checkpoint(ARN, json.dumps({**FIELDS, "Updates": [update]}).encode())

    [sent] = json.loads(server.requests[0].body)["Updates"]
    assert sent["ChainedInvokeOptions"] == (options if is_known else {"FunctionName": "f"})
