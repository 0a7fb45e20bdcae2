"""Reads the parts of an HTTP request, refusing those that are malformed or too large."""

import json
import reprlib
from datetime import UTC, datetime
from typing import Any, NoReturn

from aiohttp import web

from durable_execution.local.records import Json
from durable_execution.local.refusals import invalid, too_large
from durable_execution.local.serving.catalog import Catalog
from durable_execution.protocol import limits
from durable_execution.protocol.qualifiers import is_alias
from durable_execution.protocol.transport import ServiceError


async def read_body(request: web.Request, limit: int = limits.MB) -> bytes:
    if (request.content_length or 0) <= limit:
        body = bytearray()
        while len(body) <= limit:
            if not (chunk := await request.content.readany()):
                return bytes(body)
            body += chunk
    raise too_large(f"The request is over this call's limit of {limit} bytes. Pass large data by reference.")


async def read_object(request: web.Request, limit: int = limits.MB) -> Json:
    """An empty body counts as an object with no members."""
    value = _parse(_text(await read_body(request, limit)) or "{}")
    if not isinstance(value, dict):
        raise invalid(f"The request's body must be a JSON object, not {reprlib.repr(value)}.")
    return value


async def read_payload(request: web.Request, limit: int) -> str | None:
    """JSON text, as it was sent."""
    if text := _text(await read_body(request, limit)):
        _parse(text)
    return text or None


def _text(body: bytes) -> str:
    try:
        return body.decode()
    except UnicodeDecodeError as error:
        raise _unreadable(f"it is not UTF-8 at byte {error.start}") from None


def versions_asked(catalog: Catalog, request: web.Request) -> tuple[str, str | None]:
    """The function's unqualified ARN, and its version unless all are meant."""
    target = catalog.find(request.match_info["function"], request.query.get("Qualifier"))
    if target.qualifier and is_alias(target.qualifier):
        raise invalid(f"The Qualifier cannot be an alias, as {target.qualifier} is. Give a version, or none.")
    return target.arn.rpartition(":")[0], target.qualifier


def flag(request: web.Request, key: str, default: bool) -> bool:
    if (text := request.query.get(key)) is None:
        return default
    if text.lower() not in ("true", "false"):
        raise invalid(f"{key} must be true or false, not {reprlib.repr(text)}.")
    return text.lower() == "true"


def max_items(request: web.Request) -> int:
    text = request.query.get("MaxItems", "0")
    try:
        return int(text)
    except ValueError:
        raise invalid(f"MaxItems must be an integer, not {reprlib.repr(text)}.") from None


def moment(request: web.Request, key: str, default: float) -> float:
    """In epoch seconds."""
    if (text := request.query.get(key)) is None:
        return default
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise invalid(f"{key} must be a time in ISO 8601, not {reprlib.repr(text)}.") from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _parse(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except ValueError as error:
        raise _unreadable(str(error)) from None
    except RecursionError:
        raise _unreadable("it is nested too deeply") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _unreadable(reason: str) -> ServiceError:
    return ServiceError(400, "InvalidRequestContentException", f"Could not parse the request body: {reason}.")
