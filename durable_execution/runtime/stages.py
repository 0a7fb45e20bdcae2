"""The base of the enums that describe a life cycle."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Self


class _Moves(dict["Stage", "Stage"]):
    """Remembers each move that it has allowed. A step makes a dozen, and so they cost one lookup each."""

    def __init__(self, start: "Stage") -> None:
        self._start = start

    def __missing__(self, stage: "Stage") -> "Stage":
        if stage.name not in self._start.following:
            raise RuntimeError(f"durable_execution has a bug: it went from {self._start} to {stage}. Please report it.")
        return self.setdefault(stage, stage)


class Stage(Enum):
    """Each member is set to the names of those that may follow it, so the class reads as a table of transitions."""

    following: tuple[str, ...]
    is_final: bool
    to: Callable[["Stage"], Any]
    """Use as `self.stage = self.stage.to(NEXT)`. A move that the table lacks is a bug in the SDK, and raises."""

    def __new__(cls, *following: str) -> Self:
        stage = object.__new__(cls)
        stage._value_, stage.following, stage.to = len(cls.__members__), following, _Moves(stage).__getitem__
        stage.is_final = not following
        return stage

    __hash__ = object.__hash__
