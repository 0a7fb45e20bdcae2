"""The Cancel Drill's order and counts, on the virtual clock. `make drill` measures its times."""

import pytest

from integration_functions.drill import EVERYTHING, QUEUED_JOB, RUNNING_JOB, run_round


def started(run):
    return [index for index, _ in run.started]


@pytest.fixture(params=[False, True], ids=["live", "then replayed"])
def drill(request):
    async def run_it(target):
        run, execution = await run_round(target, skip_time=True, replay=request.param)
        assert (execution.status, execution.invocations) == ("SUCCEEDED", 1 + request.param)
        assert not [event for event in execution.history if event["EventType"].endswith("Failed")]
        return run, execution

    return run_it


async def test_a_cancelled_running_job_frees_its_lane_at_once(drill):
    run, execution = await drill(RUNNING_JOB)

    assert started(run) == [0, 1, 2, 3, 4, 5]
    assert run.finished == [1, 2, 3, 4, 5]
    assert execution.result == ["CANCELLED"] + ["SUCCEEDED"] * 5
    first, second, third = (execution.operation("job", index) for index in range(3))
    assert first.status == "STARTED"
    assert third.started_at < second.ended_at


async def test_a_cancelled_queued_job_never_starts(drill):
    run, execution = await drill(QUEUED_JOB)

    assert started(run) == [0, 1, 2, 4, 5]
    assert sorted(run.finished) == [0, 1, 2, 4, 5]
    assert execution.result == ["SUCCEEDED"] * 3 + ["CANCELLED"] + ["SUCCEEDED"] * 2


async def test_cancelling_everything_runs_only_the_first_two_jobs(drill):
    run, execution = await drill(EVERYTHING)

    assert (started(run), run.finished, execution.result) == ([0, 1], [], [])
    assert [operation.status for operation in execution.operations if operation.subtype == "Parallel"] == ["STARTED"]
