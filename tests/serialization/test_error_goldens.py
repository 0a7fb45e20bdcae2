"""Stored forms of errors. Every later release must read them as they are read here: add to them, never edit them."""

import json

import aiohttp
import httpx
import pytest
import requests
from botocore.awsrequest import AWSPreparedRequest

from durable_execution import SerializationError, StepError
from durable_execution.serialization import decode_error, encode_error
from tests.serialization.samples import LIMIT

URL = "https://shop.test/a?key=REDACTED"
REQUEST = f'{{"method":"GET","url":"{URL}","headers":[["Accept","*/*"]]}}'
RESPONSE = f'"status":429,"reason":"Busy","headers":[["Retry-After","7"]],"request":{REQUEST}'


class Busy(Exception):
    pass


_Busy = type("Busy", (Busy, TimeoutError), {"__module__": __name__})


def stored(record):
    return {"ErrorType": "ValueError", "ErrorMessage": "no", "ErrorData": f'{{"durable_execution":1,{record}}}'}


def holding(fields):
    return stored(f'"class":"builtins:ValueError","args":["no"],"fields":{fields}')


def read(kind, content):
    """The object, which must also be written back as it was stored."""
    golden = holding(f'{{"it":{{"$t":"http","c":"{kind}","v":{content}}}}}')
    error = decode_error(golden)
    assert encode_error(error, limit=LIMIT)["ErrorData"].lower() == golden["ErrorData"].lower()
    return error.it


def test_responses():
    first = read("httpx.Response", f'{{{RESPONSE},"text":"é","version":"HTTP/1.1","encoding":"utf-8"}}')
    second = read("requests.Response", f'{{{RESPONSE},"latin1":"é","url":"{URL}","encoding":"latin-1"}}')

    assert (type(first), type(second)) == (httpx.Response, requests.Response)
    for response in (first, second):
        assert (response.status_code, response.headers["retry-after"], response.text) == (429, "7", "é")
        assert str(response.url) == str(response.request.url) == URL


@pytest.mark.parametrize(
    ("kind", "cls"),
    [
        ("httpx.Request", httpx.Request),
        ("requests.PreparedRequest", requests.PreparedRequest),
        ("aiohttp.RequestInfo", aiohttp.RequestInfo),
        ("botocore.AWSPreparedRequest", AWSPreparedRequest),
    ],
)
def test_requests(kind, cls):
    request = read(kind, REQUEST)

    assert (type(request), request.method, str(request.url), request.headers["accept"]) == (cls, "GET", URL, "*/*")


def test_headers_and_urls():
    for kind in (
        "httpx.Headers",
        "requests.CaseInsensitiveDict",
        "multidict.CIMultiDictProxy",
        "multidict.CIMultiDict",
    ):
        assert read(kind, '{"headers":[["Retry-After","7"]]}')["retry-after"] == "7"
    for kind in ("httpx.URL", "yarl.URL"):
        assert read(kind, f'{{"url":"{URL}"}}').host == "shop.test"
    assert read("aiohttp.ConnectionKey", '{"host":"shop.test","port":443}').port == 443


def test_what_was_not_stored():
    error = decode_error(holding('{"lock":{"$t":"lost"},"reply":{"status":503,"body":{"$t":"lost"}}}'))

    assert repr(error.reply) == "{'status': 503, 'body': <attribute reply['body'] was not stored>}"
    with pytest.raises(SerializationError, match="lock was not stored"):
        error.lock  # noqa: B018


def test_what_the_first_release_did_not_store_is_still_none():
    error = decode_error(stored('"class":"builtins:ValueError","args":["no"],"fields":{"lock":null},"lost":["lock"]'))

    assert (type(error), error.lock) == (ValueError, None)


def test_a_class_with_the_name_of_its_base():
    record = f'"class":"{__name__}:Busy","bases":["{__name__}:Busy","builtins:TimeoutError","builtins:OSError"]'

    assert encode_error(_Busy(), limit=LIMIT)["ErrorData"] == stored(f'{record},"namesake":true')["ErrorData"]
    assert type(decode_error(stored(f'{record},"namesake":true'))) is _Busy
    assert type(decode_error(stored(record))) is Busy


@pytest.mark.parametrize(
    ("key", "name", "cls", "link"),
    [
        (
            "cause",
            "builtins:KeyError",
            KeyError,
            "The above exception was the direct cause of the following exception:",
        ),
        ("context", "KeyError", StepError, "During handling of the above exception, another exception occurred:"),
    ],
)
def test_a_stack_trace_with_an_earlier_error(key, name, cls, link):
    inner, outer = '  File "app.py", line 2, in find', '  File "app.py", line 9, in load'
    args = '"args":[7],' if key == "cause" else ""
    earlier = f'"class":"{name}","message":"7",{args}"trace":[{json.dumps(inner)}]'
    golden = stored(f'"class":"builtins:ValueError","args":["no"],"{key}":{{{earlier}}}')
    golden["StackTrace"] = [inner, "KeyError: 7", link, outer]
    error = decode_error(golden)

    assert type(getattr(error, f"__{key}__")) is cls
    assert error.__notes__ == [f"Original traceback (most recent call last):\n{outer}"]
    assert encode_error(error, limit=LIMIT) == golden
