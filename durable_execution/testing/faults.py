"""Crashes and service faults, injected at a chosen checkpoint."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from ..protocol.records import wire_name
from ..protocol.transport import ServiceError
from .sandbox import Json, Killed


class Fault(StrEnum):
    """What can go wrong with a checkpoint call."""

    THROTTLING = "throttling"
    SERVER_ERROR = "server_error"
    LOST_REPLY = "lost_reply"
    """The service stores the batch, and its answer never arrives."""
    STALE_TOKEN = "stale_token"


class Mishap(NamedTuple):
    stored: bool
    error: Callable[[], Exception]


MISHAPS = {
    Fault.THROTTLING: Mishap(False, lambda: ServiceError(429, "TooManyRequestsException", "Rate exceeded")),
    Fault.SERVER_ERROR: Mishap(False, lambda: ServiceError(500, "ServiceException", "An injected failure")),
    Fault.LOST_REPLY: Mishap(True, lambda: ServiceError(0, "ConnectionError", "The reply was lost")),
    Fault.STALE_TOKEN: Mishap(
        False, lambda: ServiceError(400, "InvalidParameterValueException", "Invalid checkpoint token")
    ),
}


def crash(place: str, *, stored: bool) -> Mishap:
    return Mishap(stored, lambda: Killed(f"Crashed {'after' if stored else 'before'} {place} was recorded"))


class Injection:
    """Strikes `times` calls in a row, from the one that `at` picks.

    A name picks the call with that step's or context's outcome, or with any other operation's start. A number counts
    the calls that carry updates, from 1.
    """

    def __init__(self, mishap: Mishap, at: str | int, times: int = 1) -> None:
        self.at = at
        self.fired = False
        self.request: Json | None = None
        """The first request that it struck."""
        self._mishap = mishap
        self._left = times
        self._calls = 0

    def __call__(self, request: Json, send: Callable[[], Json]) -> Json:
        if not self._left or not (self.fired or self._picks(request["Updates"])):
            return send()
        self.fired, self.request = True, self.request or request
        self._left -= 1
        if self._mishap.stored:
            send()
        raise self._mishap.error()

    def _picks(self, updates: list[Json]) -> bool:
        if isinstance(self.at, int):
            self._calls += bool(updates)
            return self._calls == self.at
        name = wire_name(self.at)
        return any(update.get("Name") == name and update["Action"] in _decisive(update) for update in updates)


def _decisive(update: Json) -> tuple[str, ...]:
    return ("SUCCEED", "FAIL") if update["Type"] in ("STEP", "CONTEXT") else ("START",)
