"""Reads an execution's history from the service, and afterwards only what is new."""

from functools import partial
from typing import Any

from ..chains.reader import events_after
from ..protocol.continuations import read_pointer
from ..protocol.events import Entry, Event
from ..protocol.port import Wire, finish
from .calls import Calls
from .history import ending_of


def has_ended(events: list[Event]) -> bool:
    return ending_of(events) is not None


def successor_in(events: list[Event], arn: str) -> str | None:
    ending = ending_of(events)
    return None if ending is None else read_pointer(Entry(ending).payload("Result"), arn)


def catch_up(calls: Calls, arn: str, known: list[Event]) -> list[Event]:
    """The whole history of one execution, given how it begins."""
    return [*known, *finish(events_after(partial(_page, calls, arn), len(known)))]


async def _page(calls: Calls, arn: str, **parameters: Any) -> Wire:
    page = calls("get_durable_execution_history", DurableExecutionArn=arn, IncludeExecutionData=True, **parameters)
    calls.require(page, "Events")
    return page
