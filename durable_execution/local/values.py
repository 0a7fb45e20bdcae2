"""Checks of single values against the API's patterns and limits. `what` names the value in the refusal."""

import json
import re
import reprlib
from collections.abc import Callable, Set
from typing import Any

from durable_execution.local.records import ErrorObject, Json, copy_error
from durable_execution.local.refusals import invalid, outside_model
from durable_execution.protocol import limits

Check = Callable[[Any, str], Any]
"""Returns the value, or raises the refusal."""

_ERROR_MEMBERS = frozenset({"ErrorType", "ErrorMessage", "ErrorData", "StackTrace"})
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def text(characters: str, shortest: int, longest: int) -> Check:
    matches = re.compile(f"{characters}{{{shortest},{longest}}}", re.DOTALL).fullmatch

    def check(value: Any, what: str) -> Any:
        if not isinstance(value, str) or not matches(value):
            raise outside_model(f"{what} must be {shortest} to {longest} of {characters}, not {reprlib.repr(value)}.")
        return value

    return check


def integer(least: int, most: int) -> Check:
    def check(value: Any, what: str) -> Any:
        if type(value) is not int or not least <= value <= most:
            raise outside_model(f"{what} must be an integer from {least} to {most}, not {reprlib.repr(value)}.")
        return value

    return check


def one_of(*choices: str) -> Check:
    def check(value: Any, what: str) -> Any:
        if value not in choices:
            raise outside_model(f"{what} must be one of {', '.join(choices)}, not {reprlib.repr(value)}.")
        return value

    return check


def boolean(value: Any, what: str) -> Any:
    if not isinstance(value, bool):
        raise invalid(f"{what} must be true or false, not {reprlib.repr(value)}.")
    return value


identifier = text("[A-Za-z0-9_-]", 1, 64)
client_token = text("[!-~]", 1, 64)
tenant_id = text("[A-Za-z0-9._:/=+@ -]", 1, 256)
reason = text(".", 0, 1024)
duration = integer(1, limits.DELAY_SECONDS)


def structure(value: Any, what: str, members: Set[str]) -> Json:
    if not isinstance(value, dict):
        raise invalid(f"{what} must be an object, not {reprlib.repr(value)}.")
    if not value.keys() <= members:
        unknown = next(key for key in value if key not in members)
        raise invalid(f"{what} has no member {reprlib.repr(unknown)}. Its members are {', '.join(sorted(members))}.")
    return value


def payload_size(value: Any, what: str, limit: int) -> int:
    if value is None:
        return 0
    if not isinstance(value, str):
        raise invalid(f"{what} must be a string, not {reprlib.repr(value)}.")
    size = limits.utf8_size(value)
    if size > limit:
        raise invalid(f"{what} is {size} bytes, over the limit of {limit} bytes.")
    return size


def json_size(value: object) -> int:
    """The size of the shortest JSON text for `value`."""
    return limits.utf8_size(_encode(value))


def error(value: Any, what: str) -> ErrorObject | None:
    """A private copy of an ErrorObject."""
    if value is None:
        return None
    members = {key: member for key, member in structure(value, what, _ERROR_MEMBERS).items() if member is not None}
    for key, member in members.items():
        if key != "StackTrace":
            if not isinstance(member, str):
                raise invalid(f"{what}.{key} must be a string, not {reprlib.repr(member)}.")
        elif not isinstance(member, list) or not all(isinstance(line, str) for line in member):
            raise invalid(f"{what}.StackTrace must be a list of strings, not {reprlib.repr(member)}.")
    if (size := json_size(members)) > limits.ERROR_BYTES:
        raise invalid(f"{what} is {size} bytes as JSON, over the limit of {limits.ERROR_BYTES} bytes.")
    return copy_error(members)


def cut_error(crash: ErrorObject) -> ErrorObject:
    """A private copy of a function's own error. No call can be refused for its size, so a large one is cut down."""
    if json_size(crash) <= limits.ERROR_BYTES:
        return error(crash, "The error") or {}
    # JSON takes up to 6 bytes for a character, and two members are kept.
    longest = limits.ERROR_BYTES // 16
    return {key: crash[key][:longest] for key in ("ErrorType", "ErrorMessage") if crash.get(key) is not None}
