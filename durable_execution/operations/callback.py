"""A callback: an id that something outside answers."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, Generic, TypeVar

from ..cancellation import TerminationReason
from ..durations import Duration, to_seconds, whole_seconds
from ..errors import CallbackError, CallbackHeartbeatError, CallbackRejectedError, CallbackTimeoutError
from ..protocol.kinds import CALLBACK
from ..protocol.limits import CALLBACK_TIMEOUT_SECONDS
from ..protocol.records import FAILED, SUCCEEDED, TIMED_OUT, Record
from ..runtime import SERVICE, Call, Operation
from ..serialization import UNDECLARED, Codec, Serializer, external_codec
from .arguments import external_serializer
from .outcomes import RawText, read_result, recorded
from .reading import Reading

T = TypeVar("T", covariant=True)


class Callback(Generic[T]):
    """An open callback, which `ctx.create_callback()` gives. Hand its `id` to whoever is to answer.

    A replay gives the same id. A cancel stops the waiting, but the callback stays open.

    ```python
    callback = await ctx.create_callback(name="approval")
    await ctx.step(notify, f"Please answer {callback.id}")
    answer = await callback.result()
    ```
    """

    def __init__(self, operation: CallbackOperation, callback_id: str, codec: Codec) -> None:
        self.id = callback_id
        """The same on every replay. Whoever holds it and may call the service can answer."""
        self._operation = operation
        self._codec = Reading.of(operation, codec)

    def result(self) -> Coroutine[object, None, T]:
        """Waits for the answer and gives it, or raises a `CallbackError`. An answer that came earlier is kept.

        A replay gives the same answer. Cancelling one waiter leaves the others waiting.

        ```python
        callback = await ctx.create_callback(name="approval", result_type=bool, timeout=3600)
        try:
            approved = await callback.result()
        except CallbackTimeoutError:
            approved = False
        ```
        """
        kernel, call = self._operation.kernel, "callback.result()"
        kernel.scope(call, keyed=True)
        return kernel.hand_out(call, self._operation.answer(self._codec))

    def __repr__(self) -> str:
        return f"<Callback {self.id}>"


class CallbackOperation(Operation):
    """Two events in turn: the creation, then the answer.

    The answer takes its place in the order whether or not anything awaits it, so waiters cannot change that order.
    """

    type = "CALLBACK"
    suspends_for = TerminationReason.CALLBACK_PENDING
    _created = False

    def __init__(self, call: Call, timeouts: dict[str, int]) -> None:
        super().__init__(call, CALLBACK)
        self.expires_for_sure = "HeartbeatTimeoutSeconds" not in timeouts  # history does not show heartbeats
        self._timeouts = timeouts
        self._waiters: dict[asyncio.Future[None], None] = {}

    async def create(self, codec: Codec) -> Callback[Any]:
        return Callback(self, (await self.outcome()).callback_id, codec)

    async def answer(self, codec: Codec) -> Any:
        self.kernel.scope(f"The await of the {self}", keyed=True)
        if not self.settled:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters[waiter] = None
            self.advance()
            try:
                await waiter
            finally:
                del self._waiters[waiter]
                self.advance()
        record = self.final_record()
        if record.status == SUCCEEDED:
            return read_result(self, codec, record.result)
        raise recorded(self.kernel, self._failure(record))

    def _failure(self, record: Record) -> CallbackError:
        reported = record.error
        kind, message = CallbackError, f"The {self} ended as {record.status}."
        if record.status == FAILED:
            kind, message = CallbackRejectedError, reported.get("ErrorMessage") or f"The {self} was rejected."
        elif reported.get("ErrorType") == "Callback.Heartbeat":
            kind, message = CallbackHeartbeatError, f"The {self} timed out: its heartbeats stopped."
        elif record.status == TIMED_OUT:
            kind, message = CallbackTimeoutError, f"The {self} timed out without an answer."
        return kind(message, error_type=reported.get("ErrorType"), data=reported.get("ErrorData"))

    def launch(self) -> None:
        self.write(self.update("START", CallbackOptions=self._timeouts))

    def completed_at(self, record: Record) -> int | None:
        return super().completed_at(record) if self._created else record.start_ms

    def expiry_ms(self) -> int | None:
        if self.record is None or not self._timeouts:
            return None
        return self.record.start_ms + 1000 * min(self._timeouts.values())

    @property
    def event_name(self) -> str:
        return self.stem if self._created else f"{self.stem}/created"

    def is_news(self) -> bool:
        return self._created and super().is_news()

    def has_waiters(self) -> bool:
        return bool(self._waiters)

    def deliver(self) -> None:
        if self._created:
            super().deliver()
        else:
            self._created, self.rank = True, SERVICE
            self.wake()
            self.expect()

    def wake(self) -> None:
        super().wake()
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)


def callback_timeouts(timeout: Duration | None, heartbeat_timeout: Duration | None) -> dict[str, int]:
    given = (
        ("TimeoutSeconds", "timeout=", timeout),
        ("HeartbeatTimeoutSeconds", "heartbeat_timeout=", heartbeat_timeout),
    )
    return {
        field: whole_seconds(to_seconds(duration, what, limit=CALLBACK_TIMEOUT_SECONDS))
        for field, what, duration in given
        if duration is not None
    }


def answer_codec(result_type: Any, serializer: Serializer | None) -> Codec:
    if result_type is UNDECLARED and serializer is None:
        return RawText()
    return external_codec(result_type, external_serializer(serializer))
