"""On Lambda, initialisation does the first invocation's imports and set-up."""

import json
import os
import subprocess
import sys

import pytest

from tests.protocol.server import ARN, Server, answer

APP = """
import json, sys
from pydantic import BaseModel
from durable_execution import durable_execution

connections = []
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and connections.append(event))

class Order(BaseModel):
    id: str

@durable_execution
async def handler(order: Order, ctx) -> "Later":
    await ctx.wait(60)

class Later(BaseModel):
    pass

class Context:
    def get_remaining_time_in_millis(self):
        return 60_000

at_init, loaded = list(connections), set(sys.modules)
reply = handler(json.loads(sys.argv[1]), Context())
print(json.dumps([at_init, reply, sorted(set(sys.modules) - loaded)]))
"""
EXECUTION = {
    "Id": "abc",
    "Type": "EXECUTION",
    "Status": "STARTED",
    "StartTimestamp": 0,
    "ExecutionDetails": {"InputPayload": '{"id": "A-1"}'},
}
EVENT = {"DurableExecutionArn": ARN, "CheckpointToken": "t", "InitialExecutionState": {"Operations": [EXECUTION]}}


def first_invocation(**variables):
    with Server() as server:
        server.replies.append(answer(200, {}))  # with no token, the invocation ends as PENDING
        environment = {**os.environ, "AWS_ENDPOINT_URL": server.url, **variables}
        output = subprocess.check_output([sys.executable, "-c", APP, json.dumps(EVENT)], env=environment, text=True)
    connections, reply, imported = json.loads(output.splitlines()[-1])
    assert (connections, reply) == ([], {"Status": "PENDING"})
    return imported


def test_on_lambda_the_first_invocation_imports_no_library():
    imported = first_invocation(AWS_LAMBDA_FUNCTION_NAME="orders")

    assert [name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names] == []


def test_elsewhere_the_imports_wait_for_the_first_call():
    assert "botocore.auth" in first_invocation()


@pytest.mark.parametrize("setting", [{"AWS_ENDPOINT_URL": "not a url"}, {"AWS_REGION": "", "AWS_DEFAULT_REGION": ""}])
def test_a_bad_setting_does_not_fail_the_import(setting):
    script = "from durable_execution import durable_execution\n@durable_execution\nasync def h(e, c): ...\nprint('ok')"
    environment = {**os.environ, "AWS_LAMBDA_FUNCTION_NAME": "orders", **setting}

    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "ok\n"
