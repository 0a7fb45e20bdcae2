"""Gives an inbox's messages to workflow code, as their declared type."""

from collections.abc import Coroutine
from contextlib import ExitStack
from typing import Any

from ...cancellation import CancellationToken, CancellationTokenSource
from ...errors import InboxClosedError, NonDeterminismError, SerializationError
from ...protocol import messages, raw_json
from ...protocol.kinds import REPLY
from ...protocol.limits import KB, PAYLOAD_BYTES
from ...runtime import Call, Context, Scope
from ...serialization import external_codec
from ...serialization.faults import clip
from ...serialization.json_text import dump
from ...serialization.unions import member_for
from ..inbox import Message
from ..reading import Reading
from .mailbox import Mailbox, Unread
from .sealing import BRIEFLY, seal

_REPLY_BYTES = PAYLOAD_BYTES - KB
_REASON_CHARACTERS = 2000


class Receiver:
    def __init__(self, mailbox: Mailbox, context: Context, declared: Any) -> None:
        self._mailbox, self._kernel, self._context, self._declared = mailbox, mailbox.kernel, context, declared
        self._replied: set[int] = set()

    def _scope(self, call: str, *, keyed: bool = True) -> Scope:
        scope = self._kernel.scope(call, keyed=keyed)
        if scope.context is not self._context:
            raise RuntimeError(
                f"{call} was called in another context than the one that opened the inbox. A replay skips a finished "
                "child context, so receive the message outside it, and pass its body in."
            )
        return scope

    def receive(self, token: CancellationToken | None) -> Coroutine[Any, Any, Message[Any]]:
        # It needs a fixed place too, or two tasks could swap their messages on replay.
        scope = self._scope("inbox.receive()", keyed=False)
        if token is not None and not self._kernel.token.is_kin_of(token):
            token = CancellationTokenSource(token).token  # which records a cancel from outside history
        return self._kernel.hand_out("inbox.receive()", self._receive([scope.token, *filter(None, [token])]))

    async def _receive(self, tokens: list[CancellationToken]) -> Message[Any]:
        mailbox = self._mailbox
        self._scope("The await of inbox.receive()", keyed=False)
        while True:
            if self._kernel.is_running:  # else it waits to be unwound
                for token in tokens:
                    token.raise_if_cancelled()
                while mailbox.unread():
                    if (message := self._read(mailbox.take())) is not None:
                        return message
                if not mailbox.is_opening and not mailbox.open_ones():
                    raise InboxClosedError("The inbox is closed, and has no message left.")
            with ExitStack() as stack:
                for token in tokens if self._kernel.is_running else ():
                    stack.callback(token.register(mailbox.wake))
                await mailbox.change()

    def close(self) -> Coroutine[Any, Any, list[Message[Any]]]:
        call = Call(self._kernel, self._scope("inbox.close()", keyed=False))
        call.position = call.take_position()
        return self._kernel.hand_out("inbox.close()", self._close(call))

    async def _close(self, call: Call) -> list[Message[Any]]:
        mailbox = self._mailbox
        mailbox.close()
        await seal(call, mailbox.open_ones(), BRIEFLY)
        unread = [self._read(mailbox.take()) for _ in range(len(mailbox.unread()))]
        mailbox.wake()
        return [message for message in unread if message is not None]

    def _read(self, unread: Unread) -> Message[Any] | None:
        """None if its body does not fit the type."""
        kernel, mailbox, (position, message_id, body, class_name, _) = self._kernel, self._mailbox, unread
        if mailbox.was_refused(position):  # that stands, even if the type has been widened since
            return None
        try:
            codec = external_codec(member_for(self._declared, body, class_name), None)
            reading = Reading(kernel, mailbox.scope.context, f"message/{position}", f"message {message_id!r}", codec)
            return Message(self, position, message_id, reading.decode(body))
        except SerializationError as error:
            if mailbox.was_passed() or kernel.has_more_since(self._context.now_ms()):
                raise kernel.termination.fault(
                    NonDeterminismError(
                        f"The message {message_id!r} was received before, and no longer fits the inbox's type. Keep "
                        f"that type compatible with the messages that running executions have. {error}"
                    )
                ) from error
            mailbox.refuse(position, message_id, clip(str(error), _REASON_CHARACTERS))
            return None

    def reply(self, position: int, message_id: str, value: Any) -> None:
        self._kernel.scope("message.reply()", keyed=True)
        if not self._kernel.is_running:  # a `finally` block is being unwound, and will run again
            return
        text = messages.to_json(value, "The reply", _REPLY_BYTES)
        if position in self._replied:
            raise RuntimeError(f"The message {message_id!r} has a reply already. Call reply() once.")
        self._replied.add(position)
        self._mailbox.post(f"reply/{position}", REPLY, raw_json.compose(id=dump(message_id), value=text))
