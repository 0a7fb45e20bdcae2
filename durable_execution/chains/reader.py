"""Reads executions and follows their successors, within one deadline."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from ..protocol.continuations import may_be_a_successors, read_pointer
from ..protocol.events import Event
from ..protocol.limits import PAGE_ITEMS
from ..protocol.port import NOT_FOUND, Port, Wire, may_pass
from ..protocol.qualifiers import execution_name_of, function_name_of, split_qualifier
from ..protocol.transport import ServiceError
from .directory import Listing
from .memory import Memory
from .view import View

OPEN_STATUSES = ("RUNNING", "PAUSING", "PAUSED")
NEW_SECONDS = 15.0
"""How long an execution that has just started may go on being "not found". Lambda's reads lag its writes."""

_FIRST_POLL, _POLL_GROWTH, _LONGEST_POLL = 0.05, 1.3, 5.0
_DOUBT_SECONDS = 2.0
_NEWS_ITEMS = 50

logger = logging.getLogger("durable_execution.client")


def poll_delays(longest: float = _LONGEST_POLL) -> Iterator[float]:
    delay = _FIRST_POLL
    while True:
        yield delay
        delay = min(delay * _POLL_GROWTH, longest)


async def events_after(page: Callable[..., Awaitable[Wire]], known: int) -> list[Event]:
    """The events that follow the first `known`. `page` makes one GetDurableExecutionHistory call."""
    news: dict[int, Event] = {}
    marker = None
    while True:
        # The last page has no marker to go on from, so news is read backwards until it meets a known event.
        reply = await page(
            MaxItems=_NEWS_ITEMS if known else PAGE_ITEMS, ReverseOrder=bool(known) or None, Marker=marker
        )
        news.update((event["EventId"], event) for event in reply["Events"])
        if not (marker := reply.get("NextMarker")) or (known and min(news, default=math.inf) <= known + 1):
            break
        if known and news and min(news) - known - 1 > _NEWS_ITEMS * (known // PAGE_ITEMS + 2):
            return (await events_after(page, 0))[known:]  # so far behind that full pages take fewer calls
    events: list[Event] = []
    while (event := news.get(known + len(events) + 1)) is not None:
        events.append(event)
    return events


class Reader:
    """Serves one call of the user's."""

    trace_header: str | None = None
    """For the executions that it starts."""

    def __init__(self, port: Port, memory: Memory, timeout: float) -> None:
        self.port, self.memory = port, memory
        self._deadline = port.monotonic() + timeout
        self._delays = poll_delays()
        self._new: dict[str, float] = {}

    async def wait(self, until: float = math.inf) -> bool:
        """Pauses before the next poll, for longer each time. Returns False if the time is up."""
        if (left := min(self._deadline, until) - self.port.monotonic()) <= 1e-6:
            return False
        await self.port.pause(min(next(self._delays), left), left)
        return True

    def hurry(self) -> None:
        """Something has moved, so more may soon."""
        self._delays = poll_delays()

    def expect(self, arn: str) -> str:
        """The service has given out this ARN, so "not found" may only mean "not yet"."""
        self._new[arn] = self.port.monotonic() + NEW_SECONDS
        return arn

    def _doubt_absence(self, arn: str) -> None:
        """For an ARN from an earlier call or from the directory, which may be new, but may also have expired."""
        self._new.setdefault(arn, self.port.monotonic() + _DOUBT_SECONDS)

    async def call(self, method: str, **parameters: Any) -> Wire:
        """Leaves out parameters that are None. Until the deadline, it repeats a call whose fault may pass."""
        given = {key: value for key, value in parameters.items() if value is not None}
        while True:
            try:
                reply = await self.port.call(method, given)
            except ServiceError as error:
                if not await self._waits_out(error, given):
                    raise
            else:
                self.memory.has_heard = True
                return reply

    async def _waits_out(self, error: ServiceError, given: Wire) -> bool:
        if error.code == NOT_FOUND:
            return await self.wait(self._new.get(given.get("DurableExecutionArn", ""), -math.inf))
        may_have_landed = "CallbackId" in given
        return may_pass(error) and (may_have_landed or self.memory.has_heard or error.status > 0) and await self.wait()

    async def describe(self, arn: str) -> Wire:
        return await self.call("get_durable_execution", DurableExecutionArn=arn)

    async def page(self, arn: str, **parameters: Any) -> Wire:
        parameters.setdefault("IncludeExecutionData", True)
        return await self.call("get_durable_execution_history", DurableExecutionArn=arn, **parameters)

    def known(self, arn: str) -> View:
        """What has been read of the execution so far."""
        views, now = self.memory.views, self.port.monotonic()
        return views.get(arn, now) or views.put(arn, View(arn), now)

    async def read(self, arn: str) -> View:
        view = self.known(arn)
        if view.ending is None:
            view.take_in(await events_after(partial(self.page, arn), view.events))
        return view

    # Along the chain.

    def latest_known(self, arn: str) -> str:
        now, latest = self.port.monotonic(), arn
        while (later := self.memory.later.get(latest, now)) is not None:
            latest = later
        if latest != arn:
            self.memory.later.put(arn, latest, now)
            self._doubt_absence(latest)
        return latest

    def link(self, arn: str, successor: str) -> str:
        self.memory.later.put(arn, successor, self.port.monotonic())
        return self.expect(successor)

    async def shortcut(self, arn: str) -> str:
        """The latest execution of the chain that is known without asking Lambda."""
        listing = await self.listing(arn)
        return self.latest_known(arn if listing is None else listing.arn)

    async def last(self, arn: str) -> Wire:
        """Describes the chain's last execution."""
        try:
            description = await self.describe(start := await self.shortcut(arn))
        except ServiceError as error:
            if error.code != NOT_FOUND or start == arn:
                raise
            self.memory.forget(arn)  # what was known has been deleted, or has outlived its retention
            description = await self.describe(start := arn)
        while (successor := read_pointer(description.get("Result"), start)) is not None:
            description = await self.describe(start := self.link(start, successor))
        return description

    async def successor(self, view: View) -> str | None:
        """None if there is none, or none yet."""
        arn = view.successor_arn
        if arn is None and view.ending is not None and view.successor_name is not None:
            arn = await self.named(view.arn, view.successor_name)  # it was ended in the middle of its hand-over
        return None if arn is None else self.link(view.arn, arn)

    async def named(self, function: str, name: str) -> str | None:
        """The newest execution that has the name."""
        marker = None
        while True:
            page = await self.call(
                "list_durable_executions_by_function",
                FunctionName=split_qualifier(function)[0],
                DurableExecutionName=name,
                Marker=marker,
            )
            if (found := page.get("DurableExecutions")) or not (marker := page.get("NextMarker")):
                return str(found[0]["DurableExecutionArn"]) if found else None

    # The directory.

    async def listing(self, arn: str) -> Listing | None:
        """What the directory has for the chain that this execution is in. A directory that fails only costs reads."""
        if (directory := self.memory.directory) is None:
            return None
        try:
            origin = self.memory.origins.get(arn, now := self.port.monotonic())
            if origin is None and may_be_a_successors(execution_name_of(arn)):
                origin = await self.port.run(partial(directory._origin_of, arn))
            first = arn if origin is None else self.memory.origins.put(arn, origin, now).arn
            listing = await self.port.run(partial(directory._find, function_name_of(first), execution_name_of(first)))
        except Exception as error:
            logger.warning("Could not read the directory, so history is read instead. %s", error)
            return None
        if listing is None or listing.origin.arn != first or origin not in (None, listing.origin):
            return None  # the name may have gone to another chain since
        self._doubt_absence(listing.arn)
        return listing
