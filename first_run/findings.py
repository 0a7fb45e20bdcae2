"""What a check can find."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    HELD = "held"
    BROKEN = "did not hold"
    UNCHECKED = "could not be checked"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    seen: str


class Broken(Exception):
    """The service did not do what the SDK assumes. The message says what it did."""


class Unchecked(Exception):
    """The check did not get as far as its question. The message says why."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Broken(f"{what}: {_brief(found)}, where the SDK expects {_brief(wanted)}")


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 200 else f"{text[:60]}... ({len(text):,} characters)"
