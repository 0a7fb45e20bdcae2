"""Closes an execution's own open callbacks. Where a sender is quicker, its answer stands."""

import asyncio
from collections.abc import Sequence
from functools import partial

from ...chains.reader import Reader
from ...errors import MessageError
from ...protocol.kinds import SEAL, SEAL_ERROR
from ...protocol.port import is_closed
from ...protocol.records import STARTED
from ...protocol.transport import ServiceError
from ...retry import Retry, RetryPolicy
from ...runtime import Call, Operation
from ..errands import Errand, explained, while_passing

BRIEFLY = while_passing(Retry(attempts=8, delay=1))


async def seal(call: Call, callbacks: Sequence[Operation], retry: RetryPolicy) -> None:
    """Returns when each has had its answer, or the seal, delivered."""
    if not callbacks:
        return
    await Errand(call, SEAL, partial(_fail_all, callbacks), retry).result()
    for callback in callbacks:
        if not callback.settled:
            delivered = asyncio.Event()
            callback.followers += (delivered.set,)
            await delivered.wait()


async def _fail_all(callbacks: Sequence[Operation], reader: Reader, _key: str) -> None:
    if any(callback.record is None for callback in callbacks):  # their STARTs are queued, and bring their ids
        stored = asyncio.Event()
        callbacks[0].kernel.after_writes(stored.set)
        await stored.wait()
    open_ids = [each.record.callback_id for each in callbacks if each.record and each.record.status == STARTED]
    for outcome in await asyncio.gather(*(_fail(reader, each) for each in open_ids), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def _fail(reader: Reader, callback_id: str) -> None:
    try:
        await reader.call(
            "send_durable_execution_callback_failure", CallbackId=callback_id, Error={"ErrorType": SEAL_ERROR}
        )
    except ServiceError as error:
        if not is_closed(error):
            cause = explained(error, "lambda:SendDurableExecutionCallbackFailure on its own executions")
            raise MessageError(f"The execution could not close its own callbacks. {cause}") from error
