"""The jobs of StopDurableExecutionsByFunction."""

import reprlib
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from durable_execution.local import pages, values
from durable_execution.local.execution import Execution
from durable_execution.local.records import Json
from durable_execution.local.refusals import conflict, invalid, not_found, outside_model
from durable_execution.local.service import LocalService
from durable_execution.local.wire import present, seconds
from durable_execution.protocol.transport import ServiceError

JOB_TYPE = "StopDurableExecutionsByFunction"

_MEMBERS = frozenset({"ExecutionStatuses", "StartedBefore", "StopReason", "DryRun"})
_MOST_ACTIVE = 5
_CLOCK_ALLOWANCE_SECONDS = 15 * 60
_stoppable = values.one_of("RUNNING", "PAUSED")


@dataclass(slots=True)
class Job:
    function_arn: str
    version: str | None
    statuses: list[str]
    started_before: float
    reason: str | None
    dry_run: bool
    started_at: float
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    status: str = "IN_PROGRESS"
    ended_at: float | None = None
    arns: list[str] = field(default_factory=list)
    """The executions that matched when it began."""
    reached: int = 0
    stopped: int = 0

    def covers(self, execution: Execution) -> bool:
        early = seconds(execution.root.started_at) < self.started_before
        return early and execution.status in self.statuses and execution.runs(self.function_arn, self.version)

    def brief(self) -> Json:
        return {"JobId": self.id, "JobStatus": self.status, "JobType": JOB_TYPE}

    def summary(self) -> Json:
        return {**self._progress(), **present(Qualifier=self.version, DryRun=self.dry_run)}

    def describe(self) -> Json:
        details = present(
            Qualifier=self.version,
            ExecutionStatuses=self.statuses,
            StartedBefore=self.started_before,
            DryRun=self.dry_run,
            ApproximateExecutionsToStopCount=len(self.arns),
            StoppedExecutionCount=self.stopped,
            StopReason=self.reason,
        )
        return {**self._progress(), f"{JOB_TYPE}Details": details}

    def _progress(self) -> Json:
        return {**self.brief(), **present(StartTimestamp=self.started_at, EndTimestamp=self.ended_at)}


class Jobs:
    """A job moves only when the caller calls `advance`. Function ARNs are unqualified."""

    def __init__(self, service: LocalService, clock: Callable[[], float]) -> None:
        self._service = service
        self._clock = clock
        self._jobs: dict[str, Job] = {}

    def start(self, function_arn: str, version: str | None, request: Json) -> Job:
        now = self._clock()
        values.structure(request, "The request", _MEMBERS)
        reason, dry_run = request.get("StopReason"), request.get("DryRun")
        job = Job(
            function_arn,
            version,
            _read_statuses(request.get("ExecutionStatuses")),
            _read_cutoff(request.get("StartedBefore"), now),
            reason=None if reason is None else values.reason(reason, "StopReason"),
            dry_run=dry_run is not None and values.boolean(dry_run, "DryRun"),
            started_at=now,
        )
        self._check_room(job)
        job.arns = [execution.arn for execution in self._service.executions() if job.covers(execution)]
        self._jobs[job.id] = job
        return job

    def advance(self, job: Job, count: int) -> None:
        """Stops up to `count` more executions."""
        if job.status == "IN_PROGRESS" and not job.dry_run:
            for arn in job.arns[job.reached : job.reached + count]:
                job.reached += 1
                with suppress(ServiceError):  # it has been deleted
                    execution = self._service.execution(arn)
                    if execution.closed or job.covers(execution):  # AWS counts those that have ended meanwhile
                        self._service.stop(arn)
                        job.stopped += 1
        if job.status == "CANCELLING":
            job.status, job.ended_at = "CANCELLED", self._clock()
        elif job.status == "IN_PROGRESS" and (job.dry_run or job.reached == len(job.arns)):
            job.status, job.ended_at = "COMPLETED", self._clock()

    def find(self, function_arn: str, job_id: str | None) -> Job:
        job = self._jobs.get(values.identifier(job_id, "JobId"))
        if job is None or job.function_arn != function_arn:
            raise not_found(f"Job not found: {job_id}")
        return job

    def cancel(self, job: Job) -> None:
        if job.status == "COMPLETED":
            raise conflict("Cannot cancel a job that is COMPLETED.")
        if job.status == "IN_PROGRESS":
            job.status = "CANCELLING"

    def page(
        self,
        function_arn: str,
        version: str | None,
        marker: str | None,
        max_items: int,
        *,
        statuses: Collection[str] = (),
        dry_run: bool | None = None,
    ) -> Json:
        """Newest first. A marker is the id of the next job."""
        count, jobs = pages.items_asked(max_items), list(reversed(self._jobs.values()))
        if marker:
            if marker not in self._jobs:
                raise invalid(f"Invalid marker {reprlib.repr(marker)}. Send the NextMarker of the page before.")
            jobs = jobs[jobs.index(self._jobs[marker]) :]
        chosen = [
            job
            for job in jobs
            if job.function_arn == function_arn
            and version in (None, job.version)
            and dry_run in (None, job.dry_run)
            and (not statuses or job.status in statuses)
        ]
        next_marker = chosen[count].id if len(chosen) > count else None
        return present(Jobs=[job.summary() for job in chosen[:count]], NextMarker=next_marker)

    def _check_room(self, job: Job) -> None:
        active = [other for other in self._jobs.values() if other.ended_at is None]
        for other in active:
            overlap = job.version is None or other.version in (None, job.version)
            if other.function_arn == job.function_arn and overlap:
                raise conflict(f"The job {other.id} is still active for this function. Wait for it, or cancel it.")
        if len(active) >= _MOST_ACTIVE:
            message = f"{_MOST_ACTIVE} jobs are active, which is the limit. Wait for one, or cancel it."
            raise ServiceError(429, "TooManyRequestsException", message)


def _read_statuses(given: Any) -> list[str]:
    if not isinstance(given, list) or not 1 <= len(given) <= 2:
        raise outside_model(f"ExecutionStatuses must list RUNNING, PAUSED or both, not {reprlib.repr(given)}.")
    statuses = [_stoppable(status, "ExecutionStatuses") for status in given]
    if len(set(statuses)) < len(statuses):
        raise invalid("ExecutionStatuses may hold each status once.")
    return statuses


def _read_cutoff(given: Any, now: float) -> float:
    if given is None:
        return now
    if type(given) not in (int, float) or not 0 <= given <= now + _CLOCK_ALLOWANCE_SECONDS:
        raise invalid(f"StartedBefore must be in epoch seconds, at most 15 minutes ahead, not {reprlib.repr(given)}.")
    return float(given)
