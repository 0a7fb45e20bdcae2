"""wait_for_callback: a context that creates a callback, submits its id in a step, and awaits the answer."""

from collections.abc import Coroutine
from typing import Any

from ..cancellation import CancellationToken
from ..errors import CallbackSubmitterError, OperationCanceledError
from ..protocol.kinds import WAIT_FOR_CALLBACK, name_of_part
from ..protocol.records import Record, wire_name
from ..retry import RetryPolicy
from ..runtime import Body, Call, Operation
from ..serialization import Codec
from .callback import CallbackOperation
from .child import ChildContext
from .outcomes import NO_RESULT, RawText, read_result, recorded
from .reading import Reading
from .step import Step


class _Part(Operation):
    """Its name is only stored, and history's stands. So `name_callback_parts` can change under a running execution."""

    def matches(self, record: Record) -> bool:
        return record.type == self.type and record.subtype == self.subtype

    def update(self, action: str, **fields: Any) -> dict[str, Any]:
        update, owner = super().update(action, **fields), self.context.owner
        if self.record is not None:
            if self.record.name:
                update["Name"] = self.record.name
        elif self.kernel.options.name_callback_parts and owner is not None and owner.name:
            update["Name"] = wire_name(name_of_part(owner.name, self.type))
        return update


class _Callback(_Part, CallbackOperation):
    pass


class _Submitter(_Part, Step):
    pass


def wait_for_callback(
    call: Call, submitter: Body, codec: Codec, *, timeouts: dict[str, int], retry: RetryPolicy
) -> Coroutine[Any, Any, Any]:
    async def submit_and_wait(context: ChildContext, _token: CancellationToken) -> Any:
        inner = context.kernel.scope("ctx.wait_for_callback()")
        operation = _Callback(Call(call.kernel, inner), timeouts)
        operation.label = f"callback of the {context}"
        callback = await operation.create(RawText())
        step = _Submitter(Call(call.kernel, inner), submitter, NO_RESULT, retry, leading=(callback.id,))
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
