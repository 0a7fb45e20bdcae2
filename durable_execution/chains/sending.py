"""Puts a message in a chain's inbox.

A sender answers the lowest slot that it does not know to be closed. After an unknown outcome it tries the same slot
until that is accepted or closed. So a message can land twice, but never behind a later one from the same sender.
"""

from ..errors import InboxClosedError, InboxFullError, MessageRefusedError
from ..protocol.port import is_closed, may_pass
from ..protocol.qualifiers import execution_name_of
from ..protocol.transport import ServiceError
from .reader import Reader
from .view import View

_DIRECTORY_SECONDS = 3.0
"""How long a directory may show nothing new before history is read. A cold start fits in it."""


async def send(reader: Reader, arn: str, message_id: str, text: str) -> str:
    """Returns the ARN of an execution that has the message, or knows its id."""
    sending = _Sending(reader, message_id, text)
    return await sending.by_directory(arn) or await sending.by_history(arn)


class _Sending:
    def __init__(self, reader: Reader, message_id: str, text: str) -> None:
        self._reader, self._id, self._text = reader, message_id, text
        self._found_closed: dict[str, list[int]] = {}
        """A slot that was found closed may have been closed by this very message, in a call whose reply was lost."""

    async def by_directory(self, arn: str) -> str | None:
        reader, before, until = self._reader, None, 0.0
        while (listing := await reader.listing(arn)) is not None and reader.latest_known(listing.arn) == listing.arn:
            if listing.is_closed:
                break
            view = reader.known(listing.arn)
            view.add_slots(listing.slots)
            if await self._lands_in(view):
                return view.arn
            if listing != before:
                before, until = listing, reader.port.monotonic() + _DIRECTORY_SECONDS
                reader.hurry()
            is_behind = bool(listing.slots) and view.slots_opened > max(listing.slots) + 1
            if is_behind or not await reader.wait(until):
                break
        return None

    async def by_history(self, given: str) -> str:
        reader = self._reader
        view = reader.known(reader.latest_known(given))
        if not view.events:
            view = reader.known((await reader.last(given))["DurableExecutionArn"])
        if await self._lands_in(view):
            return view.arn
        while True:
            opened = view.slots_opened
            view = await reader.read(view.arn)
            if await self._lands_in(view):
                return view.arn
            if (successor := await reader.successor(view)) is not None:
                view = reader.known((await reader.last(successor))["DurableExecutionArn"])
                continue
            is_sure = view.ending is not None or all(map(view.shows_answer_to, self._found_closed.get(view.arn, ())))
            if is_sure and (view.ending is not None or view.is_closed):
                raise self._closed(view)
            if view.slots_opened > opened:
                reader.hurry()
            if not await reader.wait():
                raise self._full(view) if is_sure else self._unsure("its slot was closed by it or by another")

    async def _lands_in(self, view: View) -> bool:
        if (reason := view.refusals.get(self._id)) is not None:
            message = f"The workflow refused a message with this id, so send a corrected one with a new id. {reason}"
            raise MessageRefusedError(message, message_id=self._id)
        if view.holds(self._id) or view.settled_earlier(self._id):
            return True
        while (lowest := view.lowest_open_slot()) is not None:
            slot, callback_id = lowest
            is_accepted = await self._offer(callback_id)
            view.pass_slot(slot)
            if is_accepted:
                return True
            self._found_closed.setdefault(view.arn, []).append(slot)
        return False

    async def _offer(self, callback_id: str) -> bool:
        try:
            await self._reader.call(
                "send_durable_execution_callback_success", CallbackId=callback_id, Result=self._text.encode()
            )
        except ServiceError as error:
            if is_closed(error):
                return False
            if may_pass(error):
                raise self._unsure(f"the service did not answer ({error})") from error
            raise
        return True

    def _closed(self, view: View) -> InboxClosedError:
        how = "has closed its inbox" if view.ending is None else f"has ended ({view.ending})"
        message = f"The message was not delivered, as the execution {execution_name_of(view.arn)} {how}."
        return InboxClosedError(message, message_id=self._id)

    def _full(self, view: View) -> InboxFullError:
        if view.trouble is not None:
            how = f"cannot go on. {view.trouble}"
        elif view.slots_opened:
            how = "has no room in its inbox. Send it again later, or pass a longer timeout=."
        else:
            how = "has not opened an inbox. Call ctx.inbox() early in its handler, or pass a longer timeout=."
        message = f"The message was not delivered, as the execution {execution_name_of(view.arn)} {how}"
        return InboxFullError(message, message_id=self._id)

    def _unsure(self, cause: str) -> TimeoutError:
        return TimeoutError(
            f"The message may or may not have been delivered: when the time was up, {cause}. Send it again with "
            f"id={self._id!r}, and it is received only once."
        )
