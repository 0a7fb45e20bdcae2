"""How functions, executions, callbacks and invocations are named."""

import base64
import hashlib
import re
import reprlib
import uuid
from typing import Any

from durable_execution.local.refusals import invalid, outside_model
from durable_execution.protocol.qualifiers import is_alias

REGION = "us-east-1"
ACCOUNT = "123456789012"

_FUNCTION = re.compile(
    r"(?:arn:(?:aws[a-zA-Z-]*)?:lambda:)?(?:(?P<region>[a-z]+(?:-[a-z]+)+-[0-9]):(?=[0-9]{12}:|function:))?"
    r"(?:(?P<account>[0-9]{12}):)?(?:function:)?"
    r"(?P<name>[\w.-]+)(?::(?P<qualifier>\$LATEST(?:\.PUBLISHED)?|[\w-]+))?",
    re.ASCII,
)
_EXECUTION = re.compile(
    r"arn:[a-zA-Z0-9-]+:lambda:[a-zA-Z0-9-]+:[0-9]{12}:function:[\w-]+:(?:\$LATEST(?:\.PUBLISHED)?|[0-9]+)"
    r"/durable-execution/[\w-]+/[\w-]+",
    re.ASCII,
)
_CALLBACK_ID = re.compile(r"[A-Za-z0-9+/]{43}=")


def split_function(function: Any, what: str) -> tuple[str, str | None]:
    """The name and qualifier in a function's name, `name:qualifier` or ARN."""
    parts = _FUNCTION.fullmatch(function) if isinstance(function, str) and len(function) <= 256 else None
    if parts is None:
        raise outside_model(
            f"{what} must be a function's name or ARN of up to 256 characters, not {reprlib.repr(function)}."
        )
    if parts["region"] not in (None, REGION) or parts["account"] not in (None, ACCOUNT):
        raise invalid(f"{what} must be in account {ACCOUNT} and Region {REGION}, but {function} is not.")
    return parts["name"], parts["qualifier"]


def function_arn(function: Any, what: str) -> str:
    """The versioned ARN for a function's name, `name:qualifier` or ARN."""
    name, qualifier = split_function(function, what)
    version = qualifier or "$LATEST"
    if is_alias(version):
        version = "1"  # an execution's ARN never holds an alias
    # FunctionName allows dots; the pattern of an execution's ARN does not.
    return f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name.replace('.', '-')}:{version}"


def check_execution_arn(arn: str) -> str:
    if len(arn) > 1024 or not _EXECUTION.fullmatch(arn):
        raise outside_model(f"DurableExecutionArn must be an execution's ARN, not {reprlib.repr(arn)}.")
    return arn


def check_callback_id(given: str) -> None:
    if not _CALLBACK_ID.fullmatch(given):
        raise invalid(f"Invalid callback id {reprlib.repr(given)}. Send the id as the workflow gave it out.")


# The rest derive from the execution's ARN, so that a seeded test repeats exactly.


def callback_id(arn: str, operation_id: str) -> str:
    return base64.b64encode(hashlib.sha256(f"{arn}/{operation_id}".encode()).digest()).decode()


def checkpoint_token(execution_id: str, serial: int) -> str:
    return base64.b64encode(f"{execution_id}:{serial}".encode()).decode()


def request_id(arn: str, invocation_number: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{arn}/{invocation_number}"))
