import boto3
import pytest
from botocore.config import Config

from durable_execution.protocol.boto import BotoTransport
from durable_execution.protocol.http import default_transport
from tests.protocol.server import Server


@pytest.fixture(autouse=True)
def config_file(no_real_aws, monkeypatch, tmp_path):
    """Not there until a test writes it. Being a new setting, it also gives each test a new default transport."""
    path = tmp_path / "config"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(path))
    monkeypatch.setenv("BOTO_CONFIG", str(tmp_path / "boto"))
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    return path


@pytest.fixture
def server(monkeypatch):
    with Server() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


@pytest.fixture(params=["plain", "configured"])
def either_route(request, config_file):
    """Runs a test on the default transport's own sender, then on the client that it builds for a config file."""
    if request.param == "configured":
        config_file.write_text("[default]\noutput = json\n")


@pytest.fixture(params=["plain", "configured", "user's client"])
def transport(request, server, config_file):
    if request.param == "user's client":
        return BotoTransport(boto3.Session().client("lambda", config=Config(retries={"total_max_attempts": 1})))
    if request.param == "configured":
        config_file.write_text("[default]\nmax_attempts = 5\n")
    return default_transport()
