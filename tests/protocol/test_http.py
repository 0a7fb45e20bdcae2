"""How the default transport lives in a process."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from durable_execution.protocol import http
from durable_execution.protocol.http import default_transport
from durable_execution.protocol.transport import ServiceError
from tests.protocol.server import ARN, REPLY, REQUEST, Server, answer, stay_silent


def checkpoint():
    return default_transport().checkpoint(ARN, REQUEST)


def connections_to(server):
    return len({request.client_port for request in server.requests})


def test_invocations_share_a_connection(server, either_route, monkeypatch):
    for invocation in range(3):
        monkeypatch.setenv("_X_AMZN_TRACE_ID", f"Root={invocation}")
        checkpoint()

    assert connections_to(server) == 1


def test_a_changed_environment_is_followed(server, monkeypatch):
    checkpoint()
    with Server() as other:
        monkeypatch.setenv("AWS_ENDPOINT_URL", other.url)
        checkpoint()

    assert (len(server.requests), len(other.requests)) == (1, 1)


def test_a_changed_config_file_is_followed(server, monkeypatch, config_file):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    regions = ["eu-west-1", "ap-northeast-1"]
    for region in regions:
        config_file.write_text(f"[default]\nregion = {region}\n")
        checkpoint()

    assert [request.headers["Authorization"].split("/")[2] for request in server.requests] == regions


def test_concurrent_calls_overlap_and_get_their_own_replies(server, either_route):
    callers = 12
    all_arrived = threading.Barrier(callers, timeout=30)

    def echo(handler):
        all_arrived.wait()
        answer(200, {"NextMarker": handler.request_seen.target})(handler)

    server.replies += [echo] * callers
    with ThreadPoolExecutor(callers) as threads:
        replies = list(threads.map(lambda n: default_transport().get_state(ARN, "token", f"m{n}"), range(callers)))

    assert all(f"Marker=m{n}&" in reply["NextMarker"] for n, reply in enumerate(replies))


def test_a_service_that_never_answers_times_out(server, either_route, monkeypatch):
    monkeypatch.setattr(http, "READ_TIMEOUT", 0.05)
    server.replies.append(stay_silent)

    with pytest.raises(ServiceError) as raised:
        checkpoint()

    assert (raised.value.status, raised.value.code) == (0, "ReadTimeoutError")


def test_a_connection_that_the_service_closed_is_replaced(server, either_route):
    checkpoint()
    server.close_connections()

    assert checkpoint() == REPLY
    assert connections_to(server) == 2


def test_a_connection_is_not_trusted_after_a_long_freeze(server, either_route, monkeypatch):
    checkpoint()
    monkeypatch.setattr(http, "time", SimpleNamespace(time=lambda: time.time() + 3600))
    checkpoint()
    checkpoint()

    assert (len(server.requests), connections_to(server)) == (3, 2)


def test_a_plain_cold_start_loads_no_botocore_session(server):
    program = f"""
import sys
from durable_execution.protocol.http import default_transport
transport = default_transport()
print(sorted({{"botocore", "urllib3"}} & set(sys.modules)))
transport.checkpoint({ARN!r}, {REQUEST!r})
print(sorted({{"boto3", "botocore.auth", "botocore.client", "botocore.session"}} & set(sys.modules)))
"""
    root = Path(__file__).parents[2]
    output = subprocess.run([sys.executable, "-c", program], cwd=root, check=True, capture_output=True, text=True)

    assert output.stdout.splitlines() == ["[]", "['botocore.auth']"]
