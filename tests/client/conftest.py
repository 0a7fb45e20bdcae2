from pathlib import Path

import pytest

from durable_execution.client import DurableClient

from ..serving.harness import Server
from .stubs import Service


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(
        "--template", Path(__file__).with_name("template.yaml"), cwd=tmp_path_factory.mktemp("serve")
    ) as server:
        yield server


@pytest.fixture
def client(server):
    return DurableClient(server.client())


@pytest.fixture
def service(monkeypatch):
    service = Service(monkeypatch)
    yield service
    service.stubber.assert_no_pending_responses()
