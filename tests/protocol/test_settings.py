"""The default transport reads each setting as boto3 does."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import boto3
import pytest
import urllib3
from botocore.config import Config
from botocore.exceptions import BotoCoreError

from durable_execution.protocol import settings
from durable_execution.protocol.http import default_transport
from durable_execution.protocol.transport import ServiceError
from tests.protocol.server import ARN, FIELDS, REPLY, REQUEST, Server, answer

A, B = "http://127.0.0.1:1", "http://127.0.0.1:2"


def checkpoint():
    return default_transport().checkpoint(ARN, REQUEST)


def boto3_checkpoint():
    client = boto3.Session().client("lambda", config=Config(retries={"total_max_attempts": 1}))
    client.checkpoint_durable_execution(DurableExecutionArn=ARN, **FIELDS)


def failure():
    with pytest.raises(ServiceError) as raised:
        checkpoint()
    assert raised.value.status == 0
    return raised.value


def signer_of(request):
    return request.headers["Authorization"].split("Credential=")[1].split("/")[0]


@pytest.fixture
def unsent(monkeypatch):
    """Collects where each request would go, and its signature, and sends nothing."""
    requests = []

    def urlopen(pool, method, url, body=None, headers=None, **options):
        signature = headers["Authorization"]
        signature = signature.decode() if isinstance(signature, bytes) else signature
        port = pool.port or urllib3.connection.port_by_scheme[pool.scheme]
        requests.append((pool.scheme, pool.host, port, pool.proxy, url, signature))
        raise OSError("not sent")

    monkeypatch.setattr(urllib3.HTTPConnectionPool, "urlopen", urlopen)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 2, tzinfo=UTC))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    return requests


@pytest.fixture
def no_environment_credentials(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


@pytest.mark.parametrize(
    ("environment", "config"),
    [
        ({}, ""),
        ({"AWS_DEFAULT_REGION": "eu-west-1", "AWS_REGION": "us-west-2"}, ""),
        *(
            ({"AWS_DEFAULT_REGION": region}, "")
            for region in ("cn-north-1", "us-gov-west-1", "us-iso-east-1", "eusc-de-east-1", "fips-us-east-1", "local")
        ),
        ({"AWS_USE_FIPS_ENDPOINT": "true"}, ""),
        ({"AWS_USE_FIPS_ENDPOINT": "false"}, ""),
        ({"AWS_USE_DUALSTACK_ENDPOINT": "true"}, ""),
        ({"AWS_USE_DUALSTACK_ENDPOINT": "true", "AWS_USE_FIPS_ENDPOINT": "true"}, ""),
        ({"AWS_ENDPOINT_URL": A}, ""),
        ({"AWS_ENDPOINT_URL": A + "/"}, ""),
        ({"AWS_ENDPOINT_URL": A + "/prefix/"}, ""),
        ({"AWS_ENDPOINT_URL": "http://[::1]:1"}, ""),
        ({"AWS_ENDPOINT_URL": "http://localhost:80"}, ""),
        ({"AWS_ENDPOINT_URL": "https://localhost:443"}, ""),
        ({"AWS_ENDPOINT_URL": "https://LocalHost"}, ""),
        ({"AWS_ENDPOINT_URL": A, "AWS_ENDPOINT_URL_LAMBDA": B}, ""),
        ({"AWS_ENDPOINT_URL": A, "AWS_ENDPOINT_URL_LAMBDA": ""}, ""),
        ({"AWS_ENDPOINT_URL": A, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}, ""),
        ({"AWS_SESSION_TOKEN": "new"}, ""),
        ({"AWS_SESSION_TOKEN": "new", "AWS_SECURITY_TOKEN": "old"}, ""),
        ({"HTTPS_PROXY": A}, ""),
        ({"https_proxy": "127.0.0.1:1"}, ""),
        ({"HTTP_PROXY": A}, ""),
        ({"HTTPS_PROXY": A, "NO_PROXY": ".amazonaws.com"}, ""),
        ({}, "[default]\nuse_fips_endpoint = true"),
        ({}, f"[default]\nendpoint_url = {A}"),
        ({}, f"[default]\nservices = s\n[services s]\nlambda =\n  endpoint_url = {B}"),
        ({"AWS_DEFAULT_REGION": None}, "[default]\nregion = ap-south-1"),
        ({"AWS_PROFILE": "p"}, "[profile p]\nuse_dualstack_endpoint = true"),
    ],
    ids=str,
)
def test_a_call_goes_where_boto3_sends_it(unsent, monkeypatch, config_file, environment, config):
    config_file.write_text(config)
    for name, value in environment.items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)

    failure()
    with pytest.raises(BotoCoreError, match="not sent"):
        boto3_checkpoint()

    ours, theirs = unsent
    assert ours == theirs


def test_every_public_region_needs_no_client_and_agrees_with_boto3(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    session = boto3.Session()
    for partition in ("aws", "aws-cn", "aws-us-gov"):
        regions = session.get_available_regions("lambda", partition)
        assert regions
        for region in regions:
            monkeypatch.setenv("AWS_DEFAULT_REGION", region)
            assert settings.plain_endpoint().url == session.client("lambda", region).meta.endpoint_url


def test_aws_region_serves_when_boto3_would_have_no_region(server, either_route, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_REGION", "eu-north-1")

    checkpoint()

    assert "/eu-north-1/lambda/" in server.requests[0].headers["Authorization"]


def test_a_missing_region_names_the_fix(monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.delenv("AWS_REGION")

    assert "Set AWS_DEFAULT_REGION" in failure().message


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_PROFILE", "nobody"), ("AWS_ENDPOINT_URL", "no url"), ("AWS_DEFAULT_REGION", "no/region")]
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    assert value in failure().message


def test_missing_credentials_name_the_fix_and_are_looked_for_again(
    server, either_route, no_environment_credentials, monkeypatch
):
    assert "Set AWS_ACCESS_KEY_ID" in failure().message

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "late")
    assert "AWS_SECRET_ACCESS_KEY" in failure().message

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert checkpoint() == REPLY


def test_environment_credentials_are_read_for_each_call(server, either_route, monkeypatch):
    transport = default_transport()
    transport.checkpoint(ARN, REQUEST)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "rotated")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session")
    transport.checkpoint(ARN, REQUEST)

    assert [signer_of(request) for request in server.requests] == ["testing", "rotated"]
    assert server.requests[1].headers["X-Amz-Security-Token"] == "session"


def test_a_profile_supplies_credentials(server, no_environment_credentials, monkeypatch, tmp_path):
    path = tmp_path / "credentials"
    path.write_text("[p]\naws_access_key_id = filed\naws_secret_access_key = secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(path))
    monkeypatch.setenv("AWS_PROFILE", "p")

    checkpoint()

    assert signer_of(server.requests[0]) == "filed"


def test_container_credentials_are_renewed_before_they_expire(
    server, either_route, no_environment_credentials, monkeypatch
):
    def credentials(key, hours):
        expiry = (datetime.now(UTC) + timedelta(hours=hours)).isoformat()
        return answer(200, {"AccessKeyId": key, "SecretAccessKey": "s", "Token": "t", "Expiration": expiry})

    with Server() as issuer:
        issuer.replies += [credentials("expiring", 0.01), credentials("renewed", 6)]
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", issuer.url + "/credentials")
        checkpoint()
        checkpoint()

    assert [signer_of(request) for request in server.requests] == ["renewed", "renewed"]
    assert len(issuer.requests) == 2


def test_a_role_that_cannot_be_assumed_does_not_fail_the_execution(server, no_environment_credentials, config_file):
    config_file.write_text(
        "[default]\nrole_arn = arn:aws:iam::123456789012:role/r\nsource_profile = base\n"
        "[profile base]\naws_access_key_id = base\naws_secret_access_key = secret\n"
    )
    server.replies.append(answer(400, b"<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>"))

    assert "AssumeRole" in failure().message
    assert len(server.requests) == 1


def test_a_proxy_carries_calls_unless_no_proxy_names_the_host(server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        checkpoint()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        checkpoint()

    assert [request.target for request in proxy.requests] == [
        server.url + request.target for request in server.requests
    ]
    assert len(proxy.requests) == 1


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, with its key."""
    if shutil.which("openssl") is None:
        pytest.skip("needs the openssl command")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    both = folder / "both.pem"
    both.write_text((folder / "cert.pem").read_text() + (folder / "key.pem").read_text())
    return str(both)


@pytest.fixture
def tls_server(certificate, monkeypatch):
    with Server(certificate) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_is_trusted_only_when_named(tls_server, either_route, certificate, monkeypatch, variable):
    assert "CERTIFICATE_VERIFY_FAILED" in failure().message

    monkeypatch.setenv(variable, certificate)
    assert checkpoint() == REPLY


def test_a_certificate_for_another_host_is_refused(tls_server, either_route, certificate, monkeypatch):
    monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
    monkeypatch.setenv("AWS_ENDPOINT_URL", tls_server.url.replace("127.0.0.1", "localhost"))

    assert "match" in failure().message
    assert tls_server.requests == []
