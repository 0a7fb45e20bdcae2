"""Follows the job with which Lambda stops a function's executions."""

from ..durations import Duration
from .calls import Calls
from .errors import BulkStopError

STOPPABLE = ("RUNNING", "PAUSED")


def count_at_end(calls: Calls, function: str, job_id: str, timeout: Duration | None, *, dry_run: bool) -> int:
    calls.patience.expect(job_id)
    for _ in calls.clock.polls(timeout):
        job = calls("get_durable_execution_job", FunctionName=function, JobId=job_id)
        status, details = calls.require(job, "JobStatus"), job.get("StopDurableExecutionsByFunctionDetails", {})
        stopped = int(details.get("StoppedExecutionCount", 0))
        if status == "COMPLETED":
            return int(calls.require(details, "ApproximateExecutionsToStopCount")) if dry_run else stopped
        if status not in ("IN_PROGRESS", "CANCELLING"):
            cause = job.get("FailureReason") or "Start another to stop the rest."
            raise BulkStopError(f"The job {job_id} ended as {status} after stopping {stopped} executions. {cause}")
    raise TimeoutError(f"The job {job_id} had stopped {stopped} executions when the time was up, and it goes on.")
