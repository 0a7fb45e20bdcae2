import copy

import pytest

from tests.local.driver import ERROR, T0, Driver, context, ids, refused, retry, step, update, wait

STALE = "Invalid checkpoint token"


def test_each_checkpoint_consumes_its_token(run):
    old = run.token
    run.checkpoint()
    with refused(STALE):
        run.service.checkpoint(run.arn, {"CheckpointToken": old})
    with refused(STALE):
        run.service.get_state(run.arn, old, None)
    assert run.service.checkpoint(run.arn, {"CheckpointToken": run.token})["NewExecutionState"] == {"Operations": []}


@pytest.mark.parametrize(
    "end",
    [
        Driver.end,
        Driver.crash,
        lambda run: run.service.stop(run.arn),
        lambda run: run.service.begin_invocation(run.arn),
    ],
)
def test_a_token_dies_with_its_invocation(run, end):
    run.send(wait())
    end(run)
    with refused(STALE):
        run.checkpoint()


def test_a_token_is_good_for_one_execution(run):
    other = run.service.start_execution("orders", None)
    run.service.begin_invocation(other)
    for arn in (other, "unknown"):
        with refused(STALE):
            run.service.checkpoint(arn, {"CheckpointToken": run.token})


@pytest.mark.parametrize("members", [{"Updates": {}}, {"Operations": []}])
def test_a_malformed_request_is_refused(run, members):
    with refused(next(iter(members))):
        run.checkpoint(**members)


def test_a_lost_reply_can_be_asked_for_again(run):
    run.service.page_size = 1
    run.send(wait("w"), wait("later", 6))
    run.now += 5
    request = {"CheckpointToken": run.token, "ClientToken": "c", "Updates": [step("START")]}
    first = run.service.checkpoint(run.arn, request)
    run.now += 1
    again = run.service.checkpoint(run.arn, request)

    run.token = again["CheckpointToken"]
    assert run.token == first["CheckpointToken"]
    assert run.read(again["NewExecutionState"]) == run.read(first["NewExecutionState"])
    assert ids(run.read(again["NewExecutionState"])) == ["w", "a"]
    assert run.event_types.count("StepStarted") == 1
    assert ids(run.send()) == ["later"]


def test_only_the_same_latest_request_is_replayed_and_only_for_15_minutes(run):
    request = {"CheckpointToken": run.token, "ClientToken": "c", "Updates": [step("START")]}
    run.checkpoint(**request)
    with refused("ClientToken was used"):
        run.checkpoint(**{**request, "Updates": []})
    with refused(STALE):
        run.checkpoint(**{**request, "ClientToken": "other"})
    run.now += 899.999
    run.checkpoint(**request)
    run.now = T0 + 900
    with refused(STALE):
        run.checkpoint(**request)

    request = {"CheckpointToken": run.token, "ClientToken": "d"}
    run.checkpoint(**request)
    run.checkpoint()
    with refused(STALE):
        run.checkpoint(**request)


@pytest.mark.parametrize(
    ("closing", "status", "member", "value"),
    [
        (update("EXECUTION", "SUCCEED", "any", Payload="42"), "SUCCEEDED", "Result", "42"),
        (update("EXECUTION", "FAIL", "any", Error=ERROR), "FAILED", "Error", ERROR),
    ],
)
def test_an_execution_update_closes_it_and_withholds_the_token(run, closing, status, member, value):
    assert run.checkpoint(step("START"), closing, ClientToken="c") == {"NewExecutionState": {"Operations": []}}
    with refused(STALE):
        run.checkpoint(step("START"), closing, ClientToken="c")
    run.end({"Status": "SUCCEEDED", "Result": ""})
    assert (run.status, run.description[member]) == (status, value)
    assert ids(run.service.operations(run.arn)) == ["root", "a"]


def test_a_reply_reports_each_change_once(run):
    run.send(wait("w"), step("START"), retry())
    run.now += 5
    changes = run.send(step("START"), step("SUCCEED"))
    assert [(change["Id"], change["Status"]) for change in changes] == [("w", "SUCCEEDED"), ("a", "SUCCEEDED")]
    assert run.send() == []


def test_a_held_change_arrives_late_with_its_own_end_time(run):
    run.send(wait("early", 1), wait("late", 2))
    run.service.hold_back = lambda operation: operation["Id"] == "early"
    run.advance(1)
    run.advance(1)
    assert ids(run.send()) == ["late"]
    assert run.send() == []
    run.service.hold_back = None
    assert [(change["Id"], change["EndTimestamp"]) for change in run.send()] == [("early", T0 + 1)]


def test_a_held_change_earns_an_invocation(run):
    run.service.hold_back = lambda operation: True
    run.send(wait())
    run.now += 5
    assert ids(run.send(step("START", "own"))) == ["own"]
    run.end()
    assert run.runnable
    event = run.begin()
    assert event["UpdatedOperationIds"] == ["a"]
    assert event["InitialExecutionState"]["Operations"][1]["Status"] == "SUCCEEDED"


def wreck(value):
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            wreck(member)
        value.clear()


def test_the_state_shares_nothing_with_its_callers(run):
    def everything():
        return [run.history, run.description, run.service.operations(run.arn)]

    sent = copy.deepcopy([wait("w"), context("START"), context("FAIL", Error=ERROR)])
    crash, stop = copy.deepcopy(ERROR), copy.deepcopy(ERROR)
    reply = run.checkpoint(*sent)
    run.service.end_invocation(run.invocation, error=crash)
    event = run.begin()
    run.service.stop(run.arn, stop)
    before = copy.deepcopy(everything())
    wreck([sent, crash, stop, reply, event, everything()])
    assert everything() == before
