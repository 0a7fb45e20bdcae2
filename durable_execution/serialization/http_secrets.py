"""Keeps the credentials of HTTP calls out of stored and logged errors."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from durable_execution.serialization.faults import args_of

REDACTED = "REDACTED"

_LIBRARIES = frozenset(
    {"httpx", "httpx2", "httpcore", "httpcore2", "requests", "urllib", "urllib3", "aiohttp", "multidict", "yarl"}
    | {"boto3", "botocore", "openai", "anthropic"}
)
# Its other errors, such as ModelRetry, hold text that is meant for a model.
_PYDANTIC_AI_ERRORS = ("ModelAPIError", "ModelHTTPError")
_ERRORS_SEARCHED = 1000
# A shorter value would be found by chance in other text.
_SHORTEST_SECRET = 8

# These are compiled on first use, as most invocations never meet an HTTP error.
_SECRET_NAME = r"auth|cookie|key|token|secret|sig|passw|pwd|credential|session|jwt|[cx]srf|bearer"
_HARMLESS_NAME = r"rate-?limit|-authenticate$|^idempotency-key$|token-count$"
_USER_INFO = r"""(?<=://)[^\s/?#"<>]*@"""
_PARAMETER = r"""(?<=\S)((?:[?&#]|&amp;|\\u0026)([\w.%\[\]-]+)=)([^\s&#"'<>\\]+)"""
_BARE_QUERY = r"(?<=\w\?)[\w%-]{20,}+(?![=.\[])"
_BEARER = r"(?<=Bearer )(?![a-z]+\b(?![.~+/=-]\w))[\w.~+/=-]{8,}"
_REFUSED_HEADER = r"""(header value:? b?)('[^']*'|"[^"]*")"""

# A key can travel under any name, so only these parameters keep their values.
_PLAIN_PARAMETERS = frozenset({"page", "per_page", "page_size", "limit", "offset", "sort", "format", "api-version"})
_PLAIN_REQUEST_HEADERS = frozenset({"accept", "content-type", "host", "idempotency-key", "user-agent", "x-request-id"})
# AWS repeats the request's credentials under these names when it refuses them.
_ECHOES = r"AWSAccessKeyId|CanonicalRequest(?:Bytes)?|SignatureProvided|StringToSign(?:Bytes)?|Token-\d+"


def library_of(value: object) -> str | None:
    """The HTTP library that the value's class, or a base of it, belongs to."""
    for cls in type(value).__mro__:
        package = str(cls.__module__).partition(".")[0]
        if package in _LIBRARIES or (package == "pydantic_ai" and cls.__name__ in _PYDANTIC_AI_ERRORS):
            return package
    return None


def header_pairs(headers: Any) -> list[tuple[str, str]]:
    items = headers.multi_items() if hasattr(headers, "multi_items") else headers.items()
    return [(_header_text(name), _header_text(value)) for name, value in items]


def _header_text(part: object) -> str:
    return part.decode("latin-1") if isinstance(part, bytes) else str.__str__(str(part))


def _is_secret(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, name.lower())) and not re.search(_HARMLESS_NAME, name.lower())


class Redactor:
    """Cleans the texts of one error. It changes nothing unless an HTTP library had a part in that error."""

    def __init__(self, error: BaseException) -> None:
        self.active = False
        secrets: set[str] = set()
        for part in _parts(error):
            if library_of(part) is not None:
                self.active = True
                if not isinstance(part, BaseException):
                    with suppress(Exception):  # not a request or a response
                        secrets.update(_secrets_of(part))
                    with suppress(Exception):
                        secrets.update(_secrets_of(part.request))
        # Longest first, as one may hold another.
        self._secrets = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=lambda s: (-len(s), s))

    def text(self, text: str) -> str:
        if not self.active:
            return text
        text = re.sub(_USER_INFO, "", text)
        for secret in self._secrets:  # a server may repeat what it was sent
            text = text.replace(secret, REDACTED)
        text = re.sub(_PARAMETER, lambda m: m[0] if m[2] in _PLAIN_PARAMETERS else m[1] + REDACTED, text)
        text = re.sub(_BEARER, REDACTED, re.sub(_BARE_QUERY, REDACTED, text))
        text = re.sub(f"(<(?:{_ECHOES})>)[^<]+", rf"\1{REDACTED}", text)
        return re.sub(_REFUSED_HEADER, rf"\1'{REDACTED}'", text)

    def tree(self, node: Any, name: str = "") -> Any:
        """Cleans JSON values. `name` is the attribute or key that holds them."""
        if not self.active:
            return node
        if type(node) is str:
            return REDACTED if re.fullmatch(_ECHOES, name) else self.text(node)
        if type(node) is list:
            return [self.tree(item) for item in node]
        if type(node) is not dict:
            return node
        are_headers = name.lower().endswith("headers")
        return {key: self.tree(item, key) for key, item in node.items() if not (are_headers and _is_secret(key))}

    def response_headers(self, headers: Any) -> list[tuple[str, str]]:
        return [(name, self.text(value)) for name, value in header_pairs(headers) if not _is_secret(name)]

    def request_headers(self, headers: Any) -> list[tuple[str, str]]:
        return [(name, self.text(v)) for name, v in header_pairs(headers) if name.lower() in _PLAIN_REQUEST_HEADERS]


def _parts(error: BaseException) -> Iterator[Any]:
    """The error, those that it leads to, and their arguments and attributes. A wrapper often quotes its cause."""
    queue: list[Any] = [error]
    seen = {id(error)}
    for current in queue:
        yield current
        members = current.exceptions if isinstance(current, BaseExceptionGroup) else ()
        held = (*args_of(current), *vars(current).values())
        for part in (current.__cause__, current.__context__, *held, *members):
            if not issubclass(type(part), BaseException):
                yield part
            elif id(part) not in seen and len(queue) < _ERRORS_SEARCHED:
                seen.add(id(part))
                queue.append(part)


def _secrets_of(message: Any) -> Iterator[str]:
    for name, value in header_pairs(message.headers):
        if "cookie" in name.lower():
            cookies = value.split(";")[: 1 if name.lower() == "set-cookie" else None]
            yield from (cookie.partition("=")[2].strip() for cookie in cookies)
        # A response's `X-Auth-Error: invalid_token` is no credential, and the body's error code must stay.
        elif _is_secret(name) and (hasattr(message, "method") or not re.fullmatch(r"[A-Za-z_ ]+", value)):
            yield value.strip().rpartition(" ")[2]
    url = str(message.url)
    yield from (info[:-1].rpartition(":")[2] for info in re.findall(_USER_INFO, url))
    yield from (match[3] for match in re.finditer(_PARAMETER, url) if _is_secret(match[2]))
