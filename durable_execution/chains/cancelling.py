"""Cancels or stops a chain, even in the middle of a hand-over."""

from ..protocol.continuations import read_pointer
from ..protocol.events import ENDINGS, Entry, Event
from ..protocol.kinds import BOOKKEEPING, HAND_OVER, SUCCESSOR
from ..protocol.port import Wire, is_closed
from ..protocol.records import CANCEL_REQUEST
from ..protocol.transport import ServiceError
from .reader import OPEN_STATUSES, Reader

NOT_CANCELLABLE = (
    "Only a handler with @durable_execution(cancellable=True) can be cancelled, and this execution's is not one. "
    "Use stop, which ends it with no cleanup."
)
_FIRST_EVENTS = 20
_START_SECONDS = 5.0
"""How long an invocation that was stopped may yet take to start its successor."""


class NotCancellable(Exception):
    """The client and `ctx.invoke` each raise an error of their own for it."""


async def cancel(reader: Reader, arn: str, reason: bytes) -> bool:
    """Returns False if the chain has ended or was asked before."""
    arn = await reader.shortcut(arn)
    while True:
        # The request is the first operation that a cancellable handler stores, so a long history is not read.
        first = await _first_operation(reader, arn)
        if first is not None and first.get("SubType") == CANCEL_REQUEST:
            if await _asks(reader, Entry(first).details["CallbackId"], reason):
                return True
            successor = await _successor_if_sealed(reader, arn)
        elif (description := await reader.describe(arn))["Status"] not in OPEN_STATUSES:
            successor = read_pointer(description.get("Result"), arn)
        elif first is not None:
            raise NotCancellable(NOT_CANCELLABLE)
        elif await reader.wait():
            continue
        else:
            raise TimeoutError(
                f"The execution has made no checkpoint, so it was not cancelled. Try again, or stop it: {arn}"
            )
        if successor is None:
            return False
        arn = (await reader.last(reader.link(arn, successor)))["DurableExecutionArn"]


async def _first_operation(reader: Reader, arn: str) -> Event | None:
    marker = None
    while True:
        page = await reader.page(arn, MaxItems=_FIRST_EVENTS, Marker=marker)
        events: list[Event] = page["Events"]
        for event in events:
            if Entry(event).operation_type and event.get("SubType") not in BOOKKEEPING:
                return event
        if not (marker := page.get("NextMarker")):
            return None


async def _asks(reader: Reader, callback_id: str, reason: bytes) -> bool:
    try:
        await reader.call("send_durable_execution_callback_success", CallbackId=callback_id, Result=reason)
    except ServiceError as error:
        if is_closed(error):
            return False
        raise
    return True


async def _successor_if_sealed(reader: Reader, arn: str) -> str | None:
    """The request is closed. Only history can say whether a hand-over closed it, and history may lag."""
    while (view := await reader.read(arn)).cancel != "asked":
        if (successor := await reader.successor(view)) is not None or view.ending is not None:
            return successor
        if not await reader.wait():
            raise TimeoutError(
                f"The execution is handing over to its successor, so it was not cancelled. Try again, or stop it: {arn}"
                f" {view.trouble or ''}".rstrip()
            )
    return None


async def stop(reader: Reader, arn: str, error: Wire | None) -> None:
    await reader.call("stop_durable_execution", DurableExecutionArn=arn, Error=error)
    await stop_successors(reader, arn, error)


async def stop_successors(reader: Reader, arn: str, error: Wire | None) -> None:
    """Call after stopping `arn`, which may have been handing over."""
    if (successor := await _successor_of_stopped(reader, arn)) is not None:
        await stop(reader, (await reader.last(successor))["DurableExecutionArn"], error)


async def _successor_of_stopped(reader: Reader, arn: str) -> str | None:
    until = reader.port.monotonic() + _START_SECONDS
    while True:
        tail = (await reader.page(arn, MaxItems=_FIRST_EVENTS, ReverseOrder=True, IncludeExecutionData=False))["Events"]
        if any(event["EventType"] in ENDINGS for event in tail) or not await reader.wait(until):
            break
    if all(event.get("SubType") not in (SUCCESSOR, HAND_OVER) for event in tail):
        return None
    while (successor := await reader.successor(await reader.read(arn))) is None and await reader.wait(until):
        pass
    return successor
