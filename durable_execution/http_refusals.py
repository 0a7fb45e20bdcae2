"""Reads a server's refusal from the errors of HTTP libraries and of the clients built on them, importing none."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

_PASSING_STATUSES = (408, 409, 423, 425, 429)
_LASTING_SERVER_ERRORS = (501, 505)
_PASSING_CODES = ("Throttl", "LimitExceeded", "ThroughputExceeded", "TooManyRequests", "RequestTimeout", "InProgress")
"""AWS gives these the status 400."""
_LASTING_CODES = ("insufficient_quota",)
"""OpenAI gives this the status 429."""


class Refusal(NamedTuple):
    status: int | None
    code: str
    headers: dict[str, str]

    @property
    def may_pass(self) -> bool:
        if (advice := self.headers.get("x-should-retry")) in ("true", "false"):
            return advice == "true"
        if self.status is None or any(code in self.code for code in _PASSING_CODES):
            return True
        if self.code in _LASTING_CODES or self.status in _LASTING_SERVER_ERRORS:
            return False
        return self.status in _PASSING_STATUSES or self.status >= 500

    @property
    def seconds_asked(self) -> float:
        """How long the server asked to be left alone. Zero if it did not say, or not readably."""
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            with suppress(KeyError, ValueError):
                if math.isfinite(seconds := float(self.headers[name]) * unit):
                    return seconds
        with suppress(KeyError, ValueError):
            now = _epoch_seconds(self.headers["date"]) if "date" in self.headers else time.time()
            return _epoch_seconds(self.headers["retry-after"]) - now
        return 0


def refusal_in(error: BaseException) -> Refusal:
    """Frameworks wrap a client's error, so its causes are searched too. The outermost that says a thing decides it."""
    status, code, headers = None, "", dict[str, str]()
    for each in _with_causes(error):
        response = getattr(each, "response", None)
        if isinstance(response, Mapping):  # botocore's
            details = response.get("ResponseMetadata") or {}
            found = details.get("HTTPStatusCode"), (response.get("Error") or {}).get("Code"), details.get("HTTPHeaders")
        else:
            # aiohttp warns when `code` is read, and has `status` in its place.
            named = vars(each).get("code")
            found = _status_of(each) or _status_of(response), named, _headers_of(each, response)
        if _is_error_status(found[0]):
            status = status or found[0]
            code = code or (found[1] if isinstance(found[1], str) else "")
            headers = headers or {str(name).lower(): str(value) for name, value in (found[2] or {}).items()}
    return Refusal(status, code, headers)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _status_of(thing: object) -> int | None:
    for name in ("status_code", "status", "code"):
        if _is_error_status(value := getattr(thing, name, None)):
            return value
    return None


def _headers_of(*things: object) -> Any:
    return next((found for each in things if hasattr(found := getattr(each, "headers", None), "items")), None)


def _is_error_status(value: object) -> bool:
    return isinstance(value, int) and 300 <= value < 600


def _epoch_seconds(date: str) -> float:
    moment = parsedate_to_datetime(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
