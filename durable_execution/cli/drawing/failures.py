"""Carries failures up to the rows that hold them, so that folding a row hides none."""

from ...testing.batches import MEMBERS, batch_in, failures_counted_in
from ...testing.bulk_jobs import FailedItem
from .rows import FAILURES, Row, Span

_MEMBER_KINDS = frozenset(MEMBERS.values())


def read_batch(row: Row, subtype: str, stored: str | None) -> None:
    """Call it once the row of a map or a parallel has its children. `stored` is its result."""
    members = [child for child in row.children if child.kind in _MEMBER_KINDS]
    failed = [child for child in members or row.children if child.state in FAILURES]
    if (batch := batch_in(stored)) is not None:
        row.note, row.result = batch.summary, "\n".join(batch.lines(MEMBERS[subtype])) or None
        row.failed_items = [
            FailedItem(index, row.end, member.error, None)
            for index, member in enumerate(batch.members)
            if member.state == "failed"
        ]
        count = max(len(row.failed_items), len(failed) if members else 0)  # one may fail while it is cancelled
    elif count := max(len(failed), failures_counted_in(stored)):
        row.note = f"{count:,} failed"
    elif row.state == "succeeded" and not members:  # a flat one has no rows for its items
        row.state, row.note = "ended", "Its result does not say whether any item failed."
    row.failures_inside = count
    if count and row.state == "succeeded":
        row.state = "had failures"
        row.spans += [Span(at, at, "failed") for at in sorted({child.end for child in failed} or {row.end})]


def count_failures(rows: list[Row]) -> None:
    """`rows` are depth first. An error that rose through several contexts counts once."""
    for row in reversed(rows):
        inside = sum(max(child.failures_inside, child.state in FAILURES) for child in row.children)
        row.failures_inside = max(row.failures_inside, inside, len(row.job.failures) if row.job else 0)
