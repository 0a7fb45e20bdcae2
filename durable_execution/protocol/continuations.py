"""How an execution names its successor, what it hands over, and the result that points there. All are stored formats.

A user's data is never taken for these. An input counts as an envelope only in the execution whose name is derived from
it, and a result that would count as a pointer is wrapped.
"""

import json
import re
from decimal import Decimal
from typing import NamedTuple

from ..serialization.json_text import dump
from . import raw_json
from .ids import digest
from .kinds import MARK
from .qualifiers import execution_name_of, function_name_of

_KEPT_CHARACTERS, _HASH_CHARACTERS = 39, 24
_ESCAPED = f'{{{MARK}:"escaped","result":'


class Origin(NamedTuple):
    """The first execution of a chain."""

    arn: str
    started_ms: int
    input_digest: str


class Envelope(NamedTuple):
    """A successor's input. `input`, `messages` and `published` are JSON."""

    origin: Origin
    generation: int
    previous_arn: str
    previous_started_ms: int
    qualifier: str
    input: str
    messages: list[str]
    ids: list[str]
    """Digests of the ids of the latest messages that are not among `messages`, oldest first."""
    published: str | None

    def write(self) -> str:
        first = {"arn": self.origin.arn, "started": self.origin.started_ms, "input": self.origin.input_digest}
        members = raw_json.compose(
            version="1",
            first=dump(first),
            previous=dump({"arn": self.previous_arn, "started": self.previous_started_ms}),
            generation=dump(self.generation),
            qualifier=dump(self.qualifier),
            input=self.input,
            published=self.published,
            messages=f"[{','.join(self.messages)}]",
            ids=dump(self.ids),
        )
        return f'{{{MARK}:"continuation",{members[1:]}'


class NewerFormatError(ValueError):
    """A later release wrote the envelope."""


def successor_name(first_name: str, arn: str, started_ms: int) -> str:
    """A taken name gives no error, and an ARN can be used again. So the start time goes into the hash too."""
    return f"{first_name[:_KEPT_CHARACTERS]}-{_link(arn, started_ms)}"


def may_be_a_successors(name: str) -> bool:
    return re.search(f"-[0-9a-f]{{{_HASH_CHARACTERS}}}$", name) is not None


def _link(arn: str, started_ms: int) -> str:
    return digest(f"{arn} {started_ms}")[:_HASH_CHARACTERS]


def read_envelope(text: str | None, execution_name: str) -> Envelope | None:
    """None if the input is the user's own."""
    if not text or MARK not in text or not may_be_a_successors(execution_name):
        return None
    try:
        members = raw_json.members(text)
        previous = json.loads(members["previous"])
        if not execution_name.endswith(_link(previous["arn"], previous["started"])):
            return None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    if members.get("version") != "1":
        raise NewerFormatError("A newer release of durable_execution handed over to this execution. Upgrade the SDK.")
    first = json.loads(members["first"])
    return Envelope(
        Origin(first["arn"], first["started"], first["input"]),
        int(members["generation"]),
        previous["arn"],
        previous["started"],
        json.loads(members["qualifier"]),
        members["input"],
        raw_json.items(members["messages"]),
        json.loads(members["ids"]),
        members.get("published"),
    )


def input_digest(text: str) -> str:
    """Spacing and the order of keys do not count. Comparing the values would take true for 1."""
    try:
        return digest(json.dumps(json.loads(text or "null", parse_float=Decimal), sort_keys=True, default=repr))
    except (ValueError, RecursionError):
        return digest(text)


def write_pointer(successor_arn: str, envelope: Envelope) -> str:
    previous = {"arn": envelope.previous_arn, "started": envelope.previous_started_ms}
    return dump({"$durable": "continued", "arn": successor_arn, "previous": previous})


def read_pointer(result: str | None, function: str) -> str | None:
    """The successor's ARN, if this is the result of an execution of `function` that continued as new."""
    if not result or not result.startswith(f'{{{MARK}:"continued"'):
        return None
    try:
        pointer = json.loads(result)
        arn, previous = pointer["arn"], pointer["previous"]
        is_linked = execution_name_of(arn).endswith(_link(previous["arn"], previous["started"]))
        return str(arn) if is_linked and function_name_of(arn) == function_name_of(function) else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def escape(result: str, function: str) -> str:
    return f"{_ESCAPED}{result}}}" if _needs_escaping(result, function) else result


def unescape(result: str, function: str) -> str:
    return _inside(result) if result.startswith(_ESCAPED) and _needs_escaping(result, function) else result


def _needs_escaping(result: str, function: str) -> bool:
    """Whether it is a pointer inside any number of wrappers. Other results that merely look alike stay as they are."""
    while result.startswith(_ESCAPED):
        result = _inside(result)
    return read_pointer(result, function) is not None


def _inside(wrapped: str) -> str:
    return wrapped[len(_ESCAPED) : -1]
