"""A boto3 client with canned replies, and a clock that only sleeping moves."""

from datetime import UTC, datetime

import boto3
from botocore.stub import Stubber

from durable_execution.client import DurableClient, pacing

ARN = "arn:aws:lambda:us-east-1:123456789012:function:orders:$LATEST/durable-execution/order-1/id-1"
START = datetime(2030, 1, 1, tzinfo=UTC)


def summary(status="RUNNING", **members):
    identity = {"DurableExecutionArn": ARN, "DurableExecutionName": "order-1", "FunctionArn": ARN.partition("/")[0]}
    return {**identity, "StartTimestamp": START, "Status": status, **members}


def event(number, kind, **members):
    return {"EventId": number, "EventType": kind, "EventTimestamp": START, **members}


class Service:
    def __init__(self, monkeypatch):
        self.now = 0.0
        self.calls = []
        """The time and the parameters of each call."""
        monkeypatch.setattr(pacing, "monotonic", lambda: self.now)
        monkeypatch.setattr(pacing, "sleep", self._sleep)
        monkeypatch.setattr(pacing, "_pacers", {})
        self.boto = boto3.client("lambda")
        self.boto.meta.events.register("provide-client-params", self._record)
        self.stubber = Stubber(self.boto)
        self.stubber.activate()
        self.client = DurableClient(self.boto)

    def replies(self, method, *replies):
        """A number stands for an error with that HTTP status."""
        codes = {403: "AccessDeniedException", 404: "ResourceNotFoundException", 429: "TooManyRequestsException"}
        for reply in replies:
            if isinstance(reply, int):
                self.stubber.add_client_error(method, codes.get(reply, "ServiceException"), http_status_code=reply)
            else:
                self.stubber.add_response(method, reply)

    @property
    def times(self):
        return [time for time, _ in self.calls]

    def sent(self, parameter):
        return [parameters.get(parameter) for _, parameters in self.calls]

    def _sleep(self, seconds):
        self.now += seconds

    def _record(self, params, **_):
        self.calls.append((self.now, dict(params)))
