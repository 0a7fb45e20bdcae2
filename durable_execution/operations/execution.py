"""The outermost operation: the handler itself, from its input to the reply."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ..cancellation import CancellationToken, TerminationReason, is_cancellation
from ..errors import SerializationError
from ..protocol.limits import REPLY_BYTES, utf8_size
from ..runtime.invocation import Invocation
from ..runtime.scope import require_scope
from ..runtime.tasks import outcome_of
from ..runtime.termination import Reply, failure
from ..runtime.tokens import REASON_CHARACTERS, WorkflowToken
from ..serialization import Codec
from .cancel_request import CancelRequest
from .child import failed_cleanup
from .reading import Reading

Workflow = Callable[[Any, Invocation, CancellationToken], Awaitable[Any]]


class HandlerRun:
    def __init__(self, invocation: Invocation, workflow: Workflow, input_codec: Codec, result_codec: Codec) -> None:
        self._invocation = invocation
        self._workflow = workflow
        self._input_codec = input_codec
        self._result_codec = result_codec
        self._token = WorkflowToken(invocation, invocation.termination.token)
        self._cancel_request: CancelRequest | None = None
        self._cancelled_tasks: list[asyncio.Task[Any]] = []

    def start(self) -> None:
        self._invocation.root.start(self._run(), "", self._token, None, self._finish)

    async def _run(self) -> Any:
        invocation = self._invocation
        if invocation.options.cancellable:  # first, as senders look for it at the start of history
            self._cancel_request = CancelRequest(require_scope(invocation, "The handler"), self._token)
            self._cancel_request.request()
            self._token.seen.listen(self._on_cancel)
        try:
            event = Reading(invocation.root, "input", "input", self._input_codec).decode(invocation.execution.input)
        except SerializationError as error:
            raise SerializationError(f"The execution's input is not valid. {error}") from error.__cause__
        return await self._workflow(event, invocation, self._token)

    def _on_cancel(self, _reason: str | None) -> None:
        self._cancelled_tasks = list(self._invocation.root.block.tasks)
        self._invocation.root.doom()

    def _finish(self, task: asyncio.Task[Any]) -> None:
        invocation = self._invocation
        value, error = outcome_of(task)
        if invocation.termination.reason is not None or (error is not None and invocation.is_fatal(error)):
            return
        if error is not None and self._was_cancelled() and is_cancellation(error):
            invocation.root.end(lambda: self._end(self._cancellation(error)))
            return
        end = partial(self._end, _success(value, self._result_codec) if error is None else failure(error))
        if invocation.open_cleanups or self._was_cancelled():
            invocation.root.end(end)  # other tasks have undoing or cleaning up to do
        else:
            end()

    def _end(self, reply: Reply) -> None:
        invocation = self._invocation
        # The handler's own error stands, but a result or a clean cancel must not rest on a replay that went astray.
        has_failed = reply["Status"] == "FAILED" and reply is not invocation.termination.cancelled_reply
        if has_failed or invocation.claims.check():
            invocation.termination.resolve(TerminationReason.HANDLER_FINISHED, reply)
        else:
            invocation.scheduler.when_live(partial(self._end, reply))

    def _was_cancelled(self) -> bool:
        return self._cancel_request is not None and self._cancel_request.delivered

    def _cancellation(self, error: BaseException) -> Reply:
        if (cleanup_error := failed_cleanup(self._invocation, error, self._cancelled_tasks)) is not None:
            return failure(cleanup_error)
        message = (self._token.seen.reason or "The execution was cancelled.")[:REASON_CHARACTERS]
        reply = {"Status": "FAILED", "Error": {"ErrorType": "ExecutionCanceled", "ErrorMessage": message}}
        termination = self._invocation.termination
        termination.cancelled_reply, termination.cancel_reason = reply, self._token.seen.reason
        return reply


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
