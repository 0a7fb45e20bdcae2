"""An invoke: the service calls another function and reports how it ended."""

import re
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from ..cancellation import TerminationReason
from ..errors import InvokeError, SerializationError
from ..protocol.kinds import MARK
from ..protocol.limits import INVOKE_PAYLOAD_BYTES, NAME_CHARACTERS, utf8_size
from ..protocol.records import SUCCEEDED, Record
from ..runtime import SERVICE, Call, Operation
from ..serialization import Codec
from .outcomes import read_result, recorded
from .reading import Reading

# The service refuses the whole checkpoint for a bad one, which loses the other updates and fails the execution.
_FUNCTION = (
    r"(arn:(aws[a-zA-Z-]*)?:lambda:)?([a-z]+(-[a-z]+)+-\d:(?=\d{12}:|function:))?(\d{12}:)?(function:)?"
    r"[\w.-]+(:(\$LATEST(\.PUBLISHED)?|[\w-]+))?"
)
_TENANT = r"[\w.:/=+@ -]+"
CONTINUED = "CONTINUED"


class Invoke(Operation):
    type = "CHAINED_INVOKE"
    rank = SERVICE
    needs_only_its_record = True
    suspends_for = TerminationReason.INVOKE_PENDING
    successors_fate = "It goes on as"

    def __init__(self, call: Call, function: str, tenant_id: str | None) -> None:
        self.function, self._target = function, {"FunctionName": check_target(function, tenant_id)}
        if tenant_id is not None:
            self._target["TenantId"] = tenant_id
        super().__init__(call, "ChainedInvoke")
        if call.name is None:
            self.label = f"invoke of {function}"

    def prepare(
        self, payload: Any, payload_codec: Codec, result_codec: Codec
    ) -> Callable[[], Coroutine[Any, Any, Any]]:
        if self.record is None:
            self._payload = encode_payload(self.function, payload, payload_codec)
        return partial(self._result, result_codec)

    async def _result(self, result_codec: Codec) -> Any:
        record = await self.outcome()
        if record.status != SUCCEEDED:
            raise self.failure(record)
        result = record.result
        if result.startswith(MARK, 1):
            from ..protocol.continuations import read_pointer, unescape

            if (successor := read_pointer(result, self.function)) is not None:
                message = (
                    f"{self.function} continued as new, and an invoke cannot wait for a successor. Start it with "
                    f"ctx.start(), and have it answer a callback or send a message. {self.successors_fate} {successor}"
                )
                raise recorded(self.kernel, InvokeError(message, data=successor, status=CONTINUED))
            result = unescape(result, self.function)
        return read_result(self, Reading.of(self, result_codec), result)

    def failure(self, record: Record) -> Exception:
        reported = record.error
        failure = InvokeError(
            reported.get("ErrorMessage") or f"The invoke of {self.function} ended as {record.status}.",
            error_type=reported.get("ErrorType"),
            data=reported.get("ErrorData"),
            status=record.status,
        )
        return recorded(self.kernel, failure)

    def launch(self) -> None:
        if (header := self.trace_header()) is not None:
            self._target["XAmznTraceId"] = header
        self.write(self.update("START", Payload=self._payload, ChainedInvokeOptions=self._target))


def check_target(function: str, tenant_id: str | None) -> str:
    checked_text(function, "The function to invoke", "its name or ARN", _FUNCTION)
    if tenant_id is not None:
        checked_text(tenant_id, "tenant_id=", "an id matching [A-Za-z0-9 _.:/=+@-]+", _TENANT)
    return function


def encode_payload(function: str, payload: Any, codec: Codec) -> str:
    try:
        text = codec.encode(payload)
    except SerializationError as error:
        raise SerializationError(f"The payload for {function} cannot be sent. {error}") from error.__cause__
    if (size := utf8_size(text)) > INVOKE_PAYLOAD_BYTES:
        raise SerializationError(
            f"The payload for {function} is {size:,} bytes, and the service takes at most "
            f"{INVOKE_PAYLOAD_BYTES:,}. Keep the data elsewhere, such as in S3, and send its key."
        )
    return text


def checked_text(value: object, what: str, kind: str, pattern: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be given as {kind} in text, not as {type(value).__name__}.")
    if not 0 < len(value) <= NAME_CHARACTERS:
        raise ValueError(f"{what} must have 1 to {NAME_CHARACTERS} characters, not {len(value)}.")
    if not re.fullmatch(pattern, value, re.ASCII):
        raise ValueError(f"{what} must be given as {kind}, not as {value!r}.")
    return value
