"""Lists executions by filters that Lambda refuses: several statuses, an alias, or a name with a version."""

import heapq
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ..chains.reader import OPEN_STATUSES
from ..protocol.limits import PAGE_ITEMS
from ..protocol.qualifiers import is_alias, version_of
from .calls import Calls
from .info import ExecutionInfo, execution_info


def executions(
    calls: Calls,
    function: str,
    qualifier: str | None,
    statuses: list[str],
    name: str | None,
    *,
    oldest_first: bool,
    **times: Any,
) -> Iterator[ExecutionInfo]:
    """No statuses means all. It makes no call until the first execution is asked for."""

    def listing(version: str | None, status: str | None) -> Iterator[ExecutionInfo]:
        pages = calls.pages(
            "list_durable_executions_by_function",
            FunctionName=function,
            Qualifier=version,
            Statuses=status and [status],
            DurableExecutionName=name,
            ReverseOrder=oldest_first or None,
            MaxItems=PAGE_ITEMS,
            **times,
        )
        return (execution_info(wire) for page in pages for wire in page.get("DurableExecutions", ()))

    versions = _versions(calls, function, qualifier)
    # An execution that ended between a listing of open ones and one of ended ones could be in neither.
    splits = len({status in OPEN_STATUSES for status in statuses}) == 1
    asked_versions: list[str | None] = [*versions] if versions and name is None else [None]
    asked_statuses: list[str | None] = [*statuses] if splits else [None]
    listings = [listing(version, status) for version in asked_versions for status in asked_statuses]
    merged = heapq.merge(*listings, key=lambda info: info.started_at, reverse=not oldest_first)
    for info in _once_each(merged) if len(listings) > 1 else merged:
        if (not statuses or info.status in statuses) and (not versions or version_of(info.arn) in versions):
            yield info


def _versions(calls: Calls, function: str, qualifier: str | None) -> list[str]:
    """An execution does not record its alias, so an alias stands for the versions that it routes to now."""
    if qualifier is None or not is_alias(qualifier):
        return [qualifier] if qualifier else []
    alias = calls("get_alias", FunctionName=function, Name=qualifier)
    return [
        calls.require(alias, "FunctionVersion"),
        *alias.get("RoutingConfig", {}).get("AdditionalVersionWeights", ()),
    ]


def _once_each(infos: Iterator[ExecutionInfo]) -> Iterator[ExecutionInfo]:
    """One whose status changes between two calls is in two listings."""
    for _, together in groupby(infos, key=lambda info: info.started_at):
        seen = set()
        for info in together:
            if info.arn not in seen:
                seen.add(info.arn)
                yield info
