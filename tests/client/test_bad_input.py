"""What the service would refuse is refused before any call."""

from datetime import datetime

import boto3
import pytest

from durable_execution import SerializationError
from durable_execution.client import DurableClient
from durable_execution.testing import CloudRunner

from . import workflows
from .stubs import ARN, Service

MISUSES = {
    "not an execution's ARN": (ValueError, lambda client: client.describe(ARN.partition("/")[0])),
    r"single quotes around \$LATEST": (ValueError, lambda client: client.wait(ARN.replace("$LATEST", ""))),
    "ARN as text, not NoneType": (TypeError, lambda client: client.stop(None)),
    "not a function's name": (ValueError, lambda client: client.start("orders:")),
    "1 to 64": (ValueError, lambda client: client.start("orders", name="order 1")),
    "'' is not an execution's name": (ValueError, lambda client: client.start("orders", name="")),
    "input is over .* 1,048,576 bytes": (ValueError, lambda client: client.start("orders", "x" * 2**20)),
    "Cannot serialize": (SerializationError, lambda client: client.start("orders", object())),
    "one or more of RUNNING": (ValueError, lambda client: client.list("orders", status="DONE")),
    "no time zone": (ValueError, lambda client: client.list("orders", started_after=datetime(2030, 1, 1))),
    "timeout= must be": (ValueError, lambda client: client.wait(ARN, timeout=-1)),
    "not a callback's id": (ValueError, lambda client: client.heartbeat_callback("")),
    "answer is over": (ValueError, lambda client: client.succeed_callback("Y2I=", "é" * (2**17 + 1))),
    "not valid Unicode": (ValueError, lambda client: client.cancel(ARN, "\udcff")),
    "reason is text": (TypeError, lambda client: client.cancel(ARN, 5)),
    "ErrorData is text": (TypeError, lambda client: client.fail_callback("Y2I=", data={})),
    "error is over": (ValueError, lambda client: client.stop(ARN, "x" * 2**15)),
    "either client= or those": (TypeError, lambda _: DurableClient(boto3.client("lambda"), region="eu-west-1")),
    "must be a boto3 Lambda client": (TypeError, lambda _: DurableClient("http://127.0.0.1:9")),
    "use LocalRunner": (TypeError, lambda _: CloudRunner(workflows.echo)),
}


@pytest.mark.parametrize("message", MISUSES)
def test_a_bad_argument_is_named(monkeypatch, message):
    service = Service(monkeypatch)
    kind, call = MISUSES[message]

    with pytest.raises(kind, match=message):
        call(service.client)

    assert service.calls == []


def test_an_invoke_that_starts_no_execution_is_reported(monkeypatch):
    service = Service(monkeypatch)
    service.replies("invoke", {"StatusCode": 202})

    with pytest.raises(ValueError, match="needs a DurableConfig"):
        service.client.start("plain")


@pytest.mark.parametrize(
    ("function", "qualifier"),
    [
        ("my-function", "live"),
        ("app-v-1", "7"),
        ("123456789012:function:orders", "$LATEST.PUBLISHED"),
        ("arn:aws-cn:lambda:cn-north-1:123456789012:function:orders", "live"),
    ],
)
def test_a_qualifier_is_told_from_the_function(monkeypatch, function, qualifier):
    service = Service(monkeypatch)
    service.replies("invoke", *[{"DurableExecutionArn": ARN}] * 2)

    service.client.start(f"{function}:{qualifier}")
    service.client.start(function)

    assert (service.sent("FunctionName"), service.sent("Qualifier")) == ([function] * 2, [qualifier, "$LATEST"])
