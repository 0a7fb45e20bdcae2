"""Stores the requests and responses that errors hold, and makes them again. It uses only libraries that are loaded."""

from __future__ import annotations

import codecs
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from durable_execution.serialization.error_gaps import NotStored
from durable_execution.serialization.faults import ValueFault
from durable_execution.serialization.http_secrets import Redactor

BODY_CHARACTERS = 8192
_LEAST_HEADER_CHARACTERS, _MOST_HEADER_CHARACTERS = 512, 4096
_URL_CHARACTERS = 2048
_NEEDED_HEADER = r"retry|request-?id|content-type|rate-?limit|location"
_CUT = r"\.\.\. \[cut: the whole body of [\d,]{1,20} bytes was not stored\]$"

Json = dict[str, Any]


class Writer:
    """Describes objects as JSON values, with no credentials, and with each part cut to about `characters`."""

    def __init__(self, redactor: Redactor, characters: int) -> None:
        self.redactor = redactor
        self._characters = characters

    def describe(self, value: Any) -> tuple[str, Json] | None:
        """The kind of object and its content, or None for a value of any other class."""
        for cls in type(value).__mro__:
            if kind := _KINDS.get(name := f"{str(cls.__module__).partition('.')[0]}.{cls.__name__}"):
                return name, kind.write(self, value)
        return None

    def url(self, url: object) -> str:
        return self.redactor.text(str(url))[:_URL_CHARACTERS]

    def headers(self, headers: Any) -> list[list[str]]:
        pairs = self.redactor.response_headers(headers)
        room = min(max(self._characters, _LEAST_HEADER_CHARACTERS), _MOST_HEADER_CHARACTERS)
        kept = []
        for index in sorted(range(len(pairs)), key=lambda index: not re.search(_NEEDED_HEADER, pairs[index][0], re.I)):
            if (size := sum(map(len, pairs[index]))) <= room:
                room -= size
                kept.append(index)
        return [list(pairs[index]) for index in sorted(kept)]

    def request(self, request: Any) -> Json:
        headers = [list(pair) for pair in self.redactor.request_headers(request.headers or {})]
        return {"method": request.method, "url": self.url(request.url), "headers": headers}

    def response(self, response: Any, reason: str | None, request: Any) -> Json:
        content = {"status": response.status_code, "reason": reason, "headers": self.headers(response.headers)}
        if request is not None:
            content["request"] = self.request(request)
        if type(response.history) is NotStored or response.history:
            content["redirected"] = True
        # Not `content`, which would read a stream from the network.
        if isinstance(body := vars(response).get("_content"), bytes):
            content |= self._body(body)
        return content

    def _body(self, body: bytes) -> Json:
        room = min(self._characters, BODY_CHARACTERS)
        head = body[: 8 * BODY_CHARACTERS]  # more than is kept, so that the cut cannot halve a secret
        try:
            key, text = "text", codecs.getincrementaldecoder("utf-8")().decode(head, final=len(head) == len(body))
        except UnicodeDecodeError:
            key, text = "latin1", head.decode("latin-1")
        text = self.redactor.text(text)
        if earlier_cut := re.search(_CUT, text):  # the error is passing through a context, and is stored again
            text = text[: min(room, earlier_cut.start())] + earlier_cut[0]
        elif len(text) > room or len(head) < len(body):
            text = f"{text[:room]}... [cut: the whole body of {len(body):,} bytes was not stored]"
        return {key: text}


def build(name: str, content: Json) -> Any:
    """Raises a ValueFault if the library is not loaded, or will not take the content."""
    try:
        return _KINDS[name].build(sys.modules[name.partition(".")[0]], content)
    except Exception as error:
        raise ValueFault(f"no {name} can be made") from error


def _pairs(content: Json) -> list[tuple[str, str]]:
    return [(name, value) for name, value in content["headers"]]


def _body(content: Json) -> Any:
    if "text" in content:
        return content["text"].encode()
    return content["latin1"].encode("latin-1") if "latin1" in content else NotStored("response's unread body")


def _history(content: Json) -> Any:
    return NotStored("response's history") if content.get("redirected") else []


# httpx, and httpx2, which has the same classes.


def _write_httpx_response(writer: Writer, response: Any) -> Json:
    content = writer.response(response, response.reason_phrase, response._request)
    return content | {"version": response.http_version, "encoding": response.encoding}


def _httpx_headers(httpx: Any, content: Json) -> Any:
    return httpx.Headers(_pairs(content), encoding="utf-8")


def _httpx_request(httpx: Any, content: Json) -> Any:
    request = httpx.Request(content["method"], content["url"])
    request.headers = _httpx_headers(httpx, content)
    request._content = NotStored("request's body")
    return request


def _httpx_response(httpx: Any, content: Json) -> Any:
    extensions = {"reason_phrase": content["reason"].encode(), "http_version": content["version"].encode()}
    request = _httpx_request(httpx, content["request"]) if "request" in content else None
    response = httpx.Response(content["status"], request=request, extensions=extensions)
    # Set afterwards, as the constructor would decompress the body again if a header names an encoding.
    response.headers, response._content = _httpx_headers(httpx, content), _body(content)
    response.encoding, response.history = content["encoding"], _history(content)
    return response


# requests.


def _write_requests_response(writer: Writer, response: Any) -> Json:
    content = writer.response(response, response.reason, response.request)
    return content | {"url": response.url and writer.url(response.url), "encoding": response.encoding}


def _requests_headers(requests: Any, content: Json) -> Any:
    return requests.structures.CaseInsensitiveDict(_pairs(content))


def _requests_request(requests: Any, content: Json) -> Any:
    request = requests.PreparedRequest()
    request.method, request.url = content["method"], content["url"]
    request.headers, request.body = _requests_headers(requests, content), NotStored("request's body")
    return request


def _requests_response(requests: Any, content: Json) -> Any:
    response = requests.Response()
    response.status_code, response.reason, response.url = content["status"], content["reason"], content["url"]
    response.headers, response.encoding = _requests_headers(requests, content), content["encoding"]
    response._content, response._content_consumed = _body(content), True
    response.request = _requests_request(requests, content["request"]) if "request" in content else None
    response.history = _history(content)
    response.cookies, response.elapsed = NotStored("response's cookie jar"), NotStored("response's elapsed time")
    return response


# aiohttp, which loads multidict and yarl.


def _aiohttp_headers(multidict: Any, content: Json) -> Any:
    return multidict.CIMultiDictProxy(multidict.CIMultiDict(_pairs(content)))


def _aiohttp_request(aiohttp: Any, content: Json) -> Any:
    url = sys.modules["yarl"].URL(content["url"], encoded=True)
    return aiohttp.RequestInfo(url, content["method"], _aiohttp_headers(sys.modules["multidict"], content), url)


def _write_connection_key(_writer: Writer, key: Any) -> Json:
    """Leaves out the proxy and its password, and the TLS context."""
    return {name: item for name, item in key._asdict().items() if item is None or isinstance(item, (str, int))}


def _connection_key(aiohttp: Any, content: Json) -> Any:
    cls = aiohttp.client_reqrep.ConnectionKey
    return cls(*(content.get(name, NotStored(f"connection's {name}")) for name in cls._fields))


# botocore. A ClientError's response is a plain dict, and only errors of the connection hold a request.


def _botocore_request(botocore: Any, content: Json) -> Any:
    headers = botocore.awsrequest.HeadersDict(_pairs(content))
    body = NotStored("request's body")
    return botocore.awsrequest.AWSPreparedRequest(content["method"], content["url"], headers, body, False)


class _Kind(NamedTuple):
    write: Callable[[Writer, Any], Json]
    build: Callable[[Any, Json], Any]


def _write_headers(writer: Writer, headers: Any) -> Json:
    return {"headers": writer.headers(headers)}


def _write_url(writer: Writer, url: Any) -> Json:
    return {"url": writer.url(url)}


_HTTPX = {
    "Response": _Kind(_write_httpx_response, _httpx_response),
    "Request": _Kind(Writer.request, _httpx_request),
    "Headers": _Kind(_write_headers, _httpx_headers),
    "URL": _Kind(_write_url, lambda httpx, content: httpx.URL(content["url"])),
}
_KINDS = {f"{package}.{name}": kind for package in ("httpx", "httpx2") for name, kind in _HTTPX.items()} | {
    "requests.Response": _Kind(_write_requests_response, _requests_response),
    "requests.PreparedRequest": _Kind(Writer.request, _requests_request),
    "requests.CaseInsensitiveDict": _Kind(_write_headers, _requests_headers),
    "aiohttp.RequestInfo": _Kind(Writer.request, _aiohttp_request),
    "aiohttp.ConnectionKey": _Kind(_write_connection_key, _connection_key),
    "multidict.CIMultiDictProxy": _Kind(_write_headers, _aiohttp_headers),
    "multidict.CIMultiDict": _Kind(_write_headers, lambda multidict, content: multidict.CIMultiDict(_pairs(content))),
    "yarl.URL": _Kind(_write_url, lambda yarl, content: yarl.URL(content["url"], encoded=True)),
    "botocore.AWSPreparedRequest": _Kind(Writer.request, _botocore_request),
}
