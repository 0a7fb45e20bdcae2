"""`HttpRetry`, on the errors that real clients raise against a server on loopback."""

import asyncio
import json
import threading
import urllib.request
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import botocore.session
import httpx
import pytest
import requests
from botocore.config import Config

from durable_execution import HttpRetry

POLICY = HttpRetry(delay=2, jitter=False)


class Refuser(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = self.server.refusal
        self.send_response_only(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = answer


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def with_aiohttp(url):
    async def get():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.get(url)

    asyncio.run(get())


def with_botocore(url):
    config = Config(retries={"total_max_attempts": 1})
    with closing(botocore.session.Session().create_client("dynamodb", endpoint_url=url, config=config)) as client:
        client.list_tables()


def with_openai(url):
    import openai

    with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
        client.models.list()


def with_anthropic(url):
    import anthropic

    with anthropic.Anthropic(base_url=url, api_key="none", max_retries=0) as client:
        client.models.list()


def with_httpx(url):
    httpx.get(url, verify=False).raise_for_status()  # there is no TLS, and loading certificates is slow


def wrapped(url):
    try:
        with_httpx(url)
    except httpx.HTTPError as error:
        raise RuntimeError("The model failed") from error


def delay_for(server, client, status, headers=None, body=None):
    server.refusal = status, headers or {}, body or {}
    try:
        client(f"http://127.0.0.1:{server.server_address[1]}")
    except Exception as error:
        getattr(error, "close", bool)()
        return POLICY(error, 1)
    raise AssertionError("The client raised nothing")


@pytest.mark.parametrize(
    "client",
    [
        *(with_httpx, with_aiohttp, with_botocore, with_openai, with_anthropic, wrapped, urllib.request.urlopen),
        lambda url: requests.get(url, timeout=5).raise_for_status(),
    ],
)
def test_each_clients_status_and_headers_are_read(server, client):
    delays = [delay_for(server, client, *refusal) for refusal in [(400,), (503,), (429, {"Retry-After": "300"})]]

    assert delays == [None, 2, 300]


@pytest.mark.parametrize(
    ("status", "headers", "delay"),
    [
        *((status, {}, None) for status in (302, 401, 403, 404, 413, 422, 501)),
        *((status, {}, 2) for status in (408, 409, 500, 529)),
        (400, {"Retry-After": "9"}, None),
        (400, {"X-Should-Retry": "true"}, 2),
        (500, {"X-Should-Retry": "false"}, None),
        (429, {"Retry-After": "1"}, 2),
        (429, {"Retry-After": "9", "Retry-After-Ms": "8500"}, 8.5),
        (429, {"Retry-After": "Fri, 01 Jan 2021 00:10:00 GMT", "Date": "Fri, 01 Jan 2021 00:00:00 GMT"}, 600),
        (429, {"Retry-After": "Fri, 01 Jan 2021 00:10:00 GMT"}, 2),
        (429, {"Retry-After": "1e99"}, 31_622_400),
        *((429, {"Retry-After": text}, 2) for text in ("soon", "nan", "inf", "-5", "")),
    ],
)
def test_what_a_refusal_leads_to(server, status, headers, delay):
    assert delay_for(server, with_httpx, status, headers) == delay


def test_a_code_overrules_the_status(server):
    throttled = {"__type": "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}

    assert delay_for(server, with_botocore, 400, body=throttled) == 2
    assert delay_for(server, with_openai, 429, body={"error": {"code": "insufficient_quota"}}) is None


def test_an_error_with_no_status_follows_the_plain_rules():
    assert [POLICY(ConnectionError(), attempt) for attempt in (1, 2, 6)] == [2, 4, None]
    assert HttpRetry(on=OSError)(KeyError(), 1) is None
