import pytest

from durable_execution.local.jobs import Jobs
from tests.local.driver import T0, outside_model, refused
from tests.local.model import check_shape

ORDERS = "arn:aws:lambda:us-east-1:123456789012:function:orders"
RUNNING = {"ExecutionStatuses": ["RUNNING"]}


@pytest.fixture
def jobs(run):
    return Jobs(run.service, lambda: float(run.now))


def conflict():
    return refused(status=409, code="ResourceConflictException")


def counts(job):
    check_shape(job.describe(), "GetDurableExecutionJobResponse")
    details = job.describe()["StopDurableExecutionsByFunctionDetails"]
    return job.status, details["ApproximateExecutionsToStopCount"], details["StoppedExecutionCount"]


def test_a_job_stops_only_what_its_filters_match(run, jobs):
    arns = [run.service.start_execution(name, None) for name in ("orders:1", "orders:1", "orders:12", "orders2:1")]
    run.service.pause(arns[1])
    run.advance(1)
    arns.append(run.service.start_execution("orders:1", None))
    run.advance(1)

    job = jobs.start(ORDERS, "1", {**RUNNING, "StartedBefore": T0 + 1})
    jobs.advance(job, 10)

    assert [run.service.status(arn) for arn in arns] == ["STOPPED", "PAUSED", "RUNNING", "RUNNING", "RUNNING"]
    assert counts(job) == ("COMPLETED", 1, 1)
    with conflict():
        jobs.cancel(job)


def test_a_dry_run_only_counts(run, jobs):
    run.advance(1)
    jobs.advance(job := jobs.start(ORDERS, None, {**RUNNING, "DryRun": True}), 10)

    assert (counts(job), run.status) == (("COMPLETED", 1, 0), "RUNNING")


def test_a_cancelled_job_leaves_the_rest(run, jobs):
    other = run.service.start_execution("orders", None)
    run.advance(1)
    jobs.advance(job := jobs.start(ORDERS, None, RUNNING), 1)

    jobs.cancel(job)
    assert job.status == "CANCELLING"
    jobs.advance(job, 1)

    assert (counts(job), run.status, run.service.status(other)) == (("CANCELLED", 2, 1), "STOPPED", "RUNNING")


def test_a_job_passes_over_an_execution_that_was_deleted_meanwhile(run, jobs):
    run.advance(1)
    job = jobs.start(ORDERS, None, RUNNING)
    run.service.stop(run.arn)
    run.service.delete(run.arn)
    jobs.advance(job, 1)

    assert counts(job) == ("COMPLETED", 1, 0)


def test_active_jobs_are_limited_and_listed_newest_first(jobs):
    ids = [jobs.start(ORDERS, version, RUNNING).id for version in "12345"]
    for version in ("1", None):
        with conflict():
            jobs.start(ORDERS, version, RUNNING)
    with refused(status=429, code="TooManyRequestsException"):
        jobs.start(ORDERS, "6", RUNNING)

    first = jobs.page(ORDERS, None, None, 3)
    rest = jobs.page(ORDERS, None, first["NextMarker"], 3)
    assert [job["JobId"] for job in first["Jobs"] + rest["Jobs"]] == ids[::-1]
    assert [job["JobId"] for job in jobs.page(ORDERS, "2", None, 0)["Jobs"]] == [ids[1]]
    assert jobs.page(ORDERS, None, None, 0, dry_run=True) == {"Jobs": []}
    assert jobs.page(ORDERS, None, None, 0, statuses=["COMPLETED"]) == {"Jobs": []}


def test_a_bad_request_is_refused(jobs):
    for statuses in (None, [], ["PAUSING"]):
        with outside_model("ExecutionStatuses"):
            jobs.start(ORDERS, None, {"ExecutionStatuses": statuses})
    with refused("15 minutes"):
        jobs.start(ORDERS, None, {**RUNNING, "StartedBefore": T0 + 901})
    with refused(status=404, code="ResourceNotFoundException"):
        jobs.find(ORDERS, "unknown")
