"""A hand-driven client of the local service, which holds every reply against botocore's model."""

from contextlib import contextmanager

import pytest

from durable_execution.local.service import LocalService
from durable_execution.protocol.transport import ServiceError
from tests.local.model import check_shape

T0 = 1_800_000_000
ERROR = {"ErrorType": "Boom", "ErrorMessage": "it broke", "ErrorData": "{}", "StackTrace": ["line 1"]}
PENDING = {"Status": "PENDING"}


def update(kind, action, id="a", **members):
    return {"Id": id, "Type": kind, "Action": action, **members}


def step(action, id="a", **members):
    return update("STEP", action, id, **members)


def retry(id="a", delay=5, **members):
    return step("RETRY", id, StepOptions={"NextAttemptDelaySeconds": delay}, **members)


def context(action, id="a", **members):
    return update("CONTEXT", action, id, **members)


def wait(id="a", seconds=5, **members):
    return update("WAIT", "START", id, WaitOptions={"WaitSeconds": seconds}, **members)


def callback(id="a", timeout=0, heartbeat=0, **members):
    options = {"TimeoutSeconds": timeout, "HeartbeatTimeoutSeconds": heartbeat}
    return update("CALLBACK", "START", id, CallbackOptions=options, **members)


def invoke(id="a", function="target:1", options=None, **members):
    options = {"FunctionName": function, **(options or {})}
    return update("CHAINED_INVOKE", "START", id, ChainedInvokeOptions=options, **members)


def ids(operations):
    return [operation["Id"] for operation in operations]


@contextmanager
def refused(match=None, status=400, code="InvalidParameterValueException"):
    with pytest.raises(ServiceError, match=match) as caught:
        yield
    assert (caught.value.status, caught.value.code) == (status, code)


def outside_model(match=None):
    return refused(match, code="ValidationException")


class Driver:
    """One execution, whose id is `root`, in its first invocation."""

    def __init__(self, payload='"in"', **start):
        self.now = T0
        self.service = LocalService(lambda: self.now)
        self.arn = self.service.start_execution("orders", payload, execution_id="root", **start)
        self.begin()

    def begin(self):
        self.invocation = self.service.begin_invocation(self.arn)
        self.token = self.invocation.event["CheckpointToken"]
        return self.invocation.event

    def end(self, reply=PENDING):
        self.service.end_invocation(self.invocation, reply=reply)

    def crash(self):
        self.service.end_invocation(self.invocation, error=ERROR)

    def checkpoint(self, *updates, **members):
        reply = self.service.checkpoint(self.arn, {"CheckpointToken": self.token, "Updates": list(updates), **members})
        check_shape(reply, "CheckpointDurableExecutionResponse")
        self.token = reply.get("CheckpointToken", self.token)
        return reply

    def send(self, *updates):
        return self.read(self.checkpoint(*updates)["NewExecutionState"])

    def read(self, page):
        operations = list(page["Operations"])
        while page.get("NextMarker"):
            page = self.service.get_state(self.arn, self.token, page["NextMarker"])
            check_shape(page, "GetDurableExecutionStateResponse")
            operations += page["Operations"]
        return operations

    def open_callback(self, *args, **members):
        return self.send(callback(*args, **members))[-1]["CallbackDetails"]["CallbackId"]

    def advance(self, seconds):
        self.now += seconds
        self.service.fire_due()

    def operation(self, id="a"):
        return next(operation for operation in self.service.operations(self.arn) if operation["Id"] == id)

    @property
    def runnable(self):
        return self.arn in self.service.runnable()

    @property
    def status(self):
        return self.service.status(self.arn)

    @property
    def description(self):
        description = self.service.describe(self.arn)
        check_shape(description, "GetDurableExecutionResponse")
        return description

    @property
    def history(self):
        events = self.service.history(self.arn)
        check_shape({"Events": events}, "GetDurableExecutionHistoryResponse")
        return events

    @property
    def event_types(self):
        return [event["EventType"] for event in self.history]

    @property
    def details(self):
        return [(event["EventType"], event[event["EventType"] + "Details"]) for event in self.history]
