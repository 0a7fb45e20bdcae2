"""An inbox and its messages, as workflow code has them."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from ..cancellation import CancellationToken, require_token
from ..errors import InboxClosedError

if TYPE_CHECKING:
    from .office.receiving import Receiver

T = TypeVar("T", covariant=True)


class Message(Generic[T]):
    """One message from an inbox."""

    def __init__(self, receiver: Receiver, position: int, message_id: str, body: T) -> None:
        self.id = message_id
        """What the sender chose, or else a unique text. A later message with the same id is dropped."""
        self.body = body
        self._receiver, self._position = receiver, position

    def reply(self, value: Any) -> None:
        """Gives `value` to whoever asks, once it is stored with the next checkpoint. A replay stores nothing again.

        It can be called once, at any time before the handler returns.
        """
        self._receiver.reply(self._position, self.id, value)

    def __repr__(self) -> str:
        return f"<Message {self.id}: {self.body!r}>"


class Inbox(Generic[T]):
    """Made by `ctx.inbox()`. `async for message in inbox` receives until it is closed."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def receive(self, *, token: CancellationToken | None = None) -> Coroutine[object, None, Message[T]]:
        """Waits for the oldest unread message. If this is cancelled, the message stays unread.

        Raises `InboxClosedError` once the inbox is closed, and `OperationCanceledError` if a token fires.
        """
        if token is not None:
            require_token(token, "token=")
        return self._receiver.receive(token)

    def close(self) -> Coroutine[object, None, list[Message[T]]]:
        """Refuses further senders, and returns the messages that were accepted and are unread."""
        return self._receiver.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message[T]:
        try:
            return await self.receive()
        except InboxClosedError:
            raise StopAsyncIteration from None
