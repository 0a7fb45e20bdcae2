"""Lambda's side of a handler whose calls go over loopback HTTP."""

import json
import time
from functools import cache, partial
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
import pytest
from botocore.config import Config

from durable_execution import durable_execution
from durable_execution.local.service import LocalService
from durable_execution.protocol.transport import ServiceError
from tests.protocol.server import Server, answer

_session = cache(boto3.Session)  # loading the API model takes longer than most tests


class Lambda:
    """Invokes handlers, and answers their calls from a `LocalService`."""

    def __init__(self, server):
        self.skipped = 0
        self.remaining_ms = lambda: 900_000
        self.service = LocalService(lambda: time.time() + self.skipped)
        self.server = server
        self.before_reply = lambda request, reply: reply
        server.replies.append(self._serve)

    def start(self, payload=None):
        self.arn = self.service.start_execution("orders", json.dumps(payload))

    def invoke(self, handler):
        invocation = self.service.begin_invocation(self.arn)
        context = SimpleNamespace(aws_request_id=invocation.request_id, get_remaining_time_in_millis=self.remaining_ms)
        reply = json.loads(json.dumps(handler(json.loads(json.dumps(invocation.event)), context)))
        self.service.end_invocation(invocation, reply=reply)
        return reply

    def skip(self, seconds):
        self.skipped += seconds
        self.service.fire_due()

    def _serve(self, connection):
        self.server.replies.append(self._serve)
        request = connection.request_seen
        url = urlsplit(request.target)
        arn, query = unquote(url.path.split("/")[3]), dict(parse_qsl(url.query))
        try:
            if request.method == "POST":
                body = self.service.checkpoint(arn, json.loads(request.body), request_bytes=len(request.body))
            else:
                body = self.service.get_state(arn, query["CheckpointToken"], query["Marker"], int(query["MaxItems"]))
            reply = answer(200, body)
        except ServiceError as error:
            reply = answer(error.status, {"message": error.message}, {"x-amzn-ErrorType": error.code})
        self.before_reply(request, reply)(connection)


@pytest.fixture(name="aws")
def aws_fixture(monkeypatch):
    with Server() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        aws = Lambda(server)
        aws.start("café")
        yield aws


@pytest.fixture(params=["default transport", "client"], name="durable")
def durable_fixture(request, aws):
    if request.param == "default transport":
        yield durable_execution
    else:
        client = _session().client("lambda", config=Config(retries={"total_max_attempts": 1}))
        yield partial(durable_execution, client=client)
        client.close()


def succeeded(value):
    return {"Status": "SUCCEEDED", "Result": json.dumps(value, separators=(",", ":"))}
