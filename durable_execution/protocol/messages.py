"""Messages, and the records that answer them. These are stored formats, which docs/message-format.md describes."""

import json
from base64 import urlsafe_b64encode
from hashlib import blake2b
from typing import Any, Final, NamedTuple

from ..errors import SerializationError
from ..serialization import UNDECLARED, external_codec
from ..serialization.json_text import dump
from . import raw_json
from .limits import KB, utf8_size

WINDOW: Final = 8
"""The most slots that are open at once. Slot N opens only when all up to N - WINDOW are answered."""
MESSAGE_BYTES: Final = 64 * KB
UNREAD_BYTES: Final = 608 * KB
"""The unread messages, and the open slots at their fullest, must fit a successor's input."""
UNREAD_MESSAGES: Final = 1000
INHERITED_IDS: Final = 1000
PUBLISHED_BYTES: Final = 128 * KB
ID_BYTES: Final = 128

_DEPTH = 128


class Letter(NamedTuple):
    """What a slot was answered with."""

    id: str | None
    body: str = "null"
    class_name: str | None = None
    """What the sender says that the body is."""
    fault: str | None = None
    """Why no workflow may be given it."""


def slot_name(number: int) -> str:
    return f"inbox-{number}"


def slot_number(name: str) -> int:
    return int(name.removeprefix("inbox-"))


def check_id(message_id: object) -> str:
    if not isinstance(message_id, str):
        raise TypeError(f"A message's id is text, not {type(message_id).__name__}. Pass str(id).")
    if not 0 < utf8_size(dump(message_id[: ID_BYTES + 1])) - 2 <= ID_BYTES:
        raise ValueError(f"A message's id takes 1 to {ID_BYTES} bytes of JSON text. Pass a shorter one, or a hash.")
    return message_id


def id_digest(message_id: str) -> str:
    """What a successor inherits in place of an id."""
    return urlsafe_b64encode(blake2b(message_id.encode("utf-8", "surrogatepass"), digest_size=12).digest()).decode()


def to_json(value: Any, what: str, limit: int) -> str:
    try:
        text = external_codec(UNDECLARED, None).encode(value)
    except SerializationError as error:
        raise SerializationError(f"{what} cannot be written as JSON. {error}") from error.__cause__
    return within(text, what, limit)


def within(text: str, what: str, limit: int) -> str:
    if (size := utf8_size(text)) > limit:
        raise SerializationError(
            f"{what} is {size:,} bytes of JSON, and the limit is {limit:,}. Keep the data elsewhere, such as in S3, "
            "and pass its key."
        )
    return text


def write_message(message_id: str, body: str, class_name: str | None) -> str:
    """`body` is JSON."""
    text = raw_json.compose(id=dump(check_id(message_id)), type=class_name and dump(class_name), body=body)
    within(text, "The message", MESSAGE_BYTES)
    if (fault := read_message(text).fault) is not None:
        raise SerializationError(f"The message cannot be sent. {fault}")
    return text


def read_message(text: str) -> Letter:
    """Never raises, as anyone with the grant can answer a slot with anything."""
    try:
        if text.count("[") + text.count("{") > _DEPTH and raw_json.depth_of(text) > _DEPTH:
            raise ValueError(f"it is nested more than {_DEPTH} deep")
        members = raw_json.members(text)
        message_id = check_id(json.loads(members.get("id", "null")))
    except (TypeError, ValueError) as error:
        return Letter(None, fault=f'A message is JSON of the form {{"id": "text", "body": ...}}, but {_lower(error)}.')
    if (size := utf8_size(text)) > MESSAGE_BYTES:
        return Letter(message_id, fault=f"The message is {size:,} bytes, and the limit is {MESSAGE_BYTES:,}.")
    if "body" not in members:
        return Letter(message_id, fault='The message has no "body".')
    if not (class_name := members.get("type", "null")).startswith(('"', "null")):
        return Letter(message_id, fault='The message\'s "type" must be text.')
    return Letter(message_id, members["body"], json.loads(class_name))


def _lower(error: Exception) -> str:
    text = str(error).partition(". ")[0].rstrip(".")
    return text[:1].lower() + text[1:] if text.partition(" ")[0].istitle() else text
