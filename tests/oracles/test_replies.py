"""The replies of `serve` that tests/serving does not hold against the model: Invoke's, Logs' and errors' statuses."""

import json

import pytest
from botocore.exceptions import ClientError

from durable_execution.client import DurableClient
from durable_execution.testing import CloudRunner
from tests.oracles.model import check_parameters, check_reply
from tests.protocol.server import ARN
from tests.serving.calls import TEMPLATE, Puppet, call
from tests.serving.harness import Server

GROUP = "/aws/lambda/Plain"
CALLBACK = {"Id": "1", "Type": "CALLBACK", "Action": "START"}


@pytest.fixture(scope="module")
def server():
    with Server("--template", TEMPLATE) as server:
        call(server, "Plain", {"print": ["one", "twö"]})
        yield server


@pytest.fixture
def hook(server):
    """Listens to an event of both clients for the length of a test."""
    hooks = []

    def register(event, listener):
        for service in ("lambda", "logs"):
            hooks.append((server.client(service).meta.events, event, listener))
            hooks[-1][0].register(event, listener)

    yield register
    for events, event, listener in hooks:
        events.unregister(event, listener)


@pytest.fixture
def replies(hook):
    """The arguments of `check_reply` for each reply, which has passed it."""
    seen = []

    def check(http_response, model, **_):
        status = http_response.status_code
        body = b"" if model.name == "Invoke" and status < 400 else http_response.content
        seen.append((model.service_model.service_name, model.name, status, http_response.headers, body))
        check_reply(*seen[-1])

    hook("after-call", check)
    return seen


@pytest.mark.parametrize(
    ("function", "payload", "options", "status", "members"),
    [
        ("Instant:live", 1, {}, 200, {"DurableExecutionArn", "ExecutedVersion"}),
        ("Instant:$LATEST", "fail", {}, 200, {"DurableExecutionArn", "ExecutedVersion", "FunctionError"}),
        ("Instant:live", 1, {"InvocationType": "Event"}, 202, {"DurableExecutionArn"}),
        ("Instant:live", 1, {"InvocationType": "DryRun"}, 204, set()),
        ("Plain", {"raise": "x"}, {"LogType": "Tail"}, 200, {"ExecutedVersion", "FunctionError", "LogResult"}),
        ("Plain", {}, {"InvocationType": "Event"}, 202, set()),
    ],
)
def test_invoke_answers_as_the_model_says(server, replies, function, payload, options, status, members):
    reply = call(server, function, payload, **options)

    assert [seen[2] for seen in replies] == [status]
    assert reply.keys() - {"ResponseMetadata", "StatusCode", "Payload"} == members


def test_log_pages_fit_the_model(server, replies):
    logs = server.client("logs")

    first = logs.filter_log_events(logGroupName=GROUP, limit=1)
    rest = logs.filter_log_events(logGroupName=GROUP, nextToken=first["nextToken"])

    assert len(replies) == 2
    assert first["events"] != [] != rest["events"]


def test_each_error_has_the_models_status_and_members(server, replies, tmp_path):
    client, logs = server.client(), server.client("logs")
    run = Puppet(server, tmp_path, DurableExecutionName="taken")
    run.invoked()
    callback = {"CallbackId": run.checkpoint(CALLBACK)[0]["CallbackDetails"]["CallbackId"]}
    client.send_durable_execution_callback_success(**callback)
    refusals = [
        ("ResourceNotFoundException", lambda: call(server, "Missing")),
        ("InvalidParameterValueException", lambda: call(server, "Instant")),
        ("InvalidRequestContentException", lambda: client.invoke(FunctionName="Plain", Payload="{")),
        ("RequestTooLargeException", lambda: call(server, "Plain", "x" * 2**20, InvocationType="Event")),
        (
            "DurableExecutionAlreadyStartedException",
            lambda: call(server, "Puppet:$LATEST", DurableExecutionName="taken"),
        ),
        ("InvalidParameterValueException", lambda: run.checkpoint(CALLBACK)),
        ("ResourceNotFoundException", lambda: client.get_durable_execution(DurableExecutionArn=ARN)),
        ("ResourceConflictException", lambda: client.delete_durable_execution(**run.which)),
        ("CallbackTimeoutException", lambda: client.send_durable_execution_callback_heartbeat(**callback)),
        ("ResourceNotFoundException", lambda: logs.filter_log_events(logGroupName="/aws/lambda/Missing")),
        ("InvalidParameterException", lambda: logs.filter_log_events(logGroupName=GROUP, filterPattern="{")),
    ]

    for code, request in refusals:
        with pytest.raises(ClientError, match=code):
            request()

    assert sum(seen[2] >= 400 for seen in replies) == len(refusals)
    run.finish()


async def test_the_clients_requests_fit_the_model(server, hook, replies, tmp_path):
    sent = set()

    def check(params, model, **_):
        text = {key: value.decode("latin-1") if isinstance(value, bytes) else value for key, value in params.items()}
        check_parameters(model.service_model.service_name, model.name, text)
        sent.add(model.name)

    run = Puppet(server, tmp_path)
    run.invoked()
    run.checkpoint(CALLBACK, CALLBACK | {"Id": "2"})
    client = DurableClient(server.client())
    hook("before-parameter-build", check)

    first, second = client.callbacks(run.arn)
    client.heartbeat_callback(first.id)
    client.succeed_callback(first.id, {"é": 1})
    client.fail_callback(second.id, "no", error_type="Refused", data="{}")
    client.pause(run.arn, "look")
    client.resume(run.arn, "seen")
    client.stop_all("Puppet:$LATEST", reason="count", dry_run=True)
    client.stop(run.arn, "enough")
    client.delete(run.arn)
    list(client.list("Instant:live"))
    run.reply({"Status": "PENDING"})
    list(client.list("Puppet", status=["STOPPED", "FAILED"], name="any", oldest_first=True))
    client.wait(client.start("Instant:live", "é", tenant_id="acme"))
    execution = await CloudRunner("Instant", client=server.client(), logs_client=server.client("logs")).run()
    await execution.logs()

    assert sent == {
        "Invoke",
        "GetDurableExecution",
        "GetDurableExecutionHistory",
        "ListDurableExecutionsByFunction",
        *(f"{verb}DurableExecution" for verb in ("Stop", "Pause", "Resume", "Delete")),
        "StopDurableExecutionsByFunction",
        "GetDurableExecutionJob",
        "GetAlias",
        "FilterLogEvents",
        *(f"SendDurableExecutionCallback{kind}" for kind in ("Success", "Failure", "Heartbeat")),
    }


@pytest.mark.parametrize(
    ("service", "name", "status", "headers", "body"),
    [
        ("lambda", "Invoke", 201, {}, {}),
        ("lambda", "Invoke", 200, {"X-Amz-Executed-Version": "live"}, {}),
        ("lambda", "Invoke", 200, {"X-Amz-Durable-Execution-Arn": ARN.replace("$LATEST", "live")}, {}),
        ("lambda", "Invoke", 200, {"X-Amz-Execution-Arn": ARN}, {}),
        ("lambda", "Invoke", 400, {"x-amzn-ErrorType": "ResourceNotFoundException"}, {"Message": "404 is right"}),
        ("lambda", "Invoke", 404, {"x-amzn-ErrorType": "ResourceNotFoundException"}, {"message": "wrong case"}),
        ("lambda", "Invoke", 400, {"x-amzn-ErrorType": "CallbackTimeoutException"}, {}),
        ("logs", "FilterLogEvents", 200, {}, {"events": [{"timestamp": 1.5}]}),
        ("logs", "FilterLogEvents", 200, {}, {"events": [{"logStreamName": "a:b"}]}),
        ("logs", "FilterLogEvents", 200, {}, {"nextToken": ""}),
        ("logs", "FilterLogEvents", 400, {}, {"__type": "InvalidParameterValueException"}),
    ],
)
def test_the_reply_check_refuses_what_the_model_forbids(service, name, status, headers, body):
    with pytest.raises(AssertionError):
        check_reply(service, name, status, headers, json.dumps(body))
