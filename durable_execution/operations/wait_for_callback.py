"""wait_for_callback: a context that creates a callback, submits its id in a step, and awaits the answer."""

from collections.abc import Coroutine
from typing import Any

from ..cancellation import CancellationToken
from ..errors import CallbackSubmitterError, OperationCanceledError
from ..protocol.kinds import WAIT_FOR_CALLBACK
from ..retry import RetryPolicy
from ..runtime import Body, Call
from ..serialization import Codec
from .callback import CallbackOperation
from .child import ChildContext
from .outcomes import NO_RESULT, RawText, read_result, recorded
from .reading import Reading
from .step import Step


def wait_for_callback(
    call: Call, submitter: Body, codec: Codec, *, timeouts: dict[str, int], retry: RetryPolicy
) -> Coroutine[Any, Any, Any]:
    async def submit_and_wait(context: ChildContext, _token: CancellationToken) -> Any:
        inner = context.kernel.scope("ctx.wait_for_callback()")
        operation = CallbackOperation(Call(call.kernel, inner), timeouts)
        operation.label = f"callback of the {context}"
        callback = await operation.create(RawText())
        step = Step(Call(call.kernel, inner), submitter, NO_RESULT, retry, leading=(callback.id,))
        step.label = f"submitter of the {context}"
        try:
            await step.result()
        except OperationCanceledError:
            raise
        except Exception as error:
            failure = CallbackSubmitterError(f"The {step} failed: {error}", error_type=type(error).__name__)
            raise recorded(step.kernel, failure) from error
        return await callback.result()

    # The context stores the answer as it was sent, so that it is decoded only by the declared type.
    context = ChildContext(call, WAIT_FOR_CALLBACK, submit_and_wait, RawText())

    async def answer() -> Any:
        return read_result(context, Reading.of(context, codec), await context.result())

    return answer()
