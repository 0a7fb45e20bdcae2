"""Real agent libraries start tasks, threads and timers of their own, and none of that makes a paid call run twice."""

import gc
import warnings
from pathlib import Path

import certifi
import pytest

from .model import serving

STORIES = ("PlainClient", "PydanticAgent", "StreamedGraph")


@pytest.fixture(scope="module")
def agents():
    """Its libraries take seconds to import, which only the process that runs this file should spend."""
    from . import agents

    assert tuple(story.__name__ for story in agents.STORIES) == STORIES
    return agents


@pytest.fixture(autouse=True)
def one_authority(monkeypatch, tmp_path):
    """Each new client loads every trusted certificate, although the model is served without TLS."""
    first = Path(certifi.where()).read_bytes().partition(b"-----END CERTIFICATE-----\n")[:2]
    (path := tmp_path / "authority.pem").write_bytes(b"".join(first))
    monkeypatch.setenv("SSL_CERT_FILE", str(path))


@pytest.fixture
def model():
    with serving() as model, warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # leaving clients unclosed is the point
        yield model
        gc.collect()


@pytest.mark.parametrize("story", STORIES)
async def test_each_call_is_made_once(story, agents, model):
    assert [await agents.problem_with(getattr(agents, story), model, seed) for seed in range(6)] == [None] * 6
