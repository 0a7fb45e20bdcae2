"""pydantic-ai takes seconds to import, so only fixtures do that, in the process that runs these files."""

import gc

import pytest

from tests.agents.loopback import clients_reach
from tests.libraries.model import serving

from .server import Server


@pytest.fixture(scope="module")
def kit(pytestconfig):
    pytest.importorskip("pydantic_ai")
    pytestconfig.addinivalue_line("markers", "anyio: on pydantic-ai's suite, which runs here without that plugin")
    from . import kit

    gc.freeze()
    return kit


@pytest.fixture
def server(kit, monkeypatch, tmp_path):
    with serving(Server()) as server, clients_reach(server, monkeypatch, tmp_path):
        yield server
