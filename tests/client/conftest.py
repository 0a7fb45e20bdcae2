from pathlib import Path

import pytest

from durable_execution.client import DurableClient

from ..serving.harness import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(
        "--template", Path(__file__).with_name("template.yaml"), cwd=tmp_path_factory.mktemp("serve")
    ) as server:
        yield server


@pytest.fixture
def client(server):
    return DurableClient(server.client())
