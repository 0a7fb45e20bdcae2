"""An invoke whose target is cancelled or stopped when the invoke is."""

import asyncio
from functools import partial
from typing import Any

from ..chains import cancelling
from ..chains.reader import OPEN_STATUSES, Reader
from ..errors import InvokeError, OperationCanceledError
from ..protocol.continuations import read_pointer
from ..protocol.kinds import END_CHILD
from ..protocol.records import FAILED, TIMED_OUT, Record
from ..protocol.transport import ServiceError
from ..retry import Retry
from ..runtime import REASON_CHARACTERS, Call, Progress, Shield
from .errands import Errand, explained, while_passing
from .invoke import Invoke
from .office import office_of

_RETRY = while_passing(Retry(attempts=40))
_POLL = while_passing(Retry(attempts=2000, delay=2, max_delay=900, jitter=False))
_NO_SUCCESSOR = "The invoke that started it cannot wait for a successor."
_GRANTS = {
    "cancel": "lambda:GetDurableExecutionHistory on itself and the target, and lambda:GetDurableExecution and "
    "lambda:SendDurableExecutionCallbackSuccess on the target",
    "stop": "lambda:GetDurableExecutionHistory on itself and the target, and lambda:GetDurableExecution and "
    "lambda:StopDurableExecution on the target",
}


class OwnedInvoke(Invoke):
    """Its caller learns of a cancel only when the target has ended, so that no undo can overlap the target's work."""

    heeds_token = False
    successors_fate = "That has been ended, as on_cancel= asks:"

    def __init__(self, call: Call, function: str, tenant_id: str | None, on_cancel: str) -> None:
        super().__init__(call, function, tenant_id)
        self._on_cancel = on_cancel

    async def outcome(self) -> Record:
        kernel = self.kernel
        self.request()
        self.context.engage()
        kernel.open_cleanups += 1
        try:
            cancellation = await self._wait()
            if not self.settled and self.record is None and self.progress is not Progress.WORKING:
                self.withdraw()  # the target was never called
            elif not self.settled or read_pointer(self.final_record().result, self.function):
                # A successor is ended even with no cancel: the invoke fails, and its caller may undo the work.
                reason = self.token.seen.reason if cancellation else _NO_SUCCESSOR
                _, again = await Shield(kernel).see_through(self._end_target(reason), "invoke")
                cancellation = again or cancellation
            if cancellation is not None:
                raise cancellation
            return self.final_record()
        finally:
            kernel.open_cleanups -= 1
            self.context.disengage()

    async def _wait(self) -> BaseException | None:
        """Waits for the outcome. If a cancel comes first, it returns the error that stands for that."""
        seen, settled = self.token.seen, self.settlement()

        def wake(_reason: str | None) -> None:
            if self.kernel.is_running:
                self.wake()

        seen.listen(wake)
        try:
            await settled
        except asyncio.CancelledError as error:
            if not self.kernel.is_running:
                raise
            return error
        finally:
            seen.forget(wake)
        return None if self.settled else OperationCanceledError(seen.reason)

    async def _end_target(self, reason: str | None) -> None:
        try:
            await self._errand("end", partial(self._tell_target, reason), _RETRY)
        except Exception:
            self.withdraw()
            raise
        if not self.settled:
            await self.settlement()
        record = self.final_record()
        if (successor := read_pointer(record.result, self.function)) is not None:
            await self._errand("successor", partial(_require_ended, successor), _POLL)
        elif record.status in (FAILED, TIMED_OUT) and record.error.get("ErrorType") != "ExecutionCanceled":
            raise self.failure(record)  # its cleanup failed

    async def _errand(self, part: str, action: Any, retry: Any) -> None:
        scope = self.kernel.scope("The ending of an invoke", keyed=True)
        errand = Errand(
            Call.at(self.kernel, scope, f"{self.stem}/{part}"), END_CHILD, action, retry, seconds=60, undoes=True
        )
        errand.label = f"{self._on_cancel} of the {self}"
        await errand.result()

    async def _tell_target(self, reason: str | None, reader: Reader, _key: str) -> str | None:
        said = (reason or "The execution that invoked it was cancelled.")[:REASON_CHARACTERS]
        try:
            if (arn := await office_of(self.kernel).children.arn_of(reader, self)) is None:
                return None  # a plain function cannot be stopped, and has a timeout of its own
            if self._on_cancel == "cancel":
                await cancelling.cancel(reader, reader.expect(arn), said.encode(errors="backslashreplace"))
            elif (last := await reader.last(reader.expect(arn)))["Status"] in OPEN_STATUSES:
                await cancelling.stop(reader, last["DurableExecutionArn"], {"ErrorMessage": said})
        except cancelling.NotCancellable:
            raise InvokeError(
                f'{self.function} goes on running, as on_cancel="cancel" needs a handler with cancellable=True. '
                f'Make it cancellable, or pass on_cancel="stop". Its execution is {arn}',
                data=arn,
            ) from None
        except ServiceError as error:
            message = f"{self.function} may go on running. {explained(error, _GRANTS[self._on_cancel])}"
            raise InvokeError(message, error_type=error.code) from error
        return arn


async def _require_ended(successor: str, reader: Reader, _key: str) -> None:
    """The invoke ended when its target handed over, and nothing reports the successor's end."""
    last = await reader.last(reader.expect(successor))
    if last["Status"] in OPEN_STATUSES:
        raise TimeoutError(f"The target's successor is still cleaning up: {last['DurableExecutionArn']}")
    error = last.get("Error") or {}
    if last["Status"] in (FAILED, TIMED_OUT) and error.get("ErrorType") != "ExecutionCanceled":
        message = error.get("ErrorMessage") or f"The target's successor ended as {last['Status']}."
        raise InvokeError(message, error_type=error.get("ErrorType"), status=last["Status"])
