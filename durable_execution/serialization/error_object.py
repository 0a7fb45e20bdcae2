"""Exceptions as the service's ErrorObject."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from durable_execution.errors import StepError
from durable_execution.serialization.error_capture import TRACEBACK_NOTE, Capture, identify
from durable_execution.serialization.error_rebuild import rebuild
from durable_execution.serialization.error_trace import own_frames, stack_trace
from durable_execution.serialization.faults import clip
from durable_execution.serialization.http_secrets import Redactor
from durable_execution.serialization.json_text import dump, escape_surrogates, parse
from durable_execution.serialization.repeats import bounded_str
from durable_execution.serialization.tagged import tag, untag

_VERSION_KEY = "durable_execution"
_VERSION = 1

# Ever less detail: the share of the limit for one text or field, traceback frames, related exceptions.
_DETAIL = ((1, 64, 256), (3, 32, 64), (8, 16, 24), (16, 8, 12), (32, 2, 12), (64, 0, 4), (256, 0, 0))


def encode_error(error: BaseException, *, limit: int) -> dict[str, Any]:
    """An ErrorObject whose JSON is at most `limit` bytes, however it is spaced or escaped. Never raises."""
    return next((obj for obj in _ever_smaller(error, limit) if len(json.dumps(obj)) <= limit), {})


def decode_error(obj: dict[str, Any] | None) -> Exception:
    """The exception that `encode_error` was given, or the nearest to it that can be made. Never raises."""
    if not isinstance(obj, dict):
        return StepError("The operation failed, and no error was recorded")
    error_type, message, data = (_text(obj.get(key)) for key in ("ErrorType", "ErrorMessage", "ErrorData"))
    frames = obj.get("StackTrace")
    trace = [frame.rstrip("\n") for frame in frames if isinstance(frame, str)] if isinstance(frames, list) else []
    with suppress(Exception):  # then someone else wrote it
        record = parse(data or "")
        if record[_VERSION_KEY] == _VERSION:
            return rebuild({"message": message or "", "trace": own_frames(trace)} | record, untag, 0)
    error = StepError(message or "", error_type=error_type, data=data)
    if trace:
        error.add_note(TRACEBACK_NOTE + "\n".join(trace))
    return error


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _ever_smaller(error: BaseException, limit: int) -> Iterator[dict[str, Any]]:
    name = type(error).__name__
    for share, frames, related in _DETAIL:
        with suppress(Exception):  # an exception's own code can fail in any way
            capture = Capture(tag, characters=max(limit // share, 16), frames=frames, related=related)
            yield _error_object(name, capture.record(error, 0))
    message = ""
    with suppress(Exception):
        message = Redactor(error).text(bounded_str(error))
    lengths = [limit >> shift for shift in range(1, limit.bit_length() + 1)]
    for characters in lengths:
        with suppress(Exception):
            yield _error_object(name, identify(error) | {"message": clip(message, max(characters, 16))})
    for characters in lengths:
        yield {"ErrorType": name, "ErrorMessage": escape_surrogates(clip(message, characters))}
    for characters in (len(name), *lengths):
        yield {"ErrorType": name[:characters]}


def _error_object(name: str, record: dict[str, Any]) -> dict[str, Any]:
    message = escape_surrogates(record["message"])
    if message == record["message"]:
        del record["message"]
    trace = [escape_surrogates(entry) for entry in stack_trace(record)]
    record.pop("trace", None)
    obj = {"ErrorType": name, "ErrorMessage": message, "ErrorData": dump({_VERSION_KEY: _VERSION} | record)}
    return obj | {"StackTrace": trace} if trace else obj
