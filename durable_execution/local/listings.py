"""The pages of GetDurableExecutionHistory and ListDurableExecutionsByFunction."""

import re
import reprlib
from collections.abc import Collection, Iterable

from durable_execution.local import history, pages, wire
from durable_execution.local.execution import Execution
from durable_execution.local.records import Json
from durable_execution.local.refusals import invalid


def history_page(execution: Execution, marker: str | None, max_items: int, *, reverse: bool, with_data: bool) -> Json:
    """A marker is the id of the next event, so events added meanwhile shift nothing."""
    count, last = pages.items_asked(max_items), len(execution.events)
    first = last if reverse else 1
    if marker:
        first = int(_read_marker(marker, r"event-([1-9][0-9]{0,9})")[1])
        if first > last:
            raise _bad_marker(marker)
    numbers = range(first, 0, -1) if reverse else range(first, last + 1)
    page: Json = {"Events": [history.event_numbered(execution, number, with_data) for number in numbers[:count]]}
    if len(numbers) > count:
        page["NextMarker"] = f"event-{numbers[count]}"
    return page


def chosen(
    executions: Iterable[Execution],
    function_arn: str,
    version: str | None,
    statuses: Collection[str],
    name: str | None,
    started_between: tuple[float, float],
) -> list[Execution]:
    if len(statuses) > 1:
        raise invalid("Statuses takes one status at most. List each status by itself.")
    if name is not None and version is not None:
        raise invalid("DurableExecutionName cannot be given with a Qualifier. Leave the qualifier out.")
    return [
        execution
        for execution in executions
        if execution.runs(function_arn, version)
        and (not statuses or execution.status in statuses)
        and name in (None, execution.name)
        and started_between[0] < wire.seconds(execution.root.started_at) < started_between[1]
    ]


def executions_page(executions: Iterable[Execution], marker: str | None, max_items: int, *, oldest_first: bool) -> Json:
    """A marker is a place in the order, which outlasts the execution that was there."""
    count = pages.items_asked(max_items)
    if marker:
        parts = _read_marker(marker, r"([0-9]{1,15})/([\w-]+)")
        start = (int(parts[1]), parts[2])
        executions = [each for each in executions if (_place(each) >= start if oldest_first else _place(each) <= start)]
    ordered = sorted(executions, key=_place, reverse=not oldest_first)
    page: Json = {"DurableExecutions": [history.summary(execution) for execution in ordered[:count]]}
    if len(ordered) > count:
        page["NextMarker"] = "{}/{}".format(*_place(ordered[count]))
    return page


def _place(execution: Execution) -> tuple[int, str]:
    return execution.root.started_at, execution.id


def _read_marker(marker: str, pattern: str) -> re.Match[str]:
    if (parts := re.fullmatch(pattern, marker)) is None:
        raise _bad_marker(marker)
    return parts


def _bad_marker(marker: str) -> Exception:
    return invalid(f"Invalid marker {reprlib.repr(marker)}. Send the NextMarker of the page before.")
