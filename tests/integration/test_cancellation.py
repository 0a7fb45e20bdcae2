import pytest

from tests.integration.reading import events, failure, messages, reaches, states

pytestmark = pytest.mark.asyncio(loop_scope="module")
starts = pytest.mark.starts


@starts("CancelCallerToken")
async def test_a_callers_token_stops_a_step_without_failing_it(ended):
    assert ended.result == "list price (timed out after 1 s)"
    assert (ended.operation("quote").status, ended.operation("quote").attempts) == ("STARTED", 0)
    assert events(ended, "StepFailed") == []


@starts("CancelTermination")
async def test_a_step_that_a_suspension_ends_starts_again_as_the_same_attempt(ended):
    assert ended.result == 1
    assert states(ended, "STEP") == [("watch", "SUCCEEDED", 1)]
    assert await messages(ended, until="Token fired") == ["Token fired: wait scheduled"]


@starts("CancelStrayError")
async def test_a_stray_cancel_error_is_a_failure(ended):
    assert ended.result == "failed, not cancelled"
    assert states(ended, "STEP") == [("use_a_closed_pool", "FAILED", 2)]


@starts("CancelRaceLosers")
async def test_the_loser_of_a_race_is_stopped(ended):
    assert ended.result == {"far": "CANCELLED", "near": "SUCCEEDED"}
    assert states(ended, "STEP") == [("fetch_far", "STARTED", 0), ("fetch_near", "SUCCEEDED", 1)]


@starts("CancelFromOutside")
async def test_a_cancel_from_outside_undoes_the_saga(execution):
    await reaches(execution, "WaitStarted")

    assert await execution.cancel("changed my mind")
    await execution.wait()

    assert failure(execution) == ("ExecutionCanceled", "changed my mind")
    steps = ["book_flight", "book_hotel", "release_hotel", "release_flight"]
    assert states(execution, "STEP") == [(name, "SUCCEEDED", 1) for name in steps]


@starts("CancelTimeout")
async def test_an_asyncio_timeout_ends_the_wait_for_a_callback(ended):
    assert ended.result == "no answer"
    assert [status for _, status, _ in states(ended, "WAIT")] == ["SUCCEEDED"]
    assert len(events(ended, "CallbackStarted")) == 1
