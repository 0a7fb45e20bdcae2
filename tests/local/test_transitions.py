import pytest

from tests.local.driver import ERROR, T0, callback, context, ids, invoke, refused, retry, step, update, wait


def stop_invoke(status):
    return lambda run: run.service.finish_invoke(run.service.take_invokes()[0], status=status)


def answer(method):
    return lambda run: getattr(run.service, method)(run.operation()["CallbackDetails"]["CallbackId"])


def time_passes(run):
    run.advance(5)


# How to bring operation "a" into each state.
STATES = {
    **{(kind, None): [] for kind in ("STEP", "WAIT", "CALLBACK", "CHAINED_INVOKE", "CONTEXT")},
    ("STEP", "STARTED"): [step("START")],
    ("STEP", "PENDING"): [step("START"), retry()],
    ("STEP", "READY"): [step("START"), retry(), time_passes],
    ("STEP", "SUCCEEDED"): [step("START"), step("SUCCEED")],
    ("STEP", "FAILED"): [step("START"), step("FAIL")],
    ("WAIT", "STARTED"): [wait()],
    ("WAIT", "SUCCEEDED"): [wait(), time_passes],
    ("WAIT", "CANCELLED"): [wait(), update("WAIT", "CANCEL")],
    ("CALLBACK", "STARTED"): [callback()],
    ("CALLBACK", "SUCCEEDED"): [callback(), answer("succeed_callback")],
    ("CALLBACK", "FAILED"): [callback(), answer("fail_callback")],
    ("CALLBACK", "TIMED_OUT"): [callback(timeout=5), time_passes],
    ("CHAINED_INVOKE", "STARTED"): [invoke()],
    **{
        ("CHAINED_INVOKE", end): [invoke(), stop_invoke(end)] for end in ("SUCCEEDED", "FAILED", "TIMED_OUT", "STOPPED")
    },
    ("CONTEXT", "STARTED"): [context("START")],
    ("CONTEXT", "SUCCEEDED"): [context("START"), context("SUCCEED")],
    ("CONTEXT", "FAILED"): [context("START"), context("FAIL")],
}
LEGAL = {
    **{(kind, None, "START"): "STARTED" for kind, _ in STATES},
    ("STEP", "READY", "START"): "STARTED",
    ("STEP", "STARTED", "SUCCEED"): "SUCCEEDED",
    ("STEP", "READY", "SUCCEED"): "SUCCEEDED",
    ("STEP", "STARTED", "FAIL"): "FAILED",
    ("STEP", "READY", "FAIL"): "FAILED",
    ("STEP", "STARTED", "RETRY"): "PENDING",
    ("STEP", "READY", "RETRY"): "PENDING",
    ("WAIT", "STARTED", "CANCEL"): "CANCELLED",
    ("CONTEXT", "STARTED", "SUCCEED"): "SUCCEEDED",
    ("CONTEXT", "STARTED", "FAIL"): "FAILED",
}
WITH_OPTIONS = {("STEP", "RETRY"): retry(), ("WAIT", "START"): wait(), ("CHAINED_INVOKE", "START"): invoke()}


@pytest.mark.parametrize("action", ["START", "SUCCEED", "FAIL", "RETRY", "CANCEL"])
@pytest.mark.parametrize(("kind", "status"), STATES)
def test_every_action_in_every_state(run, kind, status, action):
    for move in STATES[kind, status]:
        move(run) if callable(move) else run.send(move)
    if status:
        assert run.operation()["Status"] == status
    attempt = WITH_OPTIONS.get((kind, action), update(kind, action))

    if (kind, status, action) in LEGAL:
        assert [operation["Status"] for operation in run.send(attempt)] == [LEGAL[kind, status, action]]
    else:
        before = run.history
        with refused(action):
            run.send(attempt)
        assert run.history == before


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (step("SUCCEED", Error=ERROR), "no member 'Error'"),
        (step("FAIL", Payload="1"), "no member 'Payload'"),
        (step("START", "b", Payload="1"), "no member 'Payload'"),
        (retry(Payload="1", Error=ERROR), "not both"),
        (step("RETRY"), "needs StepOptions"),
        (update("WAIT", "START", "b", WaitOptions={}), "needs WaitOptions"),
        (update("CHAINED_INVOKE", "START", "b"), "needs ChainedInvokeOptions"),
        (step("SUCCEED", WaitOptions={"WaitSeconds": 1}), "no member 'WaitOptions'"),
        (step("SUCCEED", Result="1"), "no member 'Result'"),
        (step("SUCCEED", Payload={"a": 1}), "must be a string"),
        (step("FAIL", Error="boom"), "must be an object"),
        (step("FAIL", Error={"errorType": "Boom"}), "no member 'errorType'"),
        (step("FAIL", Error={"ErrorData": {}}), "must be a string"),
        (step("FAIL", Error={"StackTrace": "line"}), "list of strings"),
        (context("START", "b", ContextOptions={"ReplayChildren": 1}), "true or false"),
        (update("EXECUTION", "START"), "does not take"),
        (update("EXECUTION", "SUCCEED", Error=ERROR), "no member 'Error'"),
        ("START", "must be an object"),
    ],
)
def test_a_malformed_update_is_refused_with_its_cause(run, bad, cause):
    run.send(step("START"))
    with refused(cause):
        run.send(bad)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (update(["STEP"], "START"), "Type must be one of"),
        (step("BEGIN"), "Action must be one of"),
        ({"Type": "STEP", "Action": "START"}, "Id must be"),
    ],
)
def test_an_update_outside_the_model_is_a_validation_error(run, bad, cause):
    with refused(cause, code="ValidationException"):
        run.send(bad)


def test_a_step_that_awaits_its_retry_has_its_error_only_in_history(run):
    [pending] = run.send(step("START"), retry(Error=ERROR))
    run.end()
    run.advance(5)
    ready = run.begin()["InitialExecutionState"]["Operations"][1]

    assert (pending["Status"], ready["Status"]) == ("PENDING", "READY")
    assert "Error" not in pending["StepDetails"] and "Error" not in ready["StepDetails"]
    assert run.details[2][1]["Error"]["Payload"] == ERROR


def test_null_means_absent(run):
    [operation] = run.send(step("START", ParentId=None, Name=None, Payload=None, Error=None, WaitOptions=None))
    assert operation.keys() == {"Id", "Type", "Status", "StartTimestamp", "StepDetails"}


@pytest.mark.parametrize(
    "change", [{"Type": "CONTEXT"}, {"SubType": "Other"}, {"Name": "other"}, {"Name": None}, {"ParentId": None}]
)
def test_an_operation_keeps_its_identity(run, change):
    identity = {"SubType": "Step", "Name": "charge", "ParentId": "p"}
    run.send(context("START", "p"), step("START", **identity))
    with refused(f"The {next(iter(change))} of operation a cannot change"):
        run.send(step("SUCCEED", **{**identity, **change}))


def test_attempts_count_when_they_finish_and_a_start_drops_the_retry_payload(run):
    assert run.send(step("START"))[0]["StepDetails"] == {"Attempt": 0}
    [waiting] = run.send(retry(Payload="state"))
    assert waiting["StepDetails"] == {"Attempt": 1, "NextAttemptTimestamp": T0 + 5, "Result": "state"}
    assert "EndTimestamp" not in waiting
    run.advance(5)
    assert run.send()[0]["StepDetails"] == {"Attempt": 1, "Result": "state"}
    assert run.send(step("START"))[0]["StepDetails"] == {"Attempt": 1}
    [done] = run.send(step("SUCCEED", Payload=""))
    assert done["StepDetails"] == {"Attempt": 2, "Result": ""}
    assert (done["StartTimestamp"], done["EndTimestamp"]) == (T0, T0 + 5)


def test_a_refused_batch_leaves_no_trace_and_keeps_the_token(run):
    with refused():
        run.send(wait("w"), invoke("i"), step("START"), step("SUCCEED", "never-started"))
    assert ids(run.service.operations(run.arn)) == ["root"]
    assert run.service.take_invokes() == []
    assert run.service.next_due(execution_timeouts=False) is None
    assert ids(run.send(step("START"))) == ["a"]


@pytest.mark.parametrize(
    "batch",
    [
        [wait(), update("WAIT", "CANCEL")],
        [step("START"), step("START")],
        [step("START"), retry(), step("START")],
        [step("START"), step("SUCCEED"), step("FAIL")],
    ],
)
def test_only_a_start_and_one_more_action_share_a_batch(run, batch):
    with refused("twice"):
        run.send(*batch)


@pytest.mark.parametrize("following", [step("START"), update("EXECUTION", "SUCCEED", "again")])
def test_an_execution_update_comes_last(run, following):
    with refused("must come last"):
        run.send(update("EXECUTION", "SUCCEED", "end"), following)


def test_cancelling_a_wait_that_is_due_sinks_the_batch(run):
    run.send(wait())
    run.now += 5
    with refused("it is SUCCEEDED"):
        run.send(step("START", "s"), update("WAIT", "CANCEL"))
    assert ids(run.send()) == ["a"]


@pytest.mark.parametrize("parent", ["missing", "step", "root", "later", "a"])
def test_a_parent_is_a_context_that_has_started(run, parent):
    with refused("not a CONTEXT that has started"):
        run.send(step("START", "step"), context("START", ParentId=parent), context("START", "later"))


@pytest.mark.parametrize("same_batch", [True, False])
@pytest.mark.parametrize("late", [step("SUCCEED", ParentId="inner"), step("START", "b", ParentId="inner")])
@pytest.mark.parametrize("closing", [context("SUCCEED", "outer"), context("FAIL", "inner", ParentId="outer")])
def test_nothing_is_updated_below_a_finished_context(run, closing, late, same_batch):
    run.send(context("START", "outer"), context("START", "inner", ParentId="outer"), step("START", ParentId="inner"))
    if not same_batch:
        run.send(closing)
    with refused(f"context {closing['Id']} above it has finished"):
        run.send(*[closing] * same_batch, late)


def test_closing_a_context_leaves_its_children_open(run):
    run.send(context("START", "p"), callback(ParentId="p"), context("FAIL", "p"))
    assert run.operation()["Status"] == "STARTED"
