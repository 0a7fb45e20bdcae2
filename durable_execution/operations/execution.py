"""The outermost operation: the handler itself, from its input to the reply."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from ..cancellation import CancellationToken, TerminationReason
from ..errors import SerializationError
from ..protocol.limits import REPLY_BYTES, utf8_size
from ..runtime.invocation import Invocation
from ..runtime.termination import Reply, failure
from ..runtime.tokens import WorkflowToken
from ..serialization import Codec
from .child import outcome_of

Workflow = Callable[[Any, Invocation, CancellationToken], Awaitable[Any]]


def start_workflow(invocation: Invocation, workflow: Workflow, input_codec: Codec, result_codec: Codec) -> None:
    token = WorkflowToken(invocation, invocation.termination.token)

    async def run() -> Any:
        try:
            event = input_codec.decode(invocation.execution.input)
        except SerializationError as error:
            raise SerializationError(f"The execution's input is not valid. {error}") from error.__cause__
        return await workflow(event, invocation, token)

    def finish(task: asyncio.Task[Any]) -> None:
        value, error = outcome_of(task)
        if invocation.termination.reason is None and (error is None or not invocation.is_fatal(error)):
            reply = _success(value, result_codec) if error is None else failure(error)
            invocation.termination.resolve(TerminationReason.HANDLER_FINISHED, reply)

    invocation.root.start(run(), "", token, None, finish)


def _success(value: Any, codec: Codec) -> Reply:
    if inspect.isawaitable(value):
        if inspect.iscoroutine(value):
            value.close()
        return failure(SerializationError("The handler returned an awaitable instead of its result: await it."))
    try:
        result = codec.encode(value)
    except SerializationError as error:
        return failure(SerializationError(f"The handler's result cannot be returned. {error}"))
    if len(result) > REPLY_BYTES // 4 and (size := utf8_size(result)) > REPLY_BYTES:
        return failure(
            SerializationError(
                f"The handler's result is {size:,} bytes, and the service stores at most {REPLY_BYTES:,}. "
                "Keep the data elsewhere, such as in S3, and return its key."
            )
        )
    return {"Status": "SUCCEEDED", "Result": result}
