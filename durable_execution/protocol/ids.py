"""The ids that history holds. Both formats are stored, so neither can ever change.

In format 1 an id is its *stem*, the digest of a path. In format 2 it is `STEM-2-TURN[-ARGUMENTS[-SUBJECT]]`. Only the
stem says which operation it is. The rest is what was known of the operation when it was first written.
"""

import re
from collections.abc import Collection
from hashlib import blake2b
from typing import Final

from ..errors import NonDeterminismError
from .records import Record

Fingerprint = tuple[str, str]
"""Digests of a call's arguments and of its subject. Each is empty if there is nothing to compare."""

NO_FINGERPRINT: Final[Fingerprint] = ("", "")
STEM: Final = 32
LAST_TURN: Final = 0xFFFFF
"""With two digests, a longer turn would not fit in an id's 64 characters."""
# A batch's two digests are four shorter ones. Besides these, they are of its containers, and of all in its order.
FIXED: Final = slice(6)
"""In the first: what must never change."""
UNORDERED: Final = slice(7)
"""In the second: what may change, in any order of the branches."""

_MARK: Final = "-2-"
_TURN_AT: Final = STEM + len(_MARK)
_LONG: Final = blake2b(digest_size=16)
_SHORT: Final = blake2b(digest_size=6)


def digest(text: str) -> str:
    state = _LONG.copy()  # quicker than making one
    state.update(text.encode("utf-8", "surrogatepass"))
    return state.hexdigest()


def short_digest(text: str) -> str:
    state = _SHORT.copy()
    state.update(text.encode("utf-8", "surrogatepass"))
    return state.hexdigest()[:11]


def page_path(stem: str, number: int) -> str:
    """Of a page of the `map_steps` with that stem."""
    return f"{stem}/page/{number}"


def rest_path(stem: str, number: int) -> str:
    """Of a wait between two invocations' work on the operation with that stem."""
    return f"{stem}/rest/{number}"


def compose(id_format: int, stem: str, turn: int = 0, fingerprint: Fingerprint = NO_FINGERPRINT) -> str:
    if id_format == 1:
        return stem
    return f"{stem}{_MARK}{turn:x}-{fingerprint[0]}-{fingerprint[1]}".rstrip("-")


def read(stored_id: str) -> tuple[int, Fingerprint]:
    """The turn and the fingerprint in an id of format 2."""
    turn, _, digests = stored_id[_TURN_AT:].partition("-")
    if not digests:
        return int(turn, 16), NO_FINGERPRINT
    arguments, _, subject = digests.partition("-")
    return int(turn, 16), (arguments, subject)


def format_of(records: Collection[Record]) -> int:
    """The format that an execution began on, from its records other than the EXECUTION. Without any, it is 2."""
    others = [record.id for record in records if not record.id.startswith(_MARK, STEM)]
    if not others:
        return 2
    if foreign := next((each for each in others if not re.fullmatch("[0-9a-f]{32}", each)), None):
        newer = re.match(r"[0-9a-f]{32}-\d+-", foreign)
        writer = "a newer release of durable_execution" if newer else "another SDK"
        raise NonDeterminismError(
            f"History has ids, such as {foreign!r}, that are not this SDK's: {writer} wrote them. "
            "Only the SDK that began an execution can go on with it, or replay it."
        )
    if len(others) < len(records):
        raise NonDeterminismError(
            "History has ids of two formats. The function was rolled back to release 0.1 during this execution, "
            "which then ran its finished steps again. Check their effects, and start a new execution."
        )
    return 1
