"""Folds the pages and rests of a `map_steps` into its own row."""

from ...protocol.events import Entry
from ...testing.bulk_jobs import Job, Jobs
from .rows import UNFINISHED, Look, Row, Span


class Bulk:
    def __init__(self, entries: list[Entry]) -> None:
        self.folded: set[str] = set()
        """The ids that need no row."""
        self.jobs: dict[str, Job] = {}
        self._rests: dict[str, dict[str, list[Entry]]] = {}
        jobs = Jobs()
        for entry in entries:
            if (job := jobs.of(entry)) is None:
                continue
            own_id, self.jobs[job.id] = entry.event["Id"], job
            if own_id != job.id:
                self.folded.add(own_id)
            if entry.type == "StepSucceeded":
                job.read(entry)
            elif entry.subject == "Wait":
                self._rests.setdefault(job.id, {}).setdefault(own_id, []).append(entry)

    def fill(self, row: Row, operation_id: str) -> None:
        """Call it once the row has its state and its end."""
        job, rests = self.jobs[operation_id], self._rests.get(operation_id, {})
        row.job = job
        row.facts |= {"Pages": f"{job.pages:,}", "Rests": f"{len(rests):,}"}
        if row.facts["Status"] == "SUCCEEDED":
            row.state = job.outcome
        look: Look = "ran" if row.timed else "cancelled" if row.state in UNFINISHED else "open"
        since = row.start
        for entries in rests.values():
            end = row.end if entries[-1].verb == "Started" else entries[-1].at
            start, end = (min(max(since, at), row.end) for at in sorted((entries[0].at, end)))
            row.spans += [Span(since, start, "ran"), Span(start, end, "delay")]
            since = end
        row.spans.append(Span(since, row.end, look))
        failed_at = {failure.at for failure in job.failures} | ({row.end} if row.state == "failed" else set())
        row.spans += [Span(at, at, "failed") for at in sorted(failed_at)]
