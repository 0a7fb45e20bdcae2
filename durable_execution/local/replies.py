"""Reads what a handler returned."""

import reprlib
from typing import NamedTuple

from durable_execution.local import values
from durable_execution.local.records import ErrorObject
from durable_execution.local.refusals import invalid
from durable_execution.protocol import limits

_MEMBERS = {
    "SUCCEEDED": frozenset({"Status", "Result"}),
    "FAILED": frozenset({"Status", "Error"}),
    "PENDING": frozenset({"Status"}),
}


class Reply(NamedTuple):
    status: str
    result: str | None
    error: ErrorObject | None


def read_reply(wire: object, result_limit: int) -> Reply:
    if not isinstance(wire, dict) or wire.get("Status") not in tuple(_MEMBERS):
        raise invalid(
            "A durable function must return an object whose Status is SUCCEEDED, FAILED or PENDING, "
            f"not {reprlib.repr(wire)}."
        )
    status = wire["Status"]
    members = {key: value for key, value in wire.items() if value is not None}
    values.structure(members, f"A {status} reply", _MEMBERS[status])
    values.payload_size(members.get("Result"), "The execution's Result", result_limit)
    error = values.error(members.get("Error"), "The execution's Error")
    if (size := values.json_size(members)) > limits.REPLY_BYTES:
        raise invalid(
            f"The reply is {size} bytes, over the limit of {limits.REPLY_BYTES} bytes. "
            "Send a result this large in an EXECUTION update."
        )
    return Reply(status, members.get("Result"), error)
