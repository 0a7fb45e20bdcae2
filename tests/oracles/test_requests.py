"""Every call that the SDK made to the emulator, held against botocore's model and botocore's signature."""

import json
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import boto3
import pytest
from botocore import xform_name

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner
from tests.oracles.cases import CASES
from tests.oracles.emulator import SETTINGS
from tests.oracles.model import check_parameters, parameters_of
from tests.protocol.server import ARN, FIELDS


@pytest.fixture(scope="module")
def calls(run_of):
    return [call for name in CASES for call in run_of(name).calls]


def check_call(method, target, body):
    name, parameters = parameters_of(method, target, body)
    # The emulator's ARNs do not fit the model, and the SDK only hands them back.
    check_parameters("lambda", name, {**parameters, "DurableExecutionArn": ARN})


def test_every_call_fits_the_model(calls):
    assert {call.method for call in calls} == {"GET", "POST"}
    for call in calls:
        check_call(call.method, call.target, call.body)


def test_the_calls_hold_every_kind_of_update(calls):
    updates = [update for call in calls for update in call.updates]
    contexts = ["RunInChildContext", "WaitForCallback", "MapIteration", "ParallelBranch"]
    expected = [
        ("STEP", ["Step", "WaitForCondition"], ["START", "SUCCEED", "RETRY", "FAIL"]),
        ("STEP", ["Timer", "Cancel", "Order"], ["START", "SUCCEED"]),
        ("WAIT", ["Wait", "Timer"], ["START", "CANCEL"]),
        ("CALLBACK", ["Callback", "CancelRequest"], ["START"]),
        ("CHAINED_INVOKE", ["ChainedInvoke"], ["START"]),
        ("CONTEXT", contexts, ["START", "SUCCEED", "FAIL"]),
        ("CONTEXT", ["Map", "Parallel"], ["START", "SUCCEED"]),
        ("EXECUTION", [None], ["SUCCEED"]),
    ]

    assert {(update["Type"], update.get("SubType"), update["Action"]) for update in updates} == {
        (kind, subtype, action) for kind, subtypes, actions in expected for subtype in subtypes for action in actions
    }
    assert any(call.body and not call.updates for call in calls), "a poll"


@pytest.mark.parametrize(
    "change",
    [
        {"Name": "café"},
        {"Name": "x" * 257},
        {"Id": "a/b"},
        {"SubType": "x" * 33},
        {"Action": "ABORT"},
        {"Payload": None},
        {"Extra": 1},
        {"WaitOptions": {"WaitSeconds": 0}},
        {"WaitOptions": {"WaitSeconds": 1.5}},
        {"StepOptions": {"NextAttemptDelaySeconds": 31_622_401}},
        {"ChainedInvokeOptions": {}},
    ],
    ids=lambda change: str(change)[:50],
)
def test_the_model_check_refuses_a_spoilt_update(change):
    def check(update):
        body = json.dumps({**FIELDS, "Updates": [update]})
        check_call("POST", "/2025-12-01/durable-executions/arn/checkpoint", body)

    check(FIELDS["Updates"][0])
    with pytest.raises(AssertionError):
        check(FIELDS["Updates"][0] | change)


@pytest.mark.parametrize(("good", "bad"), [("MaxItems=1000", "MaxItems=1001"), ("Marker", "Mark"), ("/state", "/x")])
def test_the_model_check_refuses_a_spoilt_url(calls, good, bad):
    target = next(call.target for call in calls if call.method == "GET")

    with pytest.raises(AssertionError):
        check_call("GET", target.replace(good, bad), b"")


@pytest.mark.parametrize(
    ("function", "tenant", "fix"),
    [
        ("ship it", "acme", "name or ARN"),
        ("ship:", "acme", "name or ARN"),
        ("größe", "acme", "name or ARN"),
        ("ship:$latest", "acme", "name or ARN"),
        ("ship", "café", "tenant_id="),
        ("ship", "a\nb", "tenant_id="),
    ],
)
async def test_an_invoke_that_the_model_forbids_is_an_error_that_the_workflow_can_catch(function, tenant, fix):
    @durable_execution
    async def handler(event, ctx):
        try:
            await ctx.invoke(function, tenant_id=tenant)
        except ValueError as error:
            return str(error)

    with pytest.raises(AssertionError):
        check_parameters("lambda", "Invoke", {"FunctionName": function, "TenantId": tenant})
    execution = await LocalRunner(handler).run()

    assert execution.status == "SUCCEEDED", execution.error
    assert fix in execution.result


class SignedError(Exception):
    """Takes a signed request out of botocore before it is sent."""


@pytest.fixture
def botocores_signature(calls, monkeypatch):
    """Has a real client make the same call at the same time, with the same bytes as its body."""
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)
    current = None

    def use_body(params, **_):
        params["body"] = current.body

    def intercept(request, **_):
        raise SignedError(request.headers["Authorization"].decode())

    def sign(call):
        nonlocal current
        current = call
        name, parameters = parameters_of(call.method, call.target, call.body)
        with pytest.raises(SignedError) as signed:
            getattr(client, xform_name(name))(**parameters)
        return str(signed.value)

    def sent_at():
        return datetime.strptime(current.headers["X-Amz-Date"], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)

    monkeypatch.setattr("botocore.auth.get_current_datetime", sent_at)
    with closing(boto3.Session().client("lambda", endpoint_url=f"http://{calls[0].headers['Host']}")) as client:
        client.meta.events.register("before-call", use_body)
        client.meta.events.register("before-send", intercept)
        yield sign


def test_every_call_is_signed_as_botocore_signs_it(calls, botocores_signature):
    assert any(not call.body.isascii() for call in calls)
    for call in calls:
        assert call.headers["Authorization"] == botocores_signature(call)
        assert call.headers["X-Amz-Security-Token"] == SETTINGS["AWS_SESSION_TOKEN"]


def test_the_signature_check_notices_a_changed_body_or_url(calls, botocores_signature):
    post, get = (next(call for call in calls if call.method == method) for method in ("POST", "GET"))

    for changed in (
        replace(post, body=post.body + b" "),
        replace(post, target=post.target.replace("/checkpoint", "0/checkpoint")),
        replace(get, target=get.target.replace("MaxItems=1000", "MaxItems=999")),
    ):
        assert changed.headers["Authorization"] != botocores_signature(changed)
