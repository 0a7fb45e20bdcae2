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
    """One message from an inbox, with its `id` and `body`.

    A replay gets the same message at the same point. A cancel of `receive` leaves it unread.

    ```python
    message = await ctx.inbox(str).receive()
    ctx.logger.info("Message %s asks for %s", message.id, message.body)
    ```
    """

    def __init__(self, receiver: Receiver, position: int, message_id: str, body: T) -> None:
        self.id = message_id
        """What the sender chose, or else a unique text. A later message with the same id is dropped."""
        self.body = body
        self._receiver, self._position = receiver, position

    def reply(self, value: Any) -> None:
        """Gives `value` to whoever asks, once it is stored with the next checkpoint. A replay stores nothing again.

        It is not awaited. It can be called once, at any time before the handler returns, after a cancel too.

        ```python
        message = await ctx.inbox(str).receive()
        message.reply(f"Your plan is now {message.body}")
        ```
        """
        self._receiver.reply(self._position, self.id, value)

    def __repr__(self) -> str:
        return f"<Message {self.id}: {self.body!r}>"


class Inbox(Generic[T]):
    """The execution's messages, oldest first. `ctx.inbox()` gives it, and `async for` receives until it is closed.

    A replay gets the same messages at the same points. A cancel raises from the loop, and consumes no message.

    ```python
    async for message in ctx.inbox(str):
        if message.body == "leave":
            break
        ctx.publish({"plan": message.body})
    ```
    """

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def receive(self, *, token: CancellationToken | None = None) -> Coroutine[object, None, Message[T]]:
        """Waits for the oldest unread message, and gives it. A replay gives the same one.

        If this is cancelled, the message stays unread. Raises `InboxClosedError` once the inbox is closed, and
        `OperationCanceledError` if a token fires.

        ```python
        inbox = ctx.inbox(str)
        async with asyncio.timeout(3600):
            message = await inbox.receive()
        ```
        """
        if token is not None:
            require_token(token, "token=")
        return self._receiver.receive(token)

    def close(self) -> Coroutine[object, None, list[Message[T]]]:
        """Refuses further senders, and gives the messages that were accepted and are unread.

        A replay gives the same ones. After a cancel it raises `OperationCanceledError`, unless it is in `ctx.shield()`.

        ```python
        inbox = ctx.inbox(str)
        await ctx.wait(timedelta(days=1))
        for message in await inbox.close():
            message.reply("Too late")
        ```
        """
        return self._receiver.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message[T]:
        try:
            return await self.receive()
        except InboxClosedError:
            raise StopAsyncIteration from None
