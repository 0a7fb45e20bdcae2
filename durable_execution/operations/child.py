"""A child context: workflow code whose result is checkpointed as one, so that a replay can skip it."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from ..cancellation import CancellationToken, involves_cancellation, is_cancellation, unfold
from ..errors import NonDeterminismError, OperationCanceledError, SerializationError
from ..protocol.records import SUCCEEDED, ErrorObject, Record
from ..runtime.bodies import as_failure
from ..runtime.frame import Frame
from ..runtime.operation import Operation
from ..runtime.scope import Scope
from ..runtime.tokens import WorkflowToken
from ..serialization import Codec
from .outcomes import error_object, is_oversized, read_result, rebuilt_error, round_trip

ContextBody = Callable[["ChildContext", CancellationToken], Any]

_UNSET = object()


class ChildContext(Operation):
    """none, STARTED: the body runs, replaying what is recorded under it. SUCCEEDED, FAILED: the body is skipped.

    A cancelled context stays STARTED, and each replay cancels it again.
    """

    type = "CONTEXT"
    has_body = True

    _value: Any = _UNSET
    _error: ErrorObject | None = None
    _body_ended = False

    def __init__(
        self,
        scope: Scope,
        subtype: str,
        name: str | None,
        token: CancellationToken | None,
        body: ContextBody,
        codec: Codec,
    ) -> None:
        super().__init__(scope, subtype, name, token)
        self._body = body
        self._codec = codec
        # The result was too large to store, so the body rebuilds it from its own operations.
        self._rebuilds = self.record is not None and self.record.replay_children

    async def result(self) -> Any:
        self.request()
        if self._should_run():
            self._start()
        cancellation = await self._settled()
        if self._error is not None:
            raise rebuilt_error(self, self._error)
        if self._value is _UNSET and not self.cancelled and (record := self.final_record()).status != SUCCEEDED:
            raise rebuilt_error(self, record.error)
        if cancellation is not None:
            raise cancellation
        if self.cancelled:
            raise OperationCanceledError(self.token.seen.reason)
        return read_result(self, self._codec, self.final_record().result) if self._value is _UNSET else self._value

    async def _settled(self) -> asyncio.CancelledError | None:
        """Passes `task.cancel()` on to the body and waits for it to unwind, as awaiting a coroutine would."""
        cancellation = None
        self.frame.engage()
        try:
            while not self.settled:
                try:
                    await self.settlement()
                except asyncio.CancelledError as error:
                    if self.invocation.termination.reason is not None:
                        raise
                    cancellation = error
                    self._interrupt()
        finally:
            self.frame.disengage()
        return cancellation

    def _should_run(self) -> bool:
        if self._completed or self._doomed or self.invocation.termination.reason is not None:
            return False
        # A replay finds the same: a body that was called has a START ahead of any record that cancels it.
        return self.record is not None or not self.token.is_about_to_fire()

    def open_frame(self) -> Frame:
        return Frame(self.invocation, self, self.frame)

    def _start(self) -> None:
        self.inside = frame = self.open_frame()
        frame.sealed = self._rebuilds
        self.invocation.scheduler.when_live(self.announce)
        # The body's token also fires on the caller's task.cancel(). Its operations do not inherit that, so that
        # `finally: await ctx.step(...)` works as it does outside a context.
        self._bodys_token = WorkflowToken(self.invocation, self.token)
        frame.start(self._run(), self.id, self.token, self.position, self._on_body_end)

    async def _run(self) -> Any:
        self._bodys_token.raise_if_cancelled()
        value = self._body(self, self._bodys_token)
        while inspect.isawaitable(value):
            value = await value
        return value

    def _interrupt(self) -> None:
        if self.inside is not None and not self._body_ended:
            self.inside.interrupt()
            self._bodys_token.fire("task cancelled")

    def withdraw(self) -> None:
        self._interrupt()
        super().withdraw()

    def on_token(self, reason: str | None) -> None:
        if self.inside is None:
            super().on_token(reason)
        else:
            self.inside.doom()

    def _on_body_end(self, task: asyncio.Task[Any]) -> None:
        assert self.inside is not None
        self._body_ended = True
        self._bodys_token.unlink()
        value, error = outcome_of(task)
        if self.invocation.termination.reason is not None or (error is not None and self.invocation.is_fatal(error)):
            return
        if error is not None and self._was_cancelled(error):
            self.inside.end(lambda: self.invocation.scheduler.preempt(self))
            return
        payload = None
        if error is None:
            try:
                payload, self._value = round_trip(self, self._codec, value)
            except SerializationError as unstorable:
                error = unstorable
        if error is not None:
            self._error = error_object(as_failure(error, self))
        self.inside.end(lambda: self.conclude(payload))

    def _was_cancelled(self, error: BaseException) -> bool:
        assert self.inside is not None
        if not self._bodys_token.seen.fired:
            return False
        if is_cancellation(error):
            return True
        # A durable cleanup that failed is a failure, though a cancellation led to it.
        if any(id(part) in self.invocation.recorded_failures for part in unfold(error)):
            return False
        if not self.inside.interrupted and not involves_cancellation(error):
            return False
        if not self.invocation.scheduler.replaying:
            self.invocation.log.warning("The %s raised while being cancelled.", self, exc_info=error)
        return True

    def conclude(self, payload: str | None) -> None:
        if not self._rebuilds:
            self.invocation.scheduler.when_live(lambda: self._close(payload))
        elif self._error is None:
            self.advance(live=False)
        else:
            self.invocation.fault(
                NonDeterminismError(
                    f"The {self} succeeded earlier, but its replay raised {self._error.get('ErrorType')}: "
                    f"{self._error.get('ErrorMessage')}. Workflow code must do the same on every replay."
                )
            )

    def _close(self, payload: str | None) -> None:
        assert self.inside is not None
        if self.settled:
            return
        self.announce()
        self.invocation.stale_waits.cancel_under(self.inside)
        self.inside.sealed = True
        if payload is None:
            self.write(self.update("FAIL", Error=self._error))
            return
        if self._bodys_token.seen.fired:
            self.invocation.count_ignored_cancellation(self)
        if is_oversized(payload):
            self.write(self.update("SUCCEED", ContextOptions={"ReplayChildren": True}))
        else:
            self.write(self.update("SUCCEED", Payload=payload))

    def completed_at(self, record: Record) -> int | None:
        if self._rebuilds and (self.inside is None or not self.inside.ended or self._value is _UNSET):
            return None
        return super().completed_at(record)

    def is_with_service(self) -> bool:
        return False

    def launch(self) -> None:
        """Its body is workflow code, which starts when it is requested."""


def outcome_of(task: asyncio.Task[Any]) -> tuple[Any, BaseException | None]:
    try:
        return task.result(), None
    except BaseException as error:
        return None, error
