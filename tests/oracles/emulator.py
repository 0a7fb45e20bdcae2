"""AWS's emulator, and the two things it lacks: a Lambda that runs handlers, and a record of the SDK's calls."""

import json
import logging
import os
import threading
import uuid
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock
from urllib.parse import unquote

import boto3
import urllib3
from aws_durable_execution_sdk_python_testing.child_dispatcher import FunctionConfigs
from aws_durable_execution_sdk_python_testing.runner import WebRunner, WebRunnerConfig
from aws_durable_execution_sdk_python_testing.web.server import WebServiceConfig

from tests.serving.harness import PATIENCE_SECONDS, environment, eventually

SETTINGS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "secret/of+testing",
    "AWS_SESSION_TOKEN": "as/Lambda+gives==",
    "AWS_DEFAULT_REGION": "us-west-2",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
PAGE_BYTES = 16
"""Small, so that most replays have to ask for further pages."""
BACKLOG = 128


@dataclass
class Call:
    """One of the SDK's requests, and the emulator's answer."""

    method: str
    target: str
    headers: Message
    body: bytes
    status: int
    reply: bytes

    @property
    def arn(self):
        return unquote(self.target.split("/")[3])

    @property
    def updates(self):
        return json.loads(self.body)["Updates"] if self.body else []


@dataclass
class Run:
    """What was seen of one execution."""

    calls: list = field(default_factory=list)
    logs: list = field(default_factory=list)
    crashes: list = field(default_factory=list)
    suspended: threading.Event = field(default_factory=threading.Event)
    replied: threading.Event = field(default_factory=threading.Event)
    summary: dict = None
    history: list = None

    @property
    def updates(self):
        return [update for call in self.calls for update in call.updates]

    @property
    def refusals(self):
        return [(call.status, call.reply) for call in self.calls if call.status != 200]


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = self.server.invoke if self.path.startswith("/2015-03-31/") else self.server.relay
        status, headers, reply = route(self, body)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = serve

    def log_message(self, *args):
        pass


class _Logs(logging.Handler):
    def __init__(self, emulator):
        super().__init__()
        self._emulator = emulator

    def emit(self, record):
        self._emulator.run(getattr(record, "executionArn", None)).logs.append(record.getMessage())


class Emulator(ThreadingHTTPServer):
    """The emulator sends its Invokes here, and the SDK its calls, which are passed on as they are.

    `meddlers` may change a function's checkpoint replies, to play a fault that the emulator never has.
    """

    request_queue_size = BACKLOG

    def __init__(self, functions, meddlers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._functions = functions
        self._meddlers = meddlers
        self._function_of = {}
        self._runs = defaultdict(Run)
        self._lock = threading.Lock()

    def run(self, arn):
        with self._lock:
            return self._runs[arn]

    @contextmanager
    def running(self, variables):
        config = WebRunnerConfig(
            WebServiceConfig("127.0.0.1", 0, logging.WARNING),
            lambda_endpoint=self.url,
            local_runner_endpoint=self.url,
            max_invocation_page_bytes=PAGE_BYTES,
            function_configs=FunctionConfigs.from_dict({name: {"DurableConfig": {}} for name in self._functions}),
        )
        variables = environment({**SETTINGS, **variables, "AWS_ENDPOINT_URL": self.url})
        with self, ExitStack() as stack:
            stack.enter_context(mock.patch.dict("os.environ", variables, clear=True))
            stack.enter_context(mock.patch("boto3.DEFAULT_SESSION", None))  # the emulator would leave one behind
            stack.enter_context(mock.patch.object(logging.getLogger("durable_execution"), "handlers", [_Logs(self)]))
            runner = WebRunner(config)
            runner.start()
            stack.callback(runner._scheduler._loop.close)  # which it leaves open, and a warning fails the tests
            stack.callback(runner.stop)
            service = runner._server  # nothing public tells its port
            service.socket.listen(BACKLOG)
            url = f"http://127.0.0.1:{service.server_port}"
            self._pool = stack.enter_context(urllib3.connection_from_url(url, maxsize=BACKLOG, retries=False))
            self.client = stack.enter_context(closing(boto3.client("lambda", endpoint_url=url)))
            for server in (self, service):
                threading.Thread(target=server.serve_forever, args=(0.05,)).start()
                stack.callback(server.shutdown)
            yield self

    def start(self, function, payload):
        request = {
            "AccountId": "123456789012",
            "FunctionName": function,
            "FunctionQualifier": "$LATEST",
            "ExecutionName": str(uuid.uuid4()),
            "ExecutionTimeoutSeconds": 900,
            "ExecutionRetentionPeriodDays": 1,
            "Input": json.dumps(payload),
        }
        response = self._pool.request("POST", "/start-durable-execution", json=request)
        assert response.status == 201, response.data
        return response.json()["ExecutionArn"]

    def history(self, arn):
        pages = self.client.get_paginator("get_durable_execution_history")
        return pages.paginate(DurableExecutionArn=arn, IncludeExecutionData=True).build_full_result()["Events"]

    def finish(self, arn):
        run = self.run(arn)
        assert run.replied.wait(PATIENCE_SECONDS), (run.crashes, run.refusals, run.updates)

        def closed():
            run.summary = self.client.get_durable_execution(DurableExecutionArn=arn)
            return run.summary["Status"] != "RUNNING"

        eventually(closed)
        run.history = self.history(arn)
        return run

    def invoke(self, request, body):
        function, event = unquote(request.path.split("/")[3]).partition(":")[0], json.loads(body)
        self._function_of[event["DurableExecutionArn"]] = function
        run = self.run(event["DurableExecutionArn"])
        context = SimpleNamespace(aws_request_id=str(uuid.uuid4()), get_remaining_time_in_millis=lambda: 900_000)
        try:
            reply = self._functions[function](event, context)
        except Exception as error:
            run.crashes.append(error)
            return 200, {"X-Amz-Function-Error": "Unhandled"}, json.dumps({"errorMessage": str(error)}).encode()
        (run.suspended if reply["Status"] == "PENDING" else run.replied).set()
        return 200, {}, json.dumps(reply).encode()

    def relay(self, request, body):
        response = self._pool.urlopen(request.command, request.path, body or None, dict(request.headers))
        call = Call(request.command, request.path, request.headers, body, response.status, response.data)
        self.run(call.arn).calls.append(call)
        meddler = self._meddlers.get(self._function_of[call.arn])
        if meddler and body and call.status == 200:
            status, reply = meddler(call.updates, response.json())
            return status, {}, json.dumps(reply).encode()
        return call.status, {name: value for name, value in response.headers.items() if "amzn" in name}, call.reply
