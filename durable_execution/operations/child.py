"""A child context: workflow code whose result is checkpointed as one, so that a replay can skip it."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from ..cancellation import CancellationToken, involves_cancellation, is_cancellation
from ..errors import OperationCanceledError, SerializationError
from ..protocol.records import SUCCEEDED, ErrorObject, Record
from ..runtime import Call, Caller, Progress, as_failure
from ..serialization import Codec
from .outcomes import error_object, failed_cleanup, is_oversized, rebuilt_error, recorded_failure_in, round_trip
from .stored import StoredOperation

ContextBody = Callable[["ChildContext", CancellationToken], Any]


class ChildContext(StoredOperation):
    """With no record or a STARTED one, the body runs, and replays what is recorded under it. Else it is skipped.

    A cancelled context stays STARTED, and each replay cancels it again.
    """

    type = "CONTEXT"
    has_body = True
    waits_at = None

    _error: ErrorObject | None = None
    hidden_failure: Exception | None = None
    """A failure that the body gave as the cause of its cancellation."""
    before_closing: tuple[Callable[[], None], ...] = ()
    """Called just before its outcome is written, after which a replay skips its body."""
    _token_fired = False
    """Whether the body's token had fired when the body ended."""

    def __init__(self, call: Call, subtype: str, body: ContextBody, codec: Codec) -> None:
        super().__init__(call, subtype)
        self._body = body
        self.codec = codec
        self._rebuilds = self.record is not None and self.record.replay_children
        """The result was too large to store, and the body has yet to rebuild it from its own operations."""

    async def result(self) -> Any:
        self.require_storable()
        self.begin()
        cancellation = await self._settled()
        if (failure := self.failure()) is not None:
            raise failure
        if cancellation is not None or self.cancelled:
            stop = cancellation or OperationCanceledError(self.token.seen.reason)
            if self.hidden_failure is not None:
                raise stop from self.hidden_failure
            raise stop
        return self.stored_value()

    def begin(self) -> None:
        self.request()
        if self.caller is Caller.AWAITED and self.progress is not Progress.RECORDED and not self._is_forestalled():
            # The body's token also fires on the caller's task.cancel(). Its operations do not inherit that, so that
            # `finally: await ctx.step(...)` works as it does outside a context.
            self._bodys_token = self.token.derive()
            self.open_context(self._run(), self._on_body_end)

    def _is_forestalled(self) -> bool:
        # A replay comes to the same answer, because a body that was called has a START ahead of any record that
        # cancels it. A context that has no record has no START either, so its body is always called.
        return self.has_record and self.record is None and self.token.is_about_to_fire()

    def stored_error(self) -> ErrorObject | None:
        if self._error is not None or self.cancelled or self.payload is not None:
            return self._error
        record = self.final_record()
        return None if record.status == SUCCEEDED else record.error

    def failure(self) -> Exception | None:
        return None if (stored := self.stored_error()) is None else rebuilt_error(self, stored)

    async def _settled(self) -> asyncio.CancelledError | None:
        """Passes `task.cancel()` on to the body and waits for it to unwind, as awaiting a coroutine would."""
        cancellation = None
        self.context.engage()
        try:
            while not self.settled:
                try:
                    await self.settlement()
                except asyncio.CancelledError as error:
                    if not self.kernel.is_running:
                        raise
                    cancellation = error
                    self.interrupt()
        finally:
            self.context.disengage()
        return cancellation

    async def _run(self) -> Any:
        self._bodys_token.raise_if_cancelled()
        value = self._body(self, self._bodys_token)
        while inspect.isawaitable(value):
            value = await value
        return value

    def interrupt(self) -> None:
        if self.inside is not None and self.inside.interrupt():
            self._bodys_token.fire("task cancelled")

    def withdraw(self) -> None:
        self.interrupt()
        super().withdraw()

    def _on_body_end(self, value: Any, error: BaseException | None, interrupted: bool) -> None:
        assert self.inside is not None
        self._bodys_token.unlink()
        self._token_fired = bool(self._bodys_token.seen.fired)
        del self._bodys_token, self._body  # the operation stays in memory until the invocation ends
        if error is not None and self._was_cancelled(error, interrupted):
            self.inside.end(partial(self._end_cancelled, error))
            return
        if error is None:
            try:
                self.payload, self._value = round_trip(self, self.codec, value)
            except SerializationError as unstorable:
                error = unstorable
        if error is not None:
            self._error = error_object(as_failure(error, self))
        self.inside.end(self._conclude, recorded=self.has_record and not self._rebuilds)

    def _end_cancelled(self, error: BaseException) -> None:
        assert self.inside is not None
        self.hidden_failure = failed_cleanup(self.kernel, error, self.inside)
        self.queue_unrecorded()

    def _was_cancelled(self, error: BaseException, interrupted: bool) -> bool:
        if not self._token_fired:
            return False
        if is_cancellation(error):
            return True
        # A durable cleanup that failed is a failure, though a cancellation led to it.
        if recorded_failure_in(self.kernel, error) is not None:
            return False
        if not interrupted and not involves_cancellation(error):
            return False
        if not self.kernel.is_replaying:
            self.kernel.log.warning("The %s raised while being cancelled.", self, exc_info=error)
        return True

    def _conclude(self) -> None:
        if not self.has_record:
            self.derive_outcome()
        elif self._rebuilds:
            self._check_rebuilt(self.final_record())
        else:
            self.kernel.when_live(self._close)

    def _check_rebuilt(self, record: Record) -> None:
        upload_failed = self.payload is not None and self.will_offload(self.payload) and _is_unstored(record)
        if upload_failed or (self._error is None) == (record.status == SUCCEEDED):
            self._rebuilds = False
            if record.result or record.error:  # the replay tool rebuilds every context, and what is stored stands
                self.forget_result()
                self._error = None
            self.advance(live=False)
            return
        now = "returned" if self._error is None else "raised {ErrorType}: {ErrorMessage}".format_map(self._error)
        message = f"The {self} {record.status.lower()} earlier, but its replay {now}."
        self.diverged(f"{message} Workflow code must do the same on every replay.")

    def _close(self) -> None:
        if self.settled:
            return
        for action in self.before_closing:
            action()
        self.seal_context()
        if (payload := self.payload) is None:
            self.write(self.update("FAIL", Error=self._error))
            return
        if self._token_fired:
            self.kernel.log.note_ignored_cancellation(self)
        self.offload(payload, self._succeed, self._fail_to_store)

    def _succeed(self, payload: str) -> None:
        if is_oversized(payload):
            self.write(self.update("SUCCEED", ContextOptions={"ReplayChildren": True}))
        else:
            self.write(self.update("SUCCEED", Payload=payload))

    def _fail_to_store(self, error: Exception) -> None:
        self.payload, self._error = None, error_object(error)
        self.write(self.update("FAIL", Error=self._error))

    def completed_at(self, record: Record) -> int | None:
        return None if self._rebuilds else super().completed_at(record)


def _is_unstored(record: Record) -> bool:
    return record.error.get("ErrorType") == SerializationError.__name__
