"""Results and errors on their way into history and out of it."""

from typing import Any, cast

from ..cancellation import is_cancellation, unfold
from ..errors import SerializationError
from ..protocol.limits import ERROR_BYTES, PAYLOAD_BYTES, utf8_size
from ..protocol.records import ErrorObject
from ..runtime import Context, Kernel, Operation
from ..serialization import UNDECLARED, Codec, decode_error, encode_error, stored_codec


class RawText:
    """The codec of a callback's answer when no type is declared."""

    def encode(self, value: str) -> str:
        return value

    def decode(self, text: str) -> str:
        return text


class NoResult:
    """The serializer of undo steps and submitters. Nothing reads their results, so none may fail to be stored."""

    def serialize(self, value: object) -> str:
        return "null"

    def deserialize(self, text: str) -> None:
        return None


NO_RESULT = stored_codec(UNDECLARED, NoResult())


def round_trip(operation: Operation, codec: Codec, value: Any) -> tuple[str, Any]:
    """The payload, and the value that a replay will read from it. The first run gets that value too."""
    try:
        payload = codec.encode(value)
        return payload, codec.decode(payload)
    except SerializationError as error:
        raise SerializationError(f"The result of the {operation} cannot be stored. {error}") from error.__cause__


def oversized_error(operation: Operation, payload: str) -> SerializationError:
    return SerializationError(
        f"The result of the {operation} is {utf8_size(payload):,} bytes, and the service stores at most "
        f"{PAYLOAD_BYTES:,}. Return a key to the data, or use the serializer S3Offload."
    )


def is_oversized(payload: str) -> bool:
    return len(payload) > PAYLOAD_BYTES // 4 and utf8_size(payload) > PAYLOAD_BYTES


def read_result(operation: Operation, codec: Codec, payload: str) -> Any:
    try:
        return codec.decode(payload)
    except SerializationError as error:
        raise SerializationError(f"The result of the {operation} cannot be read. {error}") from error.__cause__


def error_object(error: BaseException) -> ErrorObject:
    return encode_error(error, limit=ERROR_BYTES)


def rebuilt_error(operation: Operation, stored: ErrorObject) -> Exception:
    return recorded(operation.kernel, decode_error(stored))


def recorded(kernel: Kernel, error: Exception) -> Exception:
    """Marks a failure that history holds, so that a context being cancelled does not hide it."""
    kernel.recorded_failures[id(error)] = error
    return error


def recorded_as_one(kernel: Kernel, failures: list[Exception], title: str) -> Exception | None:
    """The only failure, or a group of several."""
    if not failures:
        return None
    return recorded(kernel, ExceptionGroup(title, failures) if len(failures) > 1 else failures[0])


def recorded_failure_in(kernel: Kernel, error: BaseException) -> Exception | None:
    failures = kernel.recorded_failures
    return next((failures[id(part)] for part in unfold(error) if id(part) in failures), None)


def failed_cleanup(kernel: Kernel, cancellation: BaseException, context: Context) -> Exception | None:
    """What failed behind a cancel error, or in the tasks that it reached: gather() passes on only its first error."""
    found = [recorded_failure_in(kernel, cancellation)]
    for error in context.unseen_errors():
        failed = isinstance(error, Exception) and not is_cancellation(error)
        found.append(cast(Exception, error) if failed else recorded_failure_in(kernel, error))
    failures = list({id(error): error for error in found if error is not None}.values())
    return recorded_as_one(kernel, failures, "Tasks failed while being cancelled")
