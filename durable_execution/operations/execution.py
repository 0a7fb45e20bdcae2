"""The outermost operation: the handler itself, from its input to the reply."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ..cancellation import CancellationToken, is_cancellation
from ..errors import SerializationError
from ..protocol.kinds import HISTORY_FULL, MARK, SLOT
from ..protocol.limits import REPLY_BYTES, utf8_size
from ..runtime import REASON_CHARACTERS, Kernel, Reply, Scope, failure
from ..serialization import Codec
from .cancel_request import CancelRequest
from .continuation import Continuation
from .office import office_of
from .outcomes import failed_cleanup
from .reading import Reading

Workflow = Callable[[Any, Kernel, CancellationToken], Awaitable[Any]]


class HandlerRun:
    """Starts the handler's task, and ends the invocation with the right reply when that task ends."""

    def __init__(self, kernel: Kernel, workflow: Workflow, input_codec: Codec, result_codec: Codec) -> None:
        self._kernel, self._result_codec = kernel, result_codec
        kernel.input_codec = input_codec
        self._token = kernel.token.derive()
        self._cancel_request: CancelRequest | None = None
        Scope(kernel.root, "", self._token, None).start_body(self._run(workflow, input_codec), self._finish)

    async def _run(self, workflow: Workflow, input_codec: Codec) -> Any:
        kernel = self._kernel
        if kernel.options.cancellable:  # this comes first, as senders look for it at the start of history
            self._cancel_request = CancelRequest(kernel)
            self._cancel_request.request()
            self._token.seen.listen(kernel.root.cancel)
        if kernel.envelope or kernel.directory or not kernel.stored_subtypes.isdisjoint((SLOT, HISTORY_FULL)):
            office_of(kernel)
        try:
            event = Reading(kernel, kernel.root, "input", "input", input_codec).decode(kernel.input)
        except SerializationError as error:
            raise SerializationError(f"The execution's input is not valid. {error}") from error.__cause__
        return await workflow(event, kernel, self._token)

    def _finish(self, value: Any, error: BaseException | None, _interrupted: bool) -> None:
        kernel = self._kernel
        if error is not None and self._was_cancelled() and is_cancellation(error):
            kernel.root.end(lambda: self._conclude(self._cancellation(error)))
        elif isinstance(value, Continuation):
            kernel.root.end(partial(office_of(kernel).hand_over, value, self._cancel_request, self._cancellation))
        else:
            reply = self._result(value) if error is None else failure(error)
            # Other tasks may have undoing or cleaning up to do, and none may run while an inbox is being sealed.
            if kernel.open_cleanups or self._was_cancelled() or (kernel.office and kernel.office.mailbox.is_used):
                kernel.root.end(partial(self._conclude, reply))
            else:
                self._conclude(reply)

    def _conclude(self, reply: Reply) -> None:
        (self._kernel.office or self._kernel).finish(reply)

    def _was_cancelled(self) -> bool:
        return self._cancel_request is not None and self._cancel_request.was_asked

    def _cancellation(self, error: BaseException) -> Reply:
        if (cleanup_error := failed_cleanup(self._kernel, error, self._kernel.root)) is not None:
            return failure(cleanup_error)
        reason = self._cancel_request.reason if self._cancel_request else None
        message = (reason or "The execution was cancelled.")[:REASON_CHARACTERS]
        reply = {"Status": "FAILED", "Error": {"ErrorType": "ExecutionCanceled", "ErrorMessage": message}}
        termination = self._kernel.termination
        termination.cancelled_reply, termination.cancel_reason = reply, reason
        return reply

    def _result(self, value: Any) -> Reply:
        kernel = self._kernel
        if value is None and kernel.office is not None and kernel.office.has_continuation:
            return failure(
                RuntimeError("The handler dropped its continuation. Write `return ctx.continue_as_new(...)`.")
            )
        reply = _success(value, self._result_codec)
        if reply.get("Result", "").startswith(MARK, 1):
            from ..protocol.continuations import escape

            reply["Result"] = escape(reply["Result"], kernel.arn)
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
