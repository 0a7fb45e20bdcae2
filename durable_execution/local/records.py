"""The immutable records that make up an execution's state. Times are whole epoch milliseconds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

Json = dict[str, Any]
ErrorObject = dict[str, Any]


# Slots, as every checkpoint makes and reads these three many times. `frozen` would slow their making.
@dataclass(slots=True)
class Operation:
    """One state of an operation. A change makes a new record, so that pages and history can keep the old one."""

    id: str
    type: str
    status: str
    parent_id: str | None
    name: str | None
    sub_type: str | None
    started_at: int
    options: Json
    """The `...Options` of its latest update."""
    ended_at: int | None = None
    due_at: int | None = None
    """When the service will move it: a wait's end, a step's next attempt or a callback's timeout."""
    attempt: int = 0
    input: str | None = None
    result: str | None = None
    error: ErrorObject | None = None
    callback_id: str | None = None

    @property
    def awaits_service(self) -> bool:
        if self.type == "STEP":
            return self.status == "PENDING"
        return self.status == "STARTED" and self.type in ("WAIT", "CALLBACK", "CHAINED_INVOKE")


@dataclass(slots=True)
class Update:
    """A well-formed member of a checkpoint's `Updates`."""

    id: str
    type: str
    action: str
    parent_id: str | None
    name: str | None
    sub_type: str | None
    payload: str | None
    error: ErrorObject | None
    options: Json
    size: int
    """The bytes that it adds to the execution's storage."""


@dataclass(slots=True)
class Event:
    """An entry of history: the operation as it stood afterwards, or details of an invocation or pause."""

    type: str
    at: int
    operation: Operation | None = None
    details: Json | None = None


class ChainedInvoke(NamedTuple):
    """A call that the execution `arn` wants made to `function`."""

    arn: str
    operation_id: str
    function: str
    payload: str | None
    tenant_id: str | None
    trace_header: str | None = None

    @classmethod
    def of(cls, arn: str, invoke: Operation) -> ChainedInvoke:
        get = invoke.options.get
        return cls(arn, invoke.id, invoke.options["FunctionName"], invoke.input, get("TenantId"), get("XAmznTraceId"))


class Invocation(NamedTuple):
    """A call that the service wants made to an execution's handler."""

    arn: str
    function: str
    request_id: str
    event: Json


def error_object(error_type: str, message: str) -> ErrorObject:
    return {"ErrorType": error_type, "ErrorMessage": message}


def copy_error(error: ErrorObject) -> ErrorObject:
    if "StackTrace" in error:
        return {**error, "StackTrace": list(error["StackTrace"])}
    return dict(error)
