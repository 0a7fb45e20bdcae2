"""Reads an execution's history from the service, and afterwards only what is new."""

from collections.abc import Iterator

from ..protocol.limits import PAGE_ITEMS
from .calls import Calls
from .history import Event, ending_of

_NEWS_ITEMS = 50


def history_pages(calls: Calls, arn: str, items: int, *, newest_first: bool = False) -> Iterator[list[Event]]:
    pages = calls.pages(
        "get_durable_execution_history",
        DurableExecutionArn=arn,
        IncludeExecutionData=True,
        MaxItems=items,
        ReverseOrder=newest_first or None,
    )
    return (calls.require(page, "Events") for page in pages)


def has_ended(events: list[Event]) -> bool:
    return ending_of(events) is not None


def catch_up(calls: Calls, arn: str, known: list[Event]) -> list[Event]:
    """The whole history, given how it begins."""
    if not known:
        return [event for page in history_pages(calls, arn, PAGE_ITEMS) for event in page]
    # The last page has no marker to go on from, so this reads backwards until it meets a known event.
    next_id = known[-1]["EventId"] + 1
    news: dict[int, Event] = {}
    for page in history_pages(calls, arn, _NEWS_ITEMS, newest_first=True):
        news.update((event["EventId"], event) for event in page)
        if page and page[-1]["EventId"] <= next_id:
            break
        if news and min(news) - next_id > _NEWS_ITEMS * (len(known) // PAGE_ITEMS + 2):
            return catch_up(calls, arn, [])  # so far behind that full pages from the start take fewer calls
    events = list(known)
    while next_id in news:
        events.append(news[next_id])
        next_id += 1
    return events
