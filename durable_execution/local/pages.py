"""The pages through which an invocation reads operations."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from durable_execution.local import values
from durable_execution.local.records import Json, Operation
from durable_execution.local.refusals import invalid
from durable_execution.protocol import limits

_DEFAULT_ITEMS = 100
_max_items = values.integer(0, limits.PAGE_ITEMS)


def items_asked(max_items: int) -> int:
    """The length of page that a MaxItems stands for."""
    return _max_items(max_items, "MaxItems") or _DEFAULT_ITEMS


def visible(operations: Iterable[Operation]) -> list[Operation]:
    """Leaves out everything below a finished context, unless that context succeeded with ReplayChildren."""
    shown = []
    childless: set[str] = set()
    for operation in operations:  # in start order, so a parent precedes its children
        hidden = operation.parent_id in childless
        if not hidden:
            shown.append(operation)
        if operation.type == "CONTEXT" and (hidden or not _shows_children(operation)):
            childless.add(operation.id)
    return shown


def _shows_children(context: Operation) -> bool:
    if context.status == "SUCCEEDED":
        return bool(context.options.get("ReplayChildren"))
    return context.status == "STARTED"


@dataclass(slots=True)
class Pages:
    """The markers given out under one checkpoint token. Each leads into the listing as it was at its first page."""

    token: str
    markers: dict[str, tuple[list[Operation], int]] = field(default_factory=dict)

    def page(self, listing: list[Operation], start: int, count: int, render: Callable[[Operation], Json]) -> Json:
        page: list[Json] = []
        room = limits.REPLY_BYTES
        for operation in listing[start : start + count]:
            if payload := operation.input if operation.type == "EXECUTION" else operation.result:
                room -= limits.utf8_size(payload)
                if room < 0 and page:
                    break
            page.append(render(operation))
        end = start + len(page)
        if end == len(listing):
            return {"Operations": page}
        marker = f"{self.token}/{len(self.markers)}"
        self.markers[marker] = (listing, end)
        return {"Operations": page, "NextMarker": marker}

    def find(self, marker: str) -> tuple[list[Operation], int]:
        if not isinstance(marker, str) or marker not in self.markers:
            raise invalid("Invalid marker. A marker is good only until the next checkpoint.")
        return self.markers[marker]
