"""Reads what a chain says: its reply to a message, and the value that it has published."""

from ..errors import MessageRefusedError, NoReplyError
from ..protocol.continuations import read_envelope
from ..protocol.port import NOT_FOUND
from ..protocol.qualifiers import execution_name_of
from ..protocol.transport import ServiceError
from .reader import Reader
from .sending import send
from .view import View


async def ask(reader: Reader, arn: str, message_id: str, text: str) -> str:
    """Sends the message, and waits for the reply as JSON."""
    return await reply_to(reader, await send(reader, arn, message_id, text), message_id)


async def reply_to(reader: Reader, arn: str, message_id: str) -> str:
    """`arn` is what `send` returned."""
    reader.hurry()
    view, came_forward = await reader.read(arn), False
    while (reply := view.replies.get(message_id)) is None:
        if (reason := view.refusals.get(message_id)) is not None:
            raise MessageRefusedError(f"The workflow refused the message. {reason}", message_id=message_id)
        if view.envelope is not None and view.settled_earlier(message_id) and not came_forward:
            view = await _earlier(reader, view.envelope.previous_arn, message_id)
        elif came_forward and view.events and (view.settled_earlier(message_id) or not view.holds(message_id)):
            raise _no_reply(message_id, "read the message, and continued as new without replying")
        elif (successor := await reader.successor(view)) is not None:
            view, came_forward = await reader.read(successor), True
        elif view.ending is not None:
            how = "without reading the message" if message_id in view.unread else "without replying"
            raise _no_reply(message_id, f"ended ({view.ending}) {how}")
        elif await reader.wait():
            view = await reader.read(view.arn)
        else:
            raise TimeoutError(
                f"The message was delivered, but had no reply when the time was up. Ask again with "
                f"id={message_id!r}, which does not deliver it twice. {view.trouble or ''}".rstrip()
            )
    return reply


async def _earlier(reader: Reader, arn: str, message_id: str) -> View:
    try:
        return await reader.read(arn)
    except ServiceError as error:
        if error.code != NOT_FOUND:
            raise
        raise _no_reply(
            message_id, "had a message with this id earlier, in an execution that is no longer kept"
        ) from None


def _no_reply(message_id: str, what: str) -> NoReplyError:
    return NoReplyError(f"The workflow {what}.", message_id=message_id)


async def published(reader: Reader, arn: str) -> str | None:
    """The latest value, as JSON."""
    if (listing := await reader.listing(arn)) is not None and reader.latest_known(listing.arn) == listing.arn:
        return listing.published
    latest: str | None = reader.latest_known(arn)
    while latest is not None:
        inherited = None
        if not reader.known(latest).events:
            description = await reader.last(latest)
            latest = str(description["DurableExecutionArn"])
            inherited = read_envelope(description.get("InputPayload"), execution_name_of(latest))
        view = await reader.read(latest)
        latest = await reader.successor(view)
    return view.published or (inherited.published if inherited else None)  # history may not show even the input yet
