"""How functions, executions, callbacks and invocations are named."""

from __future__ import annotations

import base64
import hashlib
import re
import reprlib
import uuid
from typing import Any

from durable_execution.local.refusals import invalid

REGION = "us-east-1"
ACCOUNT = "123456789012"

_FUNCTION = re.compile(
    r"(?:arn:(?:aws[a-zA-Z-]*)?:lambda:)?(?:(?P<region>[a-z]+(?:-[a-z]+)+-[0-9]):(?=[0-9]{12}:|function:))?"
    r"(?:(?P<account>[0-9]{12}):)?(?:function:)?"
    r"(?P<name>[\w.-]+)(?::(?P<qualifier>\$LATEST(?:\.PUBLISHED)?|[\w-]+))?",
    re.ASCII,
)


def split_function(function: Any, what: str) -> tuple[str, str | None]:
    """The name and qualifier in a function's name, `name:qualifier` or ARN."""
    parts = _FUNCTION.fullmatch(function) if isinstance(function, str) and len(function) <= 256 else None
    if parts is None:
        raise invalid(f"{what} must be a function's name or ARN of up to 256 characters, not {reprlib.repr(function)}.")
    if parts["region"] not in (None, REGION) or parts["account"] not in (None, ACCOUNT):
        raise invalid(f"{what} must be in account {ACCOUNT} and Region {REGION}, but {function} is not.")
    return parts["name"], parts["qualifier"]


def function_arn(function: Any, what: str) -> str:
    """The versioned ARN for a function's name, `name:qualifier` or ARN."""
    name, qualifier = split_function(function, what)
    version = qualifier or "$LATEST"
    if not version.isdigit() and not version.startswith("$"):
        version = "1"  # an execution's ARN never holds an alias
    # FunctionName allows dots; the pattern of an execution's ARN does not.
    return f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name.replace('.', '-')}:{version}"


def version_of(arn: str) -> str:
    """The function version in a function's or an execution's ARN."""
    return arn.rpartition(":")[2].partition("/")[0]


# The rest derive from the execution's ARN, so that a seeded test repeats exactly.


def callback_id(arn: str, operation_id: str) -> str:
    return base64.b64encode(hashlib.sha256(f"{arn}/{operation_id}".encode()).digest()).decode()


def checkpoint_token(execution_id: str, serial: int) -> str:
    return base64.b64encode(f"{execution_id}:{serial}".encode()).decode()


def request_id(arn: str, invocation_number: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{arn}/{invocation_number}"))
