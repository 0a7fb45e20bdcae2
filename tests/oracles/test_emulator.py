"""Our SDK on AWS's emulator, which shares no code with our own service."""

import json
from collections import defaultdict

import pytest

from durable_execution.runtime.termination import InvocationRetry
from durable_execution.testing import LocalRunner
from tests.oracles.cases import ANSWER, CASES, TARGETS, VARIABLES, Failure

GIVEN_UP = "Attempt 1 of the step {!r} failed with {}. It is not retried."


def events(run, **match):
    return [event["EventType"] for event in run.history if match.items() <= event.items()]


def actions(run, **match):
    return [update["Action"] for update in run.updates if match.items() <= update.items()]


def by_operation(history):
    """What happened to each operation, without the order among operations, which is a matter of timing."""
    found = defaultdict(list)
    for event in history:
        kind = event["EventType"]
        if not kind.startswith(("Execution", "Invocation")) and event["SubType"] != "Order":
            details = event.get(f"{kind}Details", {})
            delay = details.get("RetryDetails", {}).get("NextAttemptDelaySeconds", 0)
            # The emulator's history leaves out a condition's state between polls.
            result = None if delay else details.get("Result", {}).get("Payload") or None
            error = details.get("Error", {}).get("Payload", {}).get("ErrorType")
            identity = event["Id"], event.get("ParentId"), event["SubType"], event.get("Name")
            found[identity].append((kind, result, error, delay))
    return dict(found)


@pytest.mark.parametrize("name", CASES)
def test_a_function_ends_as_it_should_and_no_call_is_refused(run_of, name):
    run, outcome = run_of(name), CASES[name].outcome

    assert run.calls
    assert run.refusals == []
    assert [crash for crash in run.crashes if not isinstance(crash, InvocationRetry)] == []
    if isinstance(outcome, Failure):
        assert (run.summary["Status"], run.summary["Error"]["ErrorType"]) == ("FAILED", outcome.type)
        assert outcome.message in run.summary["Error"]["ErrorMessage"]
    else:
        assert run.summary["Status"] == "SUCCEEDED", run.summary.get("Error")
        assert json.loads(run.summary.get("Result") or "null") == outcome


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.varies and not case.meddler])
async def test_our_service_records_the_same_history(run_of, name, monkeypatch):
    case = CASES[name]
    for variable, value in VARIABLES.items():
        monkeypatch.setenv(variable, value)

    async with LocalRunner(case.handler, functions=TARGETS) as runner:
        execution = await runner.start(case.payload)
        if case.answer == "cancel":
            await execution.cancel(ANSWER)
        elif case.answer:
            await getattr(await execution.callback(), case.answer)(ANSWER)
        await execution.wait()

    assert execution.status == run_of(name).summary["Status"]
    assert by_operation(execution.history) == by_operation(run_of(name).history) != {}


@pytest.mark.parametrize(
    ("name", "effects"),
    [
        ("replay_logging", ["before the wait", "step executed", "after the wait"]),
        ("replayed_error", ["step executed", GIVEN_UP.format("reserve", "OutOfStockError")]),
        ("skipped_child", ["entered"]),
        ("condition", ["check 1", "check 2", "check 3"]),
        ("conditions_in_sequence", ["check 1", "check 2", "check 1", "check 2"]),
        ("at_most_once", ["charged"]),
        ("timers", ["between"]),
        ("cancelled_by_a_body", ["started", "stopped"]),
        ("flat_early", ["started", "stopped"]),
    ],
)
def test_a_replay_repeats_no_side_effect(run_of, name, effects):
    assert run_of(name).logs == effects


@pytest.mark.parametrize(
    ("name", "operation", "started"),
    [
        ("caller_token", "quote", "StepStarted"),
        ("cancelled_by_a_body", "forever", "StepStarted"),
        ("race_losers", "fetch_far", "StepStarted"),
        ("race_losers", "far", "ContextStarted"),
        ("flat_early", "forever", "StepStarted"),
        ("outside_cancel", "cooling_off", "WaitStarted"),
        ("durable_timeout", "approval", "ContextStarted"),
    ],
)
def test_a_cancelled_operation_is_neither_failed_nor_retried(run_of, name, operation, started):
    run = run_of(name)

    assert events(run, Name=operation) == [started]
    assert {"FAIL", "RETRY"}.isdisjoint(actions(run))


def test_a_step_that_a_suspension_stops_goes_on_as_the_same_attempt(run_of):
    run = run_of("termination")

    assert actions(run, Name="watch") == ["START", "SUCCEED"]
    assert run.logs == ["Token fired: wait scheduled"]


def test_a_stray_cancel_error_is_retried_and_fails(run_of):
    assert actions(run_of("stray_cancel_error")) == ["START", "RETRY", "START", "FAIL"]


def test_a_cancel_from_outside_undoes_the_saga_in_reverse(run_of):
    run = run_of("outside_cancel")

    assert events(run, SubType="CancelRequest") == ["CallbackStarted", "CallbackSucceeded"]
    done = [event["Name"] for event in run.history if event["EventType"] == "StepSucceeded" and "Name" in event]
    assert done == ["book_flight", "book_hotel", "release_hotel", "release_flight"]


def test_a_short_timer_is_a_step_and_a_long_one_a_wait(run_of):
    assert events(run_of("timers"), SubType="Timer") == ["StepStarted", "StepSucceeded", "WaitStarted", "WaitSucceeded"]


@pytest.mark.parametrize(("name", "subtype"), [("cancelled_by_a_body", "Cancel"), ("late_completion", "Order")])
def test_the_sdks_own_record_is_stored_once_and_then_replayed(run_of, name, subtype):
    run = run_of(name)

    assert events(run, SubType=subtype) == ["StepStarted", "StepSucceeded"]
    assert events(run, SubType="Wait")[-1] == "WaitSucceeded"


def test_a_wait_that_lost_a_race_is_cancelled(run_of):
    assert events(run_of("abandoned_wait"), Name="pause_3600") == ["WaitStarted", "WaitCancelled"]


def test_a_flat_batch_parents_its_steps_itself(run_of):
    run = run_of("flat_early")

    (batch,) = {event["Id"] for event in run.history if event["EventType"].startswith("Context")}
    assert events(run, SubType="Step", ParentId=batch) == ["StepStarted", "StepStarted", "StepSucceeded"]


def test_a_large_child_is_rebuilt_from_its_stored_steps(run_of):
    run = run_of("large_child")

    assert actions(run, ContextOptions={"ReplayChildren": True}) == ["SUCCEED"]
    assert actions(run, Name="echo") == ["START", "SUCCEED"]
    assert set(run.logs) == {"entered"}
    assert len(run.logs) > 1


def test_an_interrupted_at_most_once_step_fails_without_running(run_of):
    run = run_of("at_most_once_interrupted")

    assert events(run, Name="note") == ["StepStarted", "StepFailed"]
    assert run.logs == [GIVEN_UP.format("note", "StepInterruptedError")]


def test_a_condition_backs_off_and_carries_its_state(run_of):
    polls = [update for update in run_of("condition").updates if update["Action"] == "RETRY"]

    assert [(poll["Payload"], poll["StepOptions"]["NextAttemptDelaySeconds"]) for poll in polls] == [("1", 1), ("2", 2)]


def test_random_values_and_the_time_survive_a_replay(run_of):
    result = json.loads(run_of("replay_determinism").summary["Result"])

    assert result["first"] == result["replay"] != []


def test_a_long_history_is_read_in_pages(run_of):
    assert [call for call in run_of("many_steps").calls if "/state?" in call.target]


def test_a_result_too_large_for_the_reply_is_checkpointed(run_of):
    assert actions(run_of("large_result"), Type="EXECUTION") == ["SUCCEED"]


def test_the_emulator_refuses_an_illegal_update_and_that_is_seen(run_of):
    assert [status for status, _ in run_of("illegal_update").refusals] == [400]
