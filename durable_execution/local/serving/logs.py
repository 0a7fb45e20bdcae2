"""What functions print, kept for FilterLogEvents."""

import re
import reprlib
import sqlite3
import time
from collections.abc import Container
from typing import Any

from durable_execution.local.records import Json
from durable_execution.local.serving.patterns import bad_parameter, compile_pattern
from durable_execution.protocol import limits
from durable_execution.protocol.transport import ServiceError

KEPT_LINES = 200_000
_PAGE_EVENTS = 10_000
_SCANNED_LINES = 20_000
"""A page ends here even if it is empty, so that a search does not hold up checkpoints."""
_LAST = 2**63 - 1
_GROUP = re.compile(r"(?:arn:[\w-]+:logs:[\w-]+:[0-9]+:log-group:)?/aws/lambda/([\w.-]+)(?::\*)?", re.ASCII)


class Logs:
    """A function's group is /aws/lambda/NAME. Each invocation has a stream, named by its request id."""

    def __init__(self, db: sqlite3.Connection, functions: Container[str]) -> None:
        self._db = db
        self._functions = functions

    def add(self, function: str, request_id: str, line: str) -> None:
        """The line is committed with the next change of state, or by `flush`."""
        row = (function, request_id or "init", int(time.time() * 1000), line + "\n")
        position = self._db.execute("INSERT INTO logs VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
        if position and position > KEPT_LINES:
            self._db.execute("DELETE FROM logs WHERE position <= ?", (position - KEPT_LINES,))

    def flush(self) -> None:
        self._db.commit()

    def tail(self, function: str, request_id: str, size: int) -> bytes:
        query = "SELECT line FROM logs WHERE function = ? AND stream = ? ORDER BY position DESC"
        text = b""
        for (line,) in self._db.execute(query, (function, request_id)):
            text = line.encode() + text
            if len(text) >= size:
                break
        return text[-size:]

    def filter(self, request: Json) -> Json:
        """FilterLogEvents."""
        function = self._function(request)
        if len(pattern := _member(request, "filterPattern", "")) > 1024:
            raise bad_parameter("filterPattern is over the limit of 1024 characters.")
        matches = compile_pattern(pattern)
        streams, prefix = _member(request, "logStreamNames", []), _member(request, "logStreamNamePrefix", "")
        if streams and prefix:
            raise bad_parameter("Give logStreamNames or logStreamNamePrefix, not both.")
        limit = _integer(request, "limit", _PAGE_EVENTS, 1, _PAGE_EVENTS)
        period = _integer(request, "startTime", 0, 0, _LAST), _integer(request, "endTime", _LAST, 0, _LAST)
        direction, start = _place(request)
        order = ">= ? ORDER BY position" if direction == "f" else "<= ? ORDER BY position DESC"
        rows = self._db.execute(
            "SELECT position, stream, at, line FROM logs "
            f"WHERE function = ? AND at BETWEEN ? AND ? AND position {order}",
            (function, *period, start),
        )
        events: list[Json] = []
        page: Json = {"events": events, "searchedLogStreams": []}
        room = limits.MB
        for scanned, (position, stream, at, line) in enumerate(rows):
            if len(events) == limit or room <= 0 or scanned == _SCANNED_LINES:
                page["nextToken"] = f"{direction}/{position}"
                break
            if (stream in streams if streams else stream.startswith(prefix)) and matches(line):
                room -= limits.utf8_size(line)
                times = {"timestamp": at, "ingestionTime": at}
                events.append({"logStreamName": stream, "message": line, "eventId": f"{position:020}", **times})
        rows.close()
        return page

    def _function(self, request: Json) -> str:
        name, identifier = _member(request, "logGroupName", ""), _member(request, "logGroupIdentifier", "")
        if bool(name) == bool(identifier):
            raise bad_parameter("Give one of logGroupName and logGroupIdentifier.")
        if group := _GROUP.fullmatch(name or identifier):
            function = group[1]
            logged = self._db.execute("SELECT 1 FROM logs WHERE function = ? LIMIT 1", (function,)).fetchall()
            if logged or function in self._functions:
                return function
        raise ServiceError(400, "ResourceNotFoundException", "The specified log group does not exist.")


def _place(request: Json) -> tuple[str, int]:
    if not (token := _member(request, "nextToken", "")):
        return ("f", 0) if _member(request, "startFromHead", True) else ("b", _LAST)
    if (parts := re.fullmatch(r"([fb])/([0-9]{1,18})", token)) is None:
        raise bad_parameter("The specified nextToken is invalid.")
    return parts[1], int(parts[2])


def _member(request: Json, key: str, default: Any) -> Any:
    if (value := request.get(key)) is None:
        return default
    if type(value) is not type(default):
        raise bad_parameter(f"{key} must be of type {type(default).__name__}, not {reprlib.repr(value)}.")
    return value


def _integer(request: Json, key: str, default: int, least: int, most: int) -> int:
    value: int = _member(request, key, default)
    if not least <= value <= most:
        raise bad_parameter(f"{key} must be from {least} to {most}.")
    return value
