"""Judges the items of each `map_steps`. It reads pages itself, so that a fault in the SDK's reader cannot hide one."""

import asyncio
import json
from collections import defaultdict

from durable_execution import OperationCanceledError
from durable_execution.runtime.work.attempts import BODY, AttemptStage

from .breaches import Breach


class Job:
    def __init__(self):
        self.outcomes, self.failed_attempts, self.keys = {}, {}, {}
        self.starts, self.pages = [], set()
        self.is_decided = False
        self.stopped = {}
        """The number of each item's latest attempt, if its token stopped that."""


class ItemReferee:
    def __init__(self, report):
        self.jobs = defaultdict(Job)
        """By the stem of their ids."""
        self._report, self._returned = report, []

    def on_stored(self, update):
        if update.get("SubType") not in ("Page", "MapSteps") or update["Action"] != "SUCCEED":
            return
        page = json.loads(update["Payload"])
        if update["Id"] in (job := self.jobs[page["of"]]).pages:  # a repeated call
            return
        job.pages.add(update["Id"])
        job.is_decided |= "ending" in page
        runs, failed = page["succeeded"], page.get("failed", [])
        succeeded = [first + step for first, count in zip(runs[::2], runs[1::2], strict=True) for step in range(count)]
        for index in (*succeeded, *failed):
            if index in job.outcomes:
                self._report(Breach.RECOMPUTED, f"item {index} was stored twice")
            job.outcomes[index] = "FAILED" if index in failed else "SUCCEEDED"
        retries = {index: attempts for index, attempts, _ in page.get("retries", ())}
        job.failed_attempts |= retries
        for index, attempt in job.stopped.items():
            if index in failed or retries.get(index, 0) >= attempt:
                self._report(Breach.CANCELLED, f"item {index} was stopped, and stored as a failure")

    def watch_body(self, item, body):
        job = self.jobs[item.operation.stem]

        async def watched(step, token, value):
            self._on_start(job, item, step)
            try:
                result = await body.function(step, token, value)
            except (asyncio.CancelledError, OperationCanceledError):
                if token.is_cancelled and not str(token.reason).startswith("timed out"):
                    job.stopped[item.item] = step.attempt
                raise
            if BODY.get().stage is not AttemptStage.ABANDONED:
                self._returned.append((job, item, token.is_cancelled))
            return result

        return body._replace(function=watched)

    def _on_start(self, job, item, step):
        index, key = item.item, step.idempotency_key
        job.stopped.pop(index, None)
        if index in job.outcomes or job.is_decided or step.attempt <= job.failed_attempts.get(index, 0):
            self._report(Breach.RECOMPUTED, f"attempt {step.attempt} of the {item} ran after it was stored")
        is_shared = index not in job.keys and any(key in other.keys.values() for other in self.jobs.values())
        if job.keys.setdefault(index, key) != key or is_shared:
            self._report(Breach.KEY, f"attempt {step.attempt} of the {item}")
        job.starts.append(item.kernel.now_ms())
        if (rate := item.operation.plan.rate) and len(job.starts) > (count := max(1, int(rate))):
            ms = job.starts[-1] - job.starts[-1 - count]
            if ms < 1000 * count / rate - 1:
                self._report(Breach.RATE, f"{count + 1} attempts in {ms} ms, up to the {item}")

    def on_delivered(self, operation):
        given = {item.index: item.status for item in operation._result().items}
        ended = {index: status for index, status in given.items() if status in ("SUCCEEDED", "FAILED")}
        if ended != (stored := self.jobs[operation.stem].outcomes):
            self._report(Breach.LOST, f"the {operation} gave {given}, and its pages hold {stored}")

    def on_invocation_end(self, *, cut_off):
        for job, item, was_told_to_stop in self._returned:
            if not (cut_off or item.item in job.outcomes or (was_told_to_stop and job.is_decided)):
                self._report(Breach.LOST, f"the {item} returned, and was never stored")
        self._returned = []
