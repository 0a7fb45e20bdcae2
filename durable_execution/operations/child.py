"""A child context: workflow code whose result is checkpointed as one, so that a replay can skip it."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from ..cancellation import CancellationToken, involves_cancellation, is_cancellation
from ..errors import NonDeterminismError, OperationCanceledError, SerializationError
from ..protocol.records import SUCCEEDED, ErrorObject, Record
from ..runtime.bodies import as_failure
from ..runtime.frame import Frame
from ..runtime.invocation import Invocation
from ..runtime.operation import Call
from ..runtime.tasks import outcome_of, unseen_error
from ..runtime.tokens import WorkflowToken
from ..serialization import Codec
from .outcomes import error_object, is_oversized, rebuilt_error, recorded_as_one, recorded_failure_in, round_trip
from .stored import StoredOperation

ContextBody = Callable[["ChildContext", CancellationToken], Any]


class ChildContext(StoredOperation):
    """none, STARTED: the body runs, replaying what is recorded under it. SUCCEEDED, FAILED: the body is skipped.

    A cancelled context stays STARTED, and each replay cancels it again.
    """

    type = "CONTEXT"
    has_body = True
    has_record = True

    _error: ErrorObject | None = None
    hidden_failure: Exception | None = None
    """A failure that the body gave as the cause of its cancellation."""
    _body_ended = False
    _cancelled_tasks: Sequence[asyncio.Task[Any]] = ()
    _token_fired = False
    _rebuilt = False

    def __init__(self, call: Call, subtype: str, body: ContextBody, codec: Codec) -> None:
        super().__init__(call, subtype)
        self._body = body
        self.codec = codec
        # The result was too large to store, so the body rebuilds it from its own operations.
        self._rebuilds = self.record is not None and self.record.replay_children

    async def result(self) -> Any:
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
        if self._should_run():
            self._start()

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
        self.frame.engage()
        try:
            while not self.settled:
                try:
                    await self.settlement()
                except asyncio.CancelledError as error:
                    if self.invocation.termination.reason is not None:
                        raise
                    cancellation = error
                    self.interrupt()
        finally:
            self.frame.disengage()
        return cancellation

    def _should_run(self) -> bool:
        if self._completed or self._doomed or self.invocation.termination.reason is not None:
            return False
        return not self.is_forestalled()

    def is_forestalled(self) -> bool:
        # A replay finds the same: a body that was called has a START ahead of any record that cancels it.
        return self.record is None and self.token.is_about_to_fire()

    def open_frame(self) -> Frame:
        return Frame(self.invocation, self, self.frame)

    def _start(self) -> None:
        self.inside = frame = self.open_frame()
        frame.sealed = self._rebuilds
        self.invocation.scheduler.when_live(self.announce)
        # The body's token also fires on the caller's task.cancel(). Its operations do not inherit that, so that
        # `finally: await ctx.step(...)` works as it does outside a context.
        self._bodys_token = WorkflowToken(self.invocation, self.token)
        frame.start(self._run(), self.stem, self.token, self.position, self._on_body_end)

    async def _run(self) -> Any:
        self._bodys_token.raise_if_cancelled()
        value = self._body(self, self._bodys_token)
        while inspect.isawaitable(value):
            value = await value
        return value

    def interrupt(self) -> None:
        if self.inside is not None and not self._body_ended:
            self._cancelled_tasks = [*self._cancelled_tasks, *self.inside.block.tasks]
            self.inside.block.when_unshielded(self.inside.interrupt)
            self._bodys_token.fire("task cancelled")

    def withdraw(self) -> None:
        self.interrupt()
        super().withdraw()

    def on_token(self, reason: str | None) -> None:
        if self.inside is None:
            super().on_token(reason)
        else:
            self._cancelled_tasks = [*self._cancelled_tasks, *self.inside.block.tasks]
            self.inside.doom()

    def _on_body_end(self, task: asyncio.Task[Any]) -> None:
        assert self.inside is not None
        self._body_ended = True
        self._bodys_token.unlink()
        self._token_fired = bool(self._bodys_token.seen.fired)
        # The order of deliveries keeps every context until the invocation ends, so keep little.
        self.inside.task = None
        del self._bodys_token, self._body
        value, error = outcome_of(task)
        if self.invocation.termination.reason is not None or (error is not None and self.invocation.is_fatal(error)):
            return
        if error is not None and self._was_cancelled(error):
            self.inside.end(partial(self._end_cancelled, error))
            return
        if error is None:
            try:
                self.payload, self._value = round_trip(self, self.codec, value)
            except SerializationError as unstorable:
                error = unstorable
        if error is not None:
            self._error = error_object(as_failure(error, self))
        self.inside.end(self.conclude, recorded=self.has_record and not self._rebuilds)

    def _end_cancelled(self, error: BaseException) -> None:
        self.hidden_failure = failed_cleanup(self.invocation, error, self._cancelled_tasks)
        self.invocation.scheduler.preempt(self)

    def _was_cancelled(self, error: BaseException) -> bool:
        assert self.inside is not None
        if not self._token_fired:
            return False
        if is_cancellation(error):
            return True
        # A durable cleanup that failed is a failure, though a cancellation led to it.
        if recorded_failure_in(self.invocation, error) is not None:
            return False
        if not self.inside.interrupted and not involves_cancellation(error):
            return False
        if not self.invocation.scheduler.replaying:
            self.invocation.log.warning("The %s raised while being cancelled.", self, exc_info=error)
        return True

    def conclude(self) -> None:
        if not self._rebuilds:
            self.invocation.scheduler.when_live(self._close)
        else:
            self._check_rebuilt(self.final_record())

    def _check_rebuilt(self, record: Record) -> None:
        upload_failed = self.payload is not None and self.will_offload(self.payload) and _is_unstored(record)
        if upload_failed or (self._error is None) == (record.status == SUCCEEDED):
            self._rebuilt = True
            if record.result or record.error:  # the replay tool rebuilds every context, and what is stored stands
                self.forget_result()
                self._error = None
            self.advance(live=False)
            return
        now = "returned" if self._error is None else "raised {ErrorType}: {ErrorMessage}".format_map(self._error)
        message = f"The {self} {record.status.lower()} earlier, but its replay {now}."
        self.invocation.fault(NonDeterminismError(f"{message} Workflow code must do the same on every replay."))

    def _close(self) -> None:
        assert self.inside is not None
        if self.settled:
            return
        self.announce()
        self.invocation.stale_waits.cancel_under(self.inside)
        self.inside.sealed = True
        if (payload := self.payload) is None:
            self.write(self.update("FAIL", Error=self._error))
            return
        if self._token_fired:
            self.invocation.count_ignored_cancellation(self)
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
        return None if self._rebuilds and not self._rebuilt else super().completed_at(record)

    def is_with_service(self) -> bool:
        return False

    def launch(self) -> None:
        """Its body is workflow code, which starts when it is requested."""


def _is_unstored(record: Record) -> bool:
    return record.error.get("ErrorType") == SerializationError.__name__


def failed_cleanup(
    invocation: Invocation, cancellation: BaseException, tasks: Sequence[asyncio.Task[Any]]
) -> Exception | None:
    """What failed behind a cancel error, or in the tasks that it reached: gather() passes on only its first error."""
    found = [recorded_failure_in(invocation, cancellation)]
    for task in tasks:
        if (error := unseen_error(task)) is not None:
            failed = isinstance(error, Exception) and not is_cancellation(error)
            found.append(cast(Exception, error) if failed else recorded_failure_in(invocation, error))
    failures = list({id(error): error for error in found if error is not None}.values())
    return recorded_as_one(invocation, failures, "Tasks failed while being cancelled")
