"""Crashes an invocation at the checkpoint of a named operation."""

from __future__ import annotations

from collections.abc import Callable

from ..protocol.records import wire_name
from .sandbox import Json, Killed


class Crash:
    """Fires once, at the checkpoint that holds a step's or context's outcome, or any other operation's start."""

    def __init__(self, name: str, *, stored: bool) -> None:
        self.name = name
        self.fired = False
        self._wire_name = wire_name(name)
        self._stored = stored

    def __call__(self, request: Json, send: Callable[[], Json]) -> Json:
        if self.fired or not any(map(self._matches, request["Updates"])):
            return send()
        self.fired = True
        if self._stored:
            send()
        raise Killed(f"Crashed {'after' if self._stored else 'before'} {self.name!r} was recorded")

    def _matches(self, update: Json) -> bool:
        actions = ("SUCCEED", "FAIL") if update["Type"] in ("STEP", "CONTEXT") else ("START",)
        return update.get("Name") == self._wire_name and update["Action"] in actions
