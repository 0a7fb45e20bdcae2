import pytest

from tests.local.driver import ERROR, T0, Driver, callback, context, invoke, refused, retry, step, wait


def test_the_first_event(run):
    assert run.arn == "arn:aws:lambda:us-east-1:123456789012:function:orders:$LATEST/durable-execution/root/root"
    assert (run.invocation.arn, run.invocation.function) == (run.arn, "orders")
    root = {
        "Id": "root",
        "Name": "root",
        "Type": "EXECUTION",
        "Status": "STARTED",
        "StartTimestamp": T0 * 1000,
        "ExecutionDetails": {"InputPayload": '"in"'},
    }
    assert run.invocation.event == {
        "DurableExecutionArn": run.arn,
        "CheckpointToken": run.token,
        "InitialExecutionState": {"Operations": [root]},
        "UpdatedOperationIds": [],
    }


@pytest.mark.parametrize(
    "reply",
    [
        {"Status": "SUCCEEDED"},
        {"Status": "SUCCEEDED", "Result": ""},
        {"Status": "SUCCEEDED", "Result": "42", "Error": None},
        {"Status": "FAILED"},
        {"Status": "FAILED", "Error": ERROR},
    ],
)
def test_a_final_reply_closes_the_execution(run, reply):
    run.send(wait())
    run.end(reply)
    for member in ("Status", "Result", "Error"):
        assert run.description.get(member) == reply.get(member)
    assert run.event_types[-2:] == ["InvocationCompleted", f"Execution{reply['Status'].title()}"]
    assert run.service.next_due() is None
    with refused(status=409, code="ResourceConflictException"):
        run.begin()


@pytest.mark.parametrize(
    "reply",
    [
        None,
        "SUCCEEDED",
        {},
        {"Status": []},
        {"Status": "DONE"},
        {"Status": "SUCCEEDED", "Result": 42},
        {"Status": "SUCCEEDED", "Error": ERROR},
        {"Status": "FAILED", "Result": "42"},
        {"Status": "FAILED", "Error": "boom"},
        {"Status": "FAILED", "Error": {"ErrorMessage": "x" * 32768}},
        {"Status": "PENDING", "Result": "42"},
    ],
)
def test_any_other_reply_fails_it_at_once(run, reply):
    run.send(wait())
    run.end(reply)
    assert run.status == "FAILED"
    assert run.description["Error"]["ErrorType"] == "InvalidParameterValueException"


@pytest.mark.parametrize("batch", [[wait()], [callback()], [invoke()], [step("START"), retry()]])
def test_pending_suspends_while_the_service_has_work(run, batch):
    run.send(*batch)
    run.end()
    assert (run.status, run.runnable) == ("RUNNING", False)


@pytest.mark.parametrize("batch", [[], [step("START")], [context("START")], [wait()], [step("START"), retry()]])
def test_pending_with_nothing_pending_is_invoked_again_three_times(run, batch):
    run.send(*batch)
    run.now += 5
    run.send()
    for delay in (1, 2, 4):
        run.end()
        assert (run.status, run.runnable, run.service.next_due()) == ("RUNNING", False, run.now + delay)
        recorded = run.details[-1][1]["Error"]["Payload"]
        run.advance(delay)
        run.begin()
    run.end()
    assert (run.status, run.description["Error"]) == ("FAILED", recorded)
    assert recorded["ErrorMessage"] == "Cannot return PENDING status with no pending operations."


def test_pending_just_after_each_of_many_answers_never_fails_the_execution(run):
    for number in range(6):
        run.service.succeed_callback(run.open_callback(f"c{number}"))
        run.send()
        run.end()
        run.advance(1)
        assert run.runnable
        run.begin()


@pytest.mark.parametrize("delivered", [True, False])
def test_only_an_undelivered_change_earns_another_invocation(run, delivered):
    run.send(wait(), callback("open"))
    run.advance(5)
    assert not run.runnable
    if delivered:
        run.send()
    run.end()
    assert run.runnable is not delivered


def test_updated_ids_reach_back_to_the_last_successful_invocation(run):
    run.send(wait("a", 1), wait("b", 2), wait("c", 3))
    run.end()
    run.advance(1)
    assert run.begin()["UpdatedOperationIds"] == ["a"]
    run.crash()
    run.advance(1)
    assert run.begin()["UpdatedOperationIds"] == ["a", "b"]
    run.end()
    run.advance(1)
    assert run.begin()["UpdatedOperationIds"] == ["c"]


def test_a_handler_that_keeps_raising_fails_with_its_error_at_the_timeout():
    run = Driver(timeout=15)
    for delay in [1, 1, 2, 3, 5]:
        run.crash()
        assert run.service.next_due() == run.now + delay
        run.advance(delay)
        run.begin()
    run.crash()
    run.advance(2)
    assert (run.status, run.runnable) == ("RUNNING", False)
    run.advance(1)
    assert (run.status, run.description["Error"], run.description["EndTimestamp"]) == ("FAILED", ERROR, T0 + 15)


@pytest.mark.parametrize("suspends", [True, False])
def test_a_timeout_is_not_blamed_on_a_failure_that_was_got_over(suspends):
    run = Driver(timeout=15)
    run.send(callback())
    run.crash()
    run.advance(1)
    run.begin()
    if suspends:
        run.end()
    run.advance(14)
    assert run.status == "TIMED_OUT"


def test_failed_invocations_back_off_and_then_fail_the_execution(run):
    run.service.max_failed_invocations = 13
    for delay in [1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 60, 60]:
        run.send()  # an empty checkpoint is no progress
        run.crash()
        assert not run.runnable
        assert run.service.next_due() == run.now + delay
        run.advance(delay)
        assert run.runnable
        run.begin()
    run.crash()
    assert (run.status, run.description["Error"]) == ("FAILED", ERROR)
    assert run.service.invocation_count(run.arn) == 13


@pytest.mark.parametrize("progress", ["update", "suspension"])
def test_progress_restarts_the_count_of_failures(run, progress):
    run.send(callback())
    for number in range(10):
        if progress == "update":
            run.send(step("START", f"s{number}"))
        else:
            run.end()
            run.begin()
        run.crash()
        assert run.service.next_due() == run.now + 1
        run.begin()


def test_a_completion_cuts_a_back_off_short(run):
    callback_id = run.open_callback()
    run.crash()
    run.service.succeed_callback(callback_id)
    assert run.runnable
    run.begin()
    assert run.service.next_due(execution_timeouts=False) is None


def test_a_huge_crash_report_is_cut_down(run):
    run.service.end_invocation(run.invocation, error={**ERROR, "ErrorMessage": "\0" * 100_000})
    assert run.details[-1][1]["Error"]["Payload"] == {"ErrorType": "Boom", "ErrorMessage": "\0" * 2048}


def test_a_superseded_invocation_is_ignored(run):
    old = run.invocation
    run.begin()
    run.service.end_invocation(old, reply={"Status": "FAILED"})
    run.end({"Status": "SUCCEEDED"})
    assert run.event_types == ["ExecutionStarted", "InvocationCompleted", "InvocationCompleted", "ExecutionSucceeded"]


def test_a_reply_after_the_execution_timeout_is_ignored():
    run = Driver(timeout=10)
    run.now += 10
    run.end({"Status": "SUCCEEDED"})
    assert run.status == "TIMED_OUT"
