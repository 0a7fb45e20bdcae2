"""Calls to a server of the functions in app/. Every reply is held against botocore's model."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from tests.local.model import check_shape, shape_for
from tests.serving.harness import Server, eventually

TEMPLATE = Path(__file__).parent / "app" / "template.yaml"
INVALID = "InvalidParameterValueException"
VALIDATION = "ValidationException"


def _check_reply(http_response, model, **_):
    if http_response.status_code >= 400:
        code = http_response.headers["x-amzn-ErrorType"]
        if code == VALIDATION:  # AWS answers with it, although its model does not have it
            assert http_response.status_code == 400
            return
        assert code in {shape.name for shape in model.error_shapes} | {"RequestTooLargeException"}
        assert json.loads(http_response.content).keys() - {"__type"} <= shape_for(code).members.keys()
    elif model.name != "Invoke":
        assert http_response.status_code == model.http["responseCode"]
        if model.output_shape is not None:
            check_shape(json.loads(http_response.content), model.output_shape.name)


@contextmanager
def serving(*args, **options):
    with Server("--template", TEMPLATE, *args, **options) as server:
        server.client().meta.events.register("after-call.lambda", _check_reply)
        yield server
        assert "durable_execution/local" not in server.output(), "the server printed a traceback"


@contextmanager
def refused(code, match=None):
    with pytest.raises(ClientError, match=match) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code


def call(server, function, payload=None, **options):
    """The reply to a synchronous Invoke, with its payload decoded."""
    reply = server.client().invoke(FunctionName=function, Payload=json.dumps(payload), **options)
    return {**reply, "Payload": json.loads(reply["Payload"].read() or "null")}


def start(server, function, payload=None, **options):
    reply = call(server, function, payload, InvocationType="Event", **options)
    assert reply["StatusCode"] == 202
    return reply.get("DurableExecutionArn")


def describe(server, arn):
    return server.client().get_durable_execution(DurableExecutionArn=arn)


def ended(server, arn):
    eventually(lambda: "EndTimestamp" in describe(server, arn))
    return describe(server, arn)


def history(server, arn, **options):
    pages = server.client().get_paginator("get_durable_execution_history")
    return pages.paginate(DurableExecutionArn=arn, **{"IncludeExecutionData": True, **options}).build_full_result()[
        "Events"
    ]


def event_types(server, arn):
    return [event["EventType"] for event in history(server, arn)]


class Held:
    """The test's end of a function that waits in `hold`."""

    def __init__(self, parent):
        self.folder = tempfile.mkdtemp(dir=parent)

    def arrival(self):
        path = Path(self.folder, "call")
        eventually(path.exists)
        self.call = json.loads(path.read_text())
        path.unlink()
        return self.call

    def reply(self, value):
        draft = Path(self.folder, "answer")
        draft.write_text(json.dumps(value))
        draft.rename(draft.with_name("reply"))


class Puppet(Held):
    """An execution for which the test plays the SDK."""

    def __init__(self, server, parent, **options):
        super().__init__(parent)
        self.server = server
        self.arn = start(server, "Puppet:$LATEST", self.folder, **options)
        self.which = {"DurableExecutionArn": self.arn}

    def invoked(self):
        """Waits for the next invocation, and gives its operations by id."""
        event = self.arrival()["event"]
        self.token = event["CheckpointToken"]
        return {operation["Id"]: operation for operation in event["InitialExecutionState"]["Operations"][1:]}

    def checkpoint(self, *updates, **options):
        client = self.server.client()
        reply = client.checkpoint_durable_execution(
            **self.which, CheckpointToken=self.token, Updates=updates, **options
        )
        self.token = reply.get("CheckpointToken")
        return reply["NewExecutionState"]["Operations"]

    def suspend(self):
        before = event_types(self.server, self.arn).count("InvocationCompleted")
        self.reply({"Status": "PENDING"})
        eventually(lambda: event_types(self.server, self.arn).count("InvocationCompleted") > before)

    def finish(self, result='"done"'):
        self.reply({"Status": "SUCCEEDED", "Result": result})
        return ended(self.server, self.arn)
