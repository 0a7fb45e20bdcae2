"""The errors of real HTTP libraries, raised against a server on loopback."""

import gzip
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import botocore.config
import botocore.session
import httpx
import httpx2
import pytest
import requests
from botocore.exceptions import ClientError, ConnectionClosedError

from durable_execution import Retry, SerializationError, durable_execution
from durable_execution.serialization import decode_error, encode_error
from durable_execution.testing import LocalRunner
from tests.serialization.samples import LIMIT, raised, recorded

SECRET = "s3cr3t"
"""Every credential here holds this."""
CREDENTIALS = {"Authorization": f"Bearer {SECRET}-a", "Cookie": f"id={SECRET}-b", "X-Shop-Pass": f"{SECRET}-c"}
QUERY = f"?page=2&X-Amz-Signature={SECRET}-d&appid={SECRET}"
BODY = {"error": {"message": "slow down, café", "type": "rate_limit_error", "code": "busy"}}


class Refuser(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body, headers = 429, json.dumps(BODY).encode(), {"Content-Type": "application/json"}
        match self.path.split("/")[1].partition("?")[0]:
            case "hang-up":
                return
            case "large":
                body = "é".encode() * 100 + b"x" * 999_800
            case "binary":
                body = bytes(range(128, 256))
            case "zipped":
                body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
            case "moved":
                status, headers["Location"] = 302, f"/orders{QUERY}"
            case "echo":
                body = f"bad key {self.headers['Authorization'].split()[1]} for {self.path}".encode()
            case "bucket":
                token = self.headers["X-Amz-Security-Token"]
                status = 400
                body = (
                    f"<Error><Code>ExpiredToken</Code><Message>old</Message><Token-0>{token}</Token-0></Error>".encode()
                )
        self.send_response(status)
        headers |= {"Retry-After": "7", "Set-Cookie": f"id={SECRET}-e; Path=/", "X-Auth-Token": SECRET}
        headers |= {"X-RateLimit-Remaining-Tokens": "0", "Content-Length": str(len(body))}
        for name, value in (headers | dict.fromkeys(("X-Request-Id", "Request-Id", "X-Amz-Request-Id"), "r-1")).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = answer

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


@pytest.fixture
def closed_host():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def caught(capsys):
    """What workflow code catches on the first run and on a replay. No secret may reach history or the log."""

    async def run(call, *args):
        errors = []

        async def fetch(step, token):
            if (pending := call(*args)) is not None:
                await pending

        @durable_execution
        async def handler(event, ctx):
            try:
                await ctx.run_in_child_context(lambda child, token: child.step(fetch, retry=Retry.NEVER), name="call")
            except Exception as error:
                errors.append(error)
                await ctx.wait(60)
                raise

        execution = await LocalRunner(handler).run()
        output = capsys.readouterr().out
        assert (execution.status, len(errors)) == ("FAILED", 2)
        assert "The execution failed" in output
        assert SECRET not in output + json.dumps(execution.history, default=str) + repr(errors)
        return errors

    return run


def get(library, url, **options):
    if library is not requests:
        options["verify"] = False  # loading the certificates would take most of the test's time
    library.get(url, headers=CREDENTIALS, **options).raise_for_status()


async def get_with_aiohttp(url, **options):
    async with aiohttp.ClientSession() as session, session.get(url, headers=CREDENTIALS, **options) as response:
        response.raise_for_status()


def assert_safe_headers(headers):
    assert [headers[name] for name in ("retry-after", "x-request-id", "x-ratelimit-remaining-tokens")] == [
        "7",
        "r-1",
        "0",
    ]
    assert "set-cookie" not in headers


@pytest.mark.parametrize("library", [httpx, httpx2, requests])
async def test_a_status_error_has_a_real_response(library, host, caught):
    for error in await caught(get, library, f"http://ada:{SECRET}-f@{host}/zipped{QUERY}"):
        response, url = error.response, f"http://{host}/zipped?page=2&X-Amz-Signature=REDACTED&appid=REDACTED"
        assert type(error) is (requests.HTTPError if library is requests else library.HTTPStatusError)
        assert (type(response), response.status_code, response.json()) == (library.Response, 429, BODY)
        assert (error.request.method, str(error.request.url), str(response.url)) == ("GET", url, url)
        assert url in str(error)
        assert_safe_headers(response.headers)
        with pytest.raises(type(error), match="Too Many Requests"):
            response.raise_for_status()


async def test_an_aiohttp_error_has_its_status_and_headers(host, caught):
    for error in await caught(get_with_aiohttp, f"http://{host}/orders{QUERY}"):
        assert (type(error), error.status, error.request_info.url.path) == (aiohttp.ClientResponseError, 429, "/orders")
        assert_safe_headers(error.headers)


async def test_the_responses_before_a_redirect_say_that_they_were_not_stored(host, caught):
    for error in await caught(get_with_aiohttp, f"http://{host}/moved{QUERY}"):
        assert error.status == 429
        with pytest.raises(SerializationError, match="history was not stored"):
            error.history  # noqa: B018
    for error in await caught(get, requests, f"http://{host}/moved{QUERY}"):
        with pytest.raises(SerializationError, match="history was not stored"):
            len(error.response.history)
    for error in await caught(get, httpx, f"http://{host}/moved"):
        assert error.response.headers["location"].startswith("/orders?page=2&X-Amz-Signature=REDACTED")


@pytest.mark.parametrize("name", ["openai", "anthropic"])
async def test_a_model_clients_error_has_its_response(name, host, caught):
    library = __import__(name)
    cls = library.OpenAI if name == "openai" else library.Anthropic

    def ask():
        http_client = library.DefaultHttpxClient(verify=False)
        with cls(api_key=f"sk-{SECRET}", base_url=f"http://{host}", max_retries=0, http_client=http_client) as client:
            client.post("/messages", cast_to=object, body={})

    for error in await caught(ask):
        assert (type(error), error.status_code, error.request_id) == (library.RateLimitError, 429, "r-1")
        assert (error.response.json(), error.type) == (BODY, "rate_limit_error")
        assert_safe_headers(error.response.headers)


async def test_pydantic_ais_error_has_its_headers_and_its_cause(host, caught):
    import openai
    from pydantic_ai import Agent, ModelHTTPError, ModelRateLimitError
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def ask():
        async with openai.AsyncOpenAI(api_key=f"sk-{SECRET}", base_url=f"http://{host}", max_retries=0) as client:
            await Agent(OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client))).run("Hello")

    for error in await caught(ask):
        assert isinstance(error, ModelHTTPError) and isinstance(error, ModelRateLimitError)
        assert (error.status_code, error.body, error.__cause__.response.status_code) == (429, BODY["error"], 429)
        assert_safe_headers(error.headers)


async def test_botocores_errors_keep_their_metadata_and_no_token(host, caught):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, s3={"addressing_style": "path"})
    keys = {"aws_access_key_id": f"AK{SECRET}", "aws_secret_access_key": SECRET, "aws_session_token": f"{SECRET}-g"}
    s3 = botocore.session.get_session().create_client(
        "s3", "us-east-1", endpoint_url=f"http://{host}", config=config, **keys
    )

    for error in await caught(lambda: s3.get_object(Bucket="bucket", Key="a")):
        metadata = error.response["ResponseMetadata"]
        assert isinstance(error, ClientError)
        assert (error.response["Error"]["Code"], metadata["HTTPStatusCode"]) == ("ExpiredToken", 400)
        assert_safe_headers(metadata["HTTPHeaders"])
    for error in await caught(lambda: s3.get_object(Bucket="hang-up", Key="a")):
        assert (isinstance(error, ConnectionClosedError), error.request.method) == (True, "GET")
    s3.close()


def test_a_huge_message_does_not_cost_a_client_error_its_code():
    response = {"Error": {"Code": "502", "Message": "x" * 100_000}, "ResponseMetadata": {"HTTPStatusCode": 502}}
    back = recorded(ClientError(response, "GetItem"))

    assert (back.response["Error"]["Code"], back.response["ResponseMetadata"]) == ("502", {"HTTPStatusCode": 502})


async def test_a_failed_connection_leaves_no_credentials(closed_host, caught):
    url = f"http://{closed_host}/orders{QUERY}"

    for error in await caught(get, httpx, url):
        assert (type(error), error.request.url.path) == (httpx.ConnectError, "/orders")
    for error in await caught(get, requests, url):
        assert (type(error), error.response) == (requests.ConnectionError, None)
    for error in await caught(lambda: get_with_aiohttp(url, proxy=f"http://ada:{SECRET}@{closed_host}")):
        assert (isinstance(error, aiohttp.ClientConnectorError), error.host) == (True, "127.0.0.1")


@pytest.mark.parametrize("library", [httpx, requests])
async def test_a_body_is_cut_and_cleaned(library, host, caught):
    [large, _] = await caught(get, library, f"http://{host}/large")
    [binary, _] = await caught(get, library, f"http://{host}/binary")
    [echo, _] = await caught(get, library, f"http://{host}/echo{QUERY}")

    assert large.response.text.startswith("é" * 100 + "x" * 8000)
    assert large.response.text.endswith("[cut: the whole body of 1,000,000 bytes was not stored]")
    assert binary.response.content == bytes(range(128, 256))
    assert echo.response.text.startswith("bad key REDACTED for /echo?page=2")


async def test_a_body_that_was_never_read_says_so(host, caught):
    def stream():
        with httpx.stream("GET", f"http://{host}/orders", verify=False) as response:
            response.raise_for_status()

    for error in await caught(stream):
        assert error.response.status_code == 429
        with pytest.raises(SerializationError, match="unread body was not stored"):
            error.response.text  # noqa: B018


async def test_an_error_that_quotes_or_holds_an_http_error_is_cleaned_too(host, caught):
    def wrap():
        try:
            get(httpx, f"http://{host}/orders{QUERY}")
        except httpx.HTTPError as error:
            failure = RuntimeError(f"No orders: {error}")
            failure.reply = error.response
            raise failure from None

    for error in await caught(wrap):
        assert (type(error), error.reply.status_code) == (RuntimeError, 429)


@pytest.mark.parametrize("library", [httpx, requests])
async def test_a_header_that_the_library_refuses_is_not_quoted(library, host, caught):
    [error, _] = await caught(lambda: library.get(f"http://{host}", headers={"X-Api-Key": f"{SECRET}\n\n"}))

    assert "REDACTED" in str(error)


def test_an_error_code_that_a_header_repeats_is_kept():
    error = RuntimeError("no")
    error.response = httpx.Response(401, headers={"X-Auth-Error": "invalid_token"}, json={"error": "invalid_token"})

    assert recorded(error).response.json() == {"error": "invalid_token"}


def test_other_errors_keep_their_text():
    assert str(recorded(ValueError("see http://shop.test/?id=7"))) == "see http://shop.test/?id=7"


def test_a_response_whose_library_is_not_loaded_says_so(monkeypatch):
    error = RuntimeError("no")
    error.response = httpx.Response(404)
    stored = encode_error(raised(error), limit=LIMIT)
    monkeypatch.delitem(sys.modules, "httpx")

    with pytest.raises(SerializationError, match="response was not stored, or its class is not loaded"):
        decode_error(stored).response  # noqa: B018
    assert "httpx" not in sys.modules
