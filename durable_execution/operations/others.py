"""`ctx.start` and `ctx.send`, which reach other executions."""

from collections.abc import Coroutine
from typing import Any

from ..chains import sending, starting
from ..chains.reader import Reader
from ..errors import InboxClosedError, InvokeError, MessageError, MessageRefusedError
from ..protocol import messages
from ..protocol.kinds import SEND, START
from ..protocol.port import NOT_FOUND, may_pass
from ..protocol.qualifiers import EXECUTION_ARN, EXECUTION_NAME
from ..protocol.transport import ServiceError
from ..retry import Retry, RetryPolicy
from ..runtime import Call
from ..serialization import UNDECLARED, external_codec
from ..serialization.unions import class_name_of
from .arguments import retry_policy
from .errands import Errand, explained, refusal_in, while_passing
from .invoke import check_target, checked_text, encode_payload

_START_RETRY = while_passing(Retry(attempts=10))
_SEND_RETRY = Retry(attempts=10, jitter=False)
_SEND_GRANTS = (
    "lambda:SendDurableExecutionCallbackSuccess, lambda:GetDurableExecution and lambda:GetDurableExecutionHistory "
    "on the receiver"
)


def start(
    call: Call, function: str, payload: Any, execution_name: str | None, tenant_id: str | None
) -> Coroutine[Any, Any, str]:
    check_target(function, tenant_id)
    if execution_name is not None:
        checked_text(execution_name, "execution_name=", "1 to 64 of A-Z, a-z, 0-9, - and _", EXECUTION_NAME)
    text = encode_payload(function, payload, external_codec(UNDECLARED, None))

    async def action(reader: Reader, key: str) -> str:
        try:
            if execution_name is None:
                return await starting.invoke(reader, function, key, text, tenant_id)
            return await starting.start_named(reader, function, execution_name, text, tenant_id, check_input=True)
        except starting.NotDurable as error:
            raise InvokeError(str(error)) from None
        except ServiceError as error:
            message = f"{function} could not be started. {explained(error, 'lambda:InvokeFunction on it')}"
            raise InvokeError(message, error_type=error.code) from error
        except OSError as error:
            raise InvokeError(f"{function} could not be started. {error}", error_type=type(error).__name__) from error

    # A cancel does not cut the call short, or an execution could start whose ARN nobody has.
    return Errand(call, START, action, _START_RETRY, interrupt=False, seconds=2).result()


def send(
    call: Call, arn: str, body: Any, message_id: str | None, retry: RetryPolicy | None
) -> Coroutine[Any, Any, None]:
    checked_text(arn, "The execution to send to", "its ARN, which ctx.start() gives", EXECUTION_ARN)
    policy = _SEND_RETRY if retry is None else retry_policy(retry)
    body_text = messages.to_json(body, "The message", messages.MESSAGE_BYTES)

    async def action(reader: Reader, _key: str) -> None:
        try:
            await sending.send(reader, arn, chosen_id, text)
        except ServiceError as error:
            raise MessageError(
                f"The message was not sent. {explained(error, _SEND_GRANTS)}", message_id=chosen_id
            ) from error
        except TimeoutError as error:
            raise MessageError(str(error), message_id=chosen_id) from None

    def if_it_may_pass(error: Exception, attempt: int) -> Any:
        refusal = refusal_in(error)
        # An execution that has only just started may not be found yet.
        may_pass_yet = refusal is None or may_pass(refusal) or (refusal.code == NOT_FOUND and attempt < 3)
        is_final = isinstance(error, InboxClosedError | MessageRefusedError)
        return policy(error, attempt) if may_pass_yet and not is_final else None

    messages.write_message(
        "0" * 32 if message_id is None else message_id, body_text, class_name_of(body)
    )  # before it takes a position
    errand = Errand(call, SEND, action, if_it_may_pass)
    chosen_id = call.kernel.unique(errand.stem) if message_id is None else message_id
    text = messages.write_message(chosen_id, body_text, class_name_of(body))
    return errand.result()
