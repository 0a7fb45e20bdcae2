"""Invoke through boto3, and the cap on workers."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.serving.calls import INVALID, VALIDATION, Held, call, describe, ended, history, refused, serving, start
from tests.serving.harness import eventually

ARN = "arn:aws:lambda:us-east-1:123456789012:function:"
MB = 1024 * 1024


@pytest.fixture(scope="module")
def server():
    with serving() as server:
        yield server


@pytest.fixture(scope="module")
def narrow():
    with serving("--max-workers", 1) as server:
        yield server


@pytest.mark.parametrize(
    ("function", "options", "qualifier", "version"),
    [
        ("Instant", {"Qualifier": "$LATEST"}, "$LATEST", "$LATEST"),
        ("Instant:live", {}, "live", "1"),
        (f"{ARN}Instant:1", {"Qualifier": "1"}, "1", "1"),
    ],
)
def test_a_synchronous_call_gives_the_executions_result(server, function, options, qualifier, version):
    reply = call(server, function, ["é", 1], TenantId="acme", **options)

    assert reply["Payload"] == {"input": ["é", 1], "arn": f"{ARN}Instant:{qualifier}", "tenant": "acme"}
    assert (reply["StatusCode"], reply["ExecutedVersion"]) == (200, version)
    assert describe(server, reply["DurableExecutionArn"])["FunctionArn"] == f"{ARN}Instant:{version}"


def test_a_failed_execution_is_a_function_error(server):
    reply = call(server, "Instant:live", "fail")

    assert (reply["StatusCode"], reply["FunctionError"]) == (200, "Unhandled")
    assert reply["Payload"] == {"errorType": "Declined", "errorMessage": "no funds"}


def test_a_name_starts_one_execution(server):
    arn = start(server, "Instant:live", 1, DurableExecutionName="once")
    again = call(server, "Instant:live", 1, DurableExecutionName="once")

    assert (again["DurableExecutionArn"], again["Payload"]["input"]) == (arn, 1)
    assert start(server, "Instant:live", 2, DurableExecutionName="once") == arn
    assert start(server, "Listed:live", 2, DurableExecutionName="once") != arn
    with refused("DurableExecutionAlreadyStartedException"):
        call(server, "Instant:live", 2, DurableExecutionName="once")


def test_a_dry_run_starts_nothing(server):
    assert call(server, "Instant:live", InvocationType="DryRun", DurableExecutionName="dry")["StatusCode"] == 204
    found = server.client().list_durable_executions_by_function(FunctionName="Instant", DurableExecutionName="dry")
    assert found["DurableExecutions"] == []


def test_an_execution_with_a_long_timeout_can_be_waited_for(server):
    assert call(server, "Long:$LATEST", 1)["Payload"]["input"] == 1


@pytest.mark.parametrize(
    ("options", "code", "match"),
    [
        ({"FunctionName": "Instant"}, INVALID, "unqualified"),
        ({"FunctionName": "Nobody:1"}, "ResourceNotFoundException", "Nobody"),
        ({"FunctionName": "Instant:staging"}, "ResourceNotFoundException", "Instant:staging"),
        ({"FunctionName": "{a b}/c"}, VALIDATION, "FunctionName"),
        ({"Qualifier": "$LATEST"}, INVALID, "does not match"),
        ({"InvocationType": "Later"}, VALIDATION, "InvocationType"),
        ({"TenantId": "a!"}, VALIDATION, "TenantId"),
        ({"DurableExecutionName": "a b"}, VALIDATION, "DurableExecutionName"),
        ({"FunctionName": "Plain", "DurableExecutionName": "a"}, INVALID, "not durable"),
        ({"Payload": "{"}, "InvalidRequestContentException", "line 1"),
        ({"Payload": "NaN"}, "InvalidRequestContentException", "NaN"),
        ({"Payload": b'"\xff"'}, "InvalidRequestContentException", "UTF-8"),
        ({"Payload": "[" * 500_000}, "InvalidRequestContentException", None),
        ({"Payload": " " * MB + "1", "InvocationType": "Event"}, "RequestTooLargeException", str(MB)),
        ({"Payload": " " * 6 * MB + "1"}, "RequestTooLargeException", str(6 * MB)),
    ],
)
def test_a_bad_invoke_is_refused(server, options, code, match):
    with refused(code, match):
        server.client().invoke(**{"FunctionName": "Instant:live", **options})


def test_an_input_at_the_limit_is_accepted(server):
    reply = server.client().invoke(FunctionName="Instant:live", Payload=" " * (6 * MB - 1) + "1")
    assert json.load(reply["Payload"])["input"] == 1


def test_a_plain_function_is_called_once_and_leaves_no_execution(server):
    reply = call(server, "Plain", {"print": ["hello"]}, LogType="Tail")

    assert reply["Payload"]["arn"] == f"{ARN}Plain"
    assert base64.b64decode(reply["LogResult"]) == b"hello\n"
    assert "DurableExecutionArn" not in reply


@pytest.mark.parametrize(("event", "kind"), [({"raise": "no"}, "ValueError"), ({"exit": 3}, "Runtime.ExitError")])
def test_a_plain_functions_failure_is_a_function_error(server, event, kind):
    reply = call(server, "Plain", event)
    assert (reply["FunctionError"], reply["Payload"]["errorType"]) == ("Unhandled", kind)


@pytest.mark.parametrize("function", ["Plain", "Instant:live"])
def test_a_chained_invoke_needs_no_second_worker(narrow, function):
    reply = call(narrow, "Flow:$LATEST", {"function": function, "payload": {}, "tenant": "acme"})

    assert (reply["Payload"]["arn"], reply["Payload"]["tenant"]) == (ARN + function, "acme")
    details = history(narrow, reply["DurableExecutionArn"])[1]["ChainedInvokeStartedDetails"]
    assert ("DurableExecutionArn" in details) == (function != "Plain")


@pytest.mark.parametrize(
    ("function", "payload", "cause"),
    [
        ("Nobody", {}, "not found"),
        ("Instant", {}, "unqualified"),
        ("Instant:live", "fail", "no funds"),
        ("Plain", {"raise": "out of stock"}, "out of stock"),
    ],
)
def test_a_chained_invoke_reports_its_failure(server, function, payload, cause):
    result = call(server, "Flow:$LATEST", {"function": function, "payload": payload})["Payload"]
    assert result.startswith("failed") and cause in result


def test_calls_past_the_cap_share_the_workers(narrow):
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda _: call(narrow, "Plain", {})["Payload"]["pid"], range(16)))) == 1


@pytest.mark.parametrize("through_a_child", [False, True])
def test_a_caller_that_keeps_the_only_worker_does_not_starve_its_invoke(narrow, tmp_path, through_a_child):
    path = str(tmp_path / "ran")
    invoke = {"function": "Plain", "payload": {"touch": path}}
    if through_a_child:
        invoke = {"function": "Flow:$LATEST", "payload": invoke}
    reply = call(narrow, "Flow:$LATEST", {**invoke, "busy_until": path})
    assert reply["Payload"]["arn"] == f"{ARN}Plain"


def test_nested_synchronous_calls_do_not_deadlock_at_the_cap(narrow):
    inner = {"call": {"FunctionName": "Instant:live", "Payload": "7"}}
    reply = call(narrow, "Plain", {"call": {"FunctionName": "Plain", "Payload": json.dumps(inner)}})
    assert reply["Payload"]["input"] == 7


@pytest.mark.parametrize(("calls", "answer"), [(8, "bottom"), (9, "RecursiveInvocationException")])
def test_synchronous_calls_nest_eight_deep_and_no_further(narrow, calls, answer):
    assert call(narrow, "Plain", {"nest": calls})["Payload"] == answer


def test_a_worker_may_wait_for_an_execution_that_is_queued_behind_it(narrow, tmp_path):
    held = Held(tmp_path)
    same = {"FunctionName": "Instant:live", "Payload": "7", "DurableExecutionName": "behind"}
    start(narrow, "Plain", {"after": held.folder, "call": same})
    held.arrival()
    arn = start(narrow, "Instant:live", 7, DurableExecutionName="behind")
    held.reply(None)

    assert ended(narrow, arn)["Status"] == "SUCCEEDED"


def test_an_execution_stopped_in_the_queue_is_never_invoked(narrow, tmp_path):
    held, last = Held(tmp_path), tmp_path / "last"
    start(narrow, "Plain", {"hold": held.folder})
    held.arrival()
    arn = start(narrow, "Instant:live")
    start(narrow, "Plain", {"touch": str(last)})
    narrow.client().stop_durable_execution(DurableExecutionArn=arn)
    held.reply(None)
    eventually(last.exists)

    assert [event["EventType"] for event in history(narrow, arn)] == ["ExecutionStarted", "ExecutionStopped"]
