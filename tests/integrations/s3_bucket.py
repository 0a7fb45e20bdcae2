"""A bucket on moto, whose calls a test can count, hold up or spoil."""

import asyncio
import io
import os
import threading
from contextlib import closing
from functools import cache

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from moto import mock_aws
from urllib3 import HTTPResponse

from durable_execution import durable_execution
from durable_execution.integrations.s3 import S3Offload
from durable_execution.testing import LocalRunner

NAME = "results"
LARGE = "x" * 300_000
_PATIENCE = 20


class Gate:
    """Holds up a call to S3."""

    def __init__(self):
        self._reached = threading.Event()
        self._opened = threading.Event()
        self.open = self._opened.set
        self.passed = self.stuck = False

    def __call__(self):
        self._reached.set()
        self.stuck = not self._opened.wait(_PATIENCE)
        self.passed = True

    async def reached(self):
        assert await asyncio.to_thread(self._reached.wait, _PATIENCE)


def refusal(status, code):
    def answer():
        body = f"<Error><Code>{code}</Code><Message>Refused</Message></Error>".encode()
        return AWSResponse("", status, {}, HTTPResponse(io.BytesIO(body), preload_content=False))

    return answer


class Bucket:
    def __init__(self, admin, client):
        self.admin = admin
        self.client = client
        self.calls = []
        self._upsets = {"PutObject": [], "GetObject": []}
        self._gates = []
        client.meta.events.register("before-send.s3", self._before_send)

    def _before_send(self, event_name, **_):
        self.calls.append(call := event_name.rpartition(".")[2])
        return self._upsets[call].pop(0)() if self._upsets[call] else None

    def offload(self, **options):
        return S3Offload(NAME, client=self.client, **options)

    def runner(self, workflow, threshold=1000, **options):
        """With the bucket as the handler's default serializer."""
        return LocalRunner(durable_execution(workflow, serializer=self.offload(threshold=threshold), **options))

    def upset(self, call, action):
        """`action` runs before the next such call, and may raise or answer in its place."""
        self._upsets[call].append(action)

    def gate(self, call):
        self._gates.append(gate := Gate())
        self.upset(call, gate)
        return gate

    def open_gates(self):
        for gate in self._gates:
            gate.open()
        assert not any(gate.stuck for gate in self._gates)

    def objects(self):
        return [found["Key"] for found in self.admin.list_objects_v2(Bucket=NAME).get("Contents", [])]


_session = cache(boto3.Session)  # loading S3's model takes longer than most tests


@pytest.fixture(name="bucket")
def bucket_fixture(monkeypatch):
    # moto answers for the closed loopback port, so a call that it missed would go nowhere.
    monkeypatch.setenv("MOTO_S3_CUSTOM_ENDPOINTS", os.environ["AWS_ENDPOINT_URL"])
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        config = Config(retries={"total_max_attempts": 1})
        with closing(_session().client("s3")) as admin, closing(_session().client("s3", config=config)) as client:
            admin.create_bucket(Bucket=NAME)
            bucket = Bucket(admin, client)
            yield bucket
            bucket.open_gates()
            for thread in threading.enumerate():
                if thread.name.startswith("durable-transfer"):
                    thread.join(_PATIENCE)
