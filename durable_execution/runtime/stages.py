"""The base of the enums that describe a life cycle."""

from enum import Enum
from typing import Self, TypeVar

S = TypeVar("S", bound="Stage")


class Stage(Enum):
    """Each member is set to the names of those that may follow it, so the class reads as a table of transitions."""

    following: tuple[str, ...]

    def __new__(cls, *following: str) -> Self:
        stage = object.__new__(cls)
        stage._value_, stage.following = len(cls.__members__), following
        return stage

    def to(self, stage: S) -> S:
        """Use as `self.stage = self.stage.to(NEXT)`. A move that the table lacks is a bug in the SDK."""
        if stage._name_ not in self.following:
            raise RuntimeError(f"durable_execution has a bug: it went from {self} to {stage}. Please report it.")
        return stage
