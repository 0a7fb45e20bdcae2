"""Checks and encodes what callers pass. botocore checks neither patterns nor upper limits."""

import json
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..errors import SerializationError
from ..protocol import messages
from ..protocol.limits import ASYNC_PAYLOAD_BYTES, ERROR_BYTES, PAYLOAD_BYTES
from ..protocol.qualifiers import EXECUTION_ARN, EXECUTION_NAME
from ..serialization import UNDECLARED, external_codec
from ..serialization.unions import class_name_of
from .errors import ArgumentError
from .info import STATUSES

_LONGEST = 1024
_FUNCTION = r"((?:(?:[\w-]+:)*function:|\d{12}:)?[\w.-]+)(?::(\$LATEST(?:\.PUBLISHED)?|[\w-]+))?"


def execution_arn(arn: str) -> str:
    return _arn(arn)[0]


def function_of(arn: str) -> str:
    return _arn(arn)[1]


def _arn(arn: str) -> re.Match[str]:
    form = "arn:aws:lambda:REGION:ACCOUNT:function:FUNCTION:VERSION/durable-execution/NAME/ID"
    # In double quotes or none, a shell replaces $LATEST with nothing.
    emptied = isinstance(arn, str) and ":/durable-execution/" in arn
    fix = "It has no version: in a shell, put single quotes around $LATEST." if emptied else f"The form is {form}."
    return _match(EXECUTION_ARN, arn, "an execution's ARN", fix)


def function_and_qualifier(function: str) -> tuple[str, str | None]:
    match = _match(_FUNCTION, function, "a function's name", "Pass its name or ARN, as in orders or orders:live.")
    return match[1], match[2]


def execution_name(name: str) -> str:
    return _match(EXECUTION_NAME, name, "an execution's name", "Use 1 to 64 of A-Z, a-z, 0-9, - and _.")[0]


def callback_id(given: str) -> str:
    return _match(r"[!-~]+", given, "a callback's id", "Pass the id as the workflow gave it out.")[0]


def _match(pattern: str, value: str, what: str, fix: str) -> re.Match[str]:
    if not isinstance(value, str):
        raise TypeError(f"Expected {what} as text, not {type(value).__name__}.")
    if len(value) > _LONGEST or (match := re.fullmatch(pattern, value, re.ASCII)) is None:
        raise ArgumentError(f"{value[:200]!r} is not {what}. {fix}")
    return match


def statuses(given: str | Iterable[str]) -> list[str]:
    wanted = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    if not wanted or any(status not in STATUSES for status in wanted):
        raise ArgumentError(f"status= takes one or more of {', '.join(STATUSES)}, not {wanted!r}.")
    return wanted


def aware(time: datetime) -> datetime:
    if not isinstance(time, datetime):
        raise TypeError(f"A start time is a datetime, not {type(time).__name__}.")
    if time.utcoffset() is None:
        raise ArgumentError(f"The time {time} has no time zone. Give it one, as in datetime.now(UTC).")
    return time


@dataclass(frozen=True)
class JsonText:
    """JSON to send as it is. Reading and writing it again would round its numbers."""

    text: str
    class_name: str | None = None
    """For a message, which of the inbox's classes it is."""


def to_json(value: Any) -> str:
    return value.text if isinstance(value, JsonText) else external_codec(UNDECLARED, None).encode(value)


def execution_input(payload: Any) -> bytes:
    return _within(to_json(payload), ASYNC_PAYLOAD_BYTES, "The input")


def message(body: Any, message_id: str | None) -> tuple[str, str]:
    """Its id, and its text."""
    chosen, text = uuid.uuid4().hex if message_id is None else message_id, to_json(body)
    class_name = body.class_name if isinstance(body, JsonText) else class_name_of(body)
    try:
        return chosen, messages.write_message(chosen, text, class_name)
    except (SerializationError, ValueError) as error:
        raise ArgumentError(str(error)) from None


def answer(value: Any) -> bytes:
    """Text is sent as it is, None as an empty answer, and any other value as JSON."""
    if value is not None and not isinstance(value, str):
        value = to_json(value)
    return _within(value or "", PAYLOAD_BYTES, "The answer")


def reason(text: str | None) -> bytes:
    if not isinstance(text, str | None):
        raise TypeError(f"A cancellation reason is text, not {type(text).__name__}. Pass str(reason).")
    return _within(text or "", PAYLOAD_BYTES, "The reason")


def error_object(message: str | None, error_type: str | None = None, data: str | None = None) -> dict[str, str]:
    given = {"ErrorMessage": message, "ErrorType": error_type, "ErrorData": data}
    error = {key: value for key, value in given.items() if value is not None}
    for key, value in error.items():
        if not isinstance(value, str):
            raise TypeError(f"The {key} is text, not {type(value).__name__}. Pass it through str() or json.dumps().")
    _within(json.dumps(error, ensure_ascii=False), ERROR_BYTES, "The error")
    return error


def _within(text: str, limit: int, what: str) -> bytes:
    try:
        data = text[: limit + 1].encode()
    except UnicodeEncodeError as error:
        raise ArgumentError(f"{what} is not valid Unicode (at character {error.start}). Send UTF-8 text.") from None
    if len(data) > limit:
        raise ArgumentError(
            f"{what} is over the service's limit of {limit:,} bytes. "
            "Keep the data elsewhere, such as in S3, and pass its key."
        )
    return data
