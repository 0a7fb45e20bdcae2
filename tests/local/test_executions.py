import pytest

from tests.local.driver import ERROR, T0, Driver, invoke, refused, step, wait


def conflict():
    return refused(status=409, code="ResourceConflictException")


def test_a_name_starts_one_execution_until_its_retention_ends(run):
    service = run.service
    arn = service.start_execution("orders", "1", name="order-7")
    assert service.runnable() == [arn]
    service.stop(arn)
    run.now += 14 * 86_400 - 1
    assert service.start_execution("orders", "1", name="order-7") == arn
    assert service.runnable() == []
    assert service.start_execution("orders:7", "2", name="order-7", synchronous=False) == arn
    assert service.start_execution("refunds", "1", name="order-7") != arn
    for function, payload in [("orders", "2"), ("orders:7", "2")]:
        with refused(status=409, code="DurableExecutionAlreadyStartedException"):
            service.start_execution(function, payload, name="order-7")
    run.now += 1
    assert service.start_execution("orders", "2", name="order-7") != arn


@pytest.mark.parametrize(
    ("function", "version"),
    [
        ("f", "$LATEST"),
        ("f:7", "7"),
        ("f:live", "1"),
        ("app.handler:$LATEST.PUBLISHED", "$LATEST.PUBLISHED"),
        ("arn:aws:lambda:us-east-1:123456789012:function:f:3", "3"),
    ],
)
def test_an_arn_holds_a_version(run, function, version):
    run.arn = run.service.start_execution(function, None)
    assert run.description["Version"] == version
    assert "InputPayload" not in run.description


def test_unknown_executions_and_bad_functions_are_refused(run):
    with refused(status=404, code="ResourceNotFoundException"):
        run.service.describe(run.arn + "x")
    with refused("function's name", code="ValidationException"):
        run.service.start_execution("<lambda>", None)


def test_stop_is_final_and_leaves_operations_open(run):
    run.send(wait())
    assert run.service.stop(run.arn, ERROR) == {"StopTimestamp": T0}
    run.advance(5)
    run.end({"Status": "SUCCEEDED"})
    assert run.service.stop(run.arn) == {"StopTimestamp": T0}
    assert (run.status, run.description["Error"], run.operation()["Status"]) == ("STOPPED", ERROR, "STARTED")
    assert run.event_types[-1] == "ExecutionStopped"


def test_a_plain_target_is_handed_out_once_and_ends_once(run):
    run.send(invoke(Payload="7", options={"TenantId": "acme"}))
    run.end()
    [call] = run.service.take_invokes()
    assert (call.arn, call.operation_id, call.function) == (run.arn, "a", "target:1")
    assert (call.payload, call.tenant_id) == ("7", "acme")
    assert run.service.take_invokes() == []
    for wrong in ({"status": "CANCELLED"}, {"error": ERROR}, {"status": "FAILED", "result": "8"}):
        with refused():
            run.service.finish_invoke(call, **wrong)
    run.service.finish_invoke(call, result="8")
    run.service.finish_invoke(call, status="FAILED", error=ERROR)
    assert (run.runnable, run.operation()["ChainedInvokeDetails"]) == (True, {"Result": "8"})


def test_an_unknown_target_fails_in_the_start_response(run):
    run.service.function_exists = lambda function: function != "target:1"
    run.service.hold_back = lambda operation: True
    [failed] = run.send(invoke())
    assert failed["Status"] == "FAILED"
    assert failed["ChainedInvokeDetails"]["Error"]["ErrorType"] == "ResourceNotFoundException"
    assert run.event_types[1:] == ["ChainedInvokeStarted", "ChainedInvokeFailed"]
    assert run.service.take_invokes() == []


def replying(reply):
    return lambda run, child: run.service.end_invocation(run.service.begin_invocation(child), reply=reply)


@pytest.mark.parametrize(
    ("end", "status", "outcome"),
    [
        (replying({"Status": "SUCCEEDED", "Result": "8"}), "SUCCEEDED", "8"),
        (replying({"Status": "FAILED", "Error": ERROR}), "FAILED", "Boom"),
        (replying({"Status": "SUCCEEDED", "Result": "x" * (2**20 + 1)}), "FAILED", "InvalidParameterValueException"),
        (lambda run, child: run.service.stop(child, ERROR), "STOPPED", "Boom"),
        (lambda run, child: run.advance(10), "TIMED_OUT", "ChainedInvoke.Timeout"),
    ],
)
def test_a_child_execution_ends_its_invoke(run, end, status, outcome):
    run.send(invoke())
    run.end()
    [call] = run.service.take_invokes()
    child = run.service.start_execution(call.function, call.payload, parent=call, timeout=10)
    end(run, child)
    details = run.operation()["ChainedInvokeDetails"]
    assert (run.runnable, run.operation()["Status"]) == (True, status)
    assert (details.get("Result") or details["Error"]["ErrorType"]) == outcome
    assert run.details[1][1]["DurableExecutionArn"] == child


def test_a_child_outlives_its_parent(run):
    run.send(invoke())
    child = run.service.start_execution("target:1", None, parent=run.service.take_invokes()[0])
    run.service.stop(run.arn)
    assert run.service.runnable() == [child]
    run.service.stop(child)
    assert run.event_types[-1] == "ExecutionStopped"


@pytest.mark.parametrize("timer_fires", [True, False])
def test_an_idle_execution_pauses_at_once_and_its_timers_go_on(run, timer_fires):
    run.send(wait())
    run.end()
    with conflict():
        run.service.resume(run.arn)
    run.service.pause(run.arn)
    with conflict():
        run.service.pause(run.arn)
    run.advance(5 if timer_fires else 4)
    assert (run.status, run.runnable) == ("PAUSED", False)
    run.service.resume(run.arn)
    assert (run.status, run.runnable) == ("RUNNING", timer_fires)


@pytest.mark.parametrize("resume_first", [True, False])
def test_a_pause_stores_the_next_checkpoint_and_withholds_its_token(run, resume_first):
    run.service.pause(run.arn)
    assert run.status == "PAUSING"
    assert run.checkpoint(step("START")) == {"NewExecutionState": {"Operations": []}}
    assert (run.status, run.operation()["Status"]) == ("PAUSED", "STARTED")
    if resume_first:
        run.service.resume(run.arn)
    with refused("Invalid checkpoint token"):
        run.checkpoint()
    assert not run.runnable
    run.end()
    if not resume_first:
        run.service.resume(run.arn)
    assert run.runnable


@pytest.mark.parametrize("end", [Driver.end, Driver.crash])
def test_a_pause_takes_effect_when_the_invocation_ends(run, end):
    run.send(wait())
    run.service.pause(run.arn)
    end(run)
    run.advance(5)
    assert (run.status, run.runnable) == ("PAUSED", False)


@pytest.mark.parametrize(("withheld", "status"), [(False, "SUCCEEDED"), (True, "FAILED")])
def test_a_final_reply_counts_only_before_the_token_is_withheld(run, withheld, status):
    run.service.pause(run.arn)
    if withheld:
        run.checkpoint()
    run.end({"Status": "SUCCEEDED"})
    assert run.status == status
    assert "PauseDetails" not in run.description


def test_a_resume_drops_a_pause_that_has_not_taken_effect(run):
    run.service.pause(run.arn)
    run.service.resume(run.arn)
    assert "CheckpointToken" in run.checkpoint()
    assert run.event_types == ["ExecutionStarted"]


@pytest.mark.parametrize(("pause_timeout", "paused", "resumed"), [(True, 31_622_400, 130), (False, 100, 100)])
def test_a_pause_may_stop_the_timeout_clock(pause_timeout, paused, resumed):
    run = Driver(timeout=100)
    run.open_callback()
    run.end()
    run.advance(10)
    run.service.pause(run.arn, "audit", pause_timeout=pause_timeout)
    details = {"PauseRequestTimestamp": T0 + 10, "Reason": "audit", "ExecutionTimeoutPaused": pause_timeout}
    assert run.description["PauseDetails"] == details
    assert run.description["ExpectedExecutionTimeoutTimestamp"] == run.service.next_due() == T0 + paused
    run.advance(30)
    run.service.resume(run.arn)
    assert run.service.next_due() == T0 + resumed
