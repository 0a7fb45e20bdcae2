import pytest

from tests.local.driver import ERROR, T0, Driver, context, invoke, retry, step, update, wait
from tests.local.model import check_shape


def data(payload):
    return {"Payload": payload, "Truncated": False}


def test_an_execution_from_start_to_end():
    run = Driver(timeout=60)
    first = run.invocation.request_id
    run.now += 0.5
    run.crash()
    run.advance(1)
    run.begin()
    run.end({"Status": "SUCCEEDED", "Result": "42"})
    assert run.invocation.request_id != first
    assert run.details == [
        ("ExecutionStarted", {"Input": data('"in"'), "ExecutionTimeout": 60}),
        (
            "InvocationCompleted",
            {"StartTimestamp": T0, "EndTimestamp": T0 + 0.5, "RequestId": first, "Error": data(ERROR)},
        ),
        (
            "InvocationCompleted",
            {"StartTimestamp": T0 + 1.5, "EndTimestamp": T0 + 1.5, "RequestId": run.invocation.request_id},
        ),
        ("ExecutionSucceeded", {"Result": data("42")}),
    ]
    assert [event["EventId"] for event in run.history] == [1, 2, 3, 4]


def test_an_event_names_its_operation(run):
    run.send(context("START", "p"), step("START", ParentId="p", Name="charge", SubType="Step"))
    assert run.history[2] == {
        "EventType": "StepStarted",
        "EventId": 3,
        "EventTimestamp": T0,
        "Id": "a",
        "ParentId": "p",
        "Name": "charge",
        "SubType": "Step",
        "StepStartedDetails": {},
    }


def test_steps(run):
    for ending in (retry(Error=ERROR), retry(delay=2, Payload="state"), step("SUCCEED", Payload="1")):
        run.send(step("START"), ending)
        run.advance(5)
        run.send()
    run.send(step("START", "b"), step("FAIL", "b"))
    assert run.details[1::2] == [("StepStarted", {})] * 4
    assert run.details[2::2] == [
        ("StepFailed", {"Error": data(ERROR), "RetryDetails": {"CurrentAttempt": 1, "NextAttemptDelaySeconds": 5}}),
        (
            "StepSucceeded",
            {"Result": data("state"), "RetryDetails": {"CurrentAttempt": 2, "NextAttemptDelaySeconds": 2}},
        ),
        ("StepSucceeded", {"Result": data("1"), "RetryDetails": {"CurrentAttempt": 3}}),
        ("StepFailed", {"Error": {"Truncated": False}, "RetryDetails": {"CurrentAttempt": 1}}),
    ]


def test_waits(run):
    run.send(wait("a"), wait("b"), wait("c"))
    run.send(update("WAIT", "CANCEL", "a"), update("WAIT", "CANCEL", "b", Error=ERROR))
    run.advance(5)
    assert run.details[3:] == [
        ("WaitStarted", {"Duration": 5, "ScheduledEndTimestamp": T0 + 5}),
        ("WaitCancelled", {}),
        ("WaitCancelled", {"Error": data(ERROR)}),
        ("WaitSucceeded", {"Duration": 5}),
    ]


def test_contexts(run):
    run.send(
        context("START"), context("SUCCEED", Payload="1"), context("START", "b"), context("FAIL", "b", Error=ERROR)
    )
    assert run.details[2:] == [
        ("ContextSucceeded", {"Result": data("1")}),
        ("ContextStarted", {}),
        ("ContextFailed", {"Error": data(ERROR)}),
    ]


def test_callbacks(run):
    a, b, c = run.open_callback("a"), run.open_callback("b", timeout=9), run.open_callback("c", heartbeat=2)
    run.service.heartbeat_callback(c)
    run.service.succeed_callback(a, "yes")
    run.service.fail_callback(b, ERROR)
    run.advance(2)
    assert run.details[1:] == [
        ("CallbackStarted", {"CallbackId": a}),
        ("CallbackStarted", {"CallbackId": b, "Timeout": 9}),
        ("CallbackStarted", {"CallbackId": c, "HeartbeatTimeout": 2}),
        ("CallbackSucceeded", {"Result": data("yes")}),
        ("CallbackFailed", {"Error": data(ERROR)}),
        ("CallbackTimedOut", {"Error": data(run.operation("c")["CallbackDetails"]["Error"])}),
    ]


@pytest.mark.parametrize(
    ("ending", "event", "member"),
    [
        ({"result": "8"}, "ChainedInvokeSucceeded", "Result"),
        ({"status": "FAILED", "error": ERROR}, "ChainedInvokeFailed", "Error"),
        ({"status": "STOPPED", "error": ERROR}, "ChainedInvokeStopped", "Error"),
        ({"status": "TIMED_OUT"}, "ChainedInvokeTimedOut", "Error"),
    ],
)
def test_invokes(run, ending, event, member):
    run.send(invoke(function="target:3", Payload="7", options={"TenantId": "acme"}))
    run.service.finish_invoke(run.service.take_invokes()[0], **ending)
    started = {"FunctionName": "target:3", "TenantId": "acme", "Input": data("7"), "ExecutedVersion": "3"}
    assert run.details[1:] == [
        ("ChainedInvokeStarted", started),
        (event, {member: data(run.operation()["ChainedInvokeDetails"][member])}),
    ]


def test_pause_and_resume(run):
    run.service.pause(run.arn, "audit")
    run.now += 1
    run.checkpoint()
    run.service.resume(run.arn)
    assert run.history[1]["EventTimestamp"] == T0 + 1
    assert run.details[1:] == [
        ("ExecutionPaused", {"PauseRequestTimestamp": T0, "Reason": data("audit"), "ExecutionTimeoutPaused": True}),
        ("ExecutionResumed", {"ResumeRequestTimestamp": T0 + 1}),
    ]


@pytest.mark.parametrize(
    "event",
    [{"Unknown": 1}, {"EventId": 0}, {"EventType": "Other"}, {"Id": "a b"}, {"Id": 1}, {"WaitStartedDetails": {}}],
)
def test_the_model_check_rejects_what_the_model_forbids(event):
    with pytest.raises(AssertionError):
        check_shape(event, "Event")
