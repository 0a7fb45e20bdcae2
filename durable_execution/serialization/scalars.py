"""The stored forms of the standard library's scalar types, whose modules load only when one is read."""

import re
from collections.abc import Callable
from typing import Any

# zoneinfo looks for a package inside tzdata for each part of a name.
_ZONE_CHARACTERS = 128


def zone_key(moment: Any) -> str | None:
    """The IANA name of a datetime's or time's zone, if it has one."""
    return getattr(moment.tzinfo, "key", None) if type(moment.tzinfo).__module__ == "zoneinfo" else None


def from_numpy(value: Any) -> Any:
    """The Python number, truth value or text that a numpy scalar equals. Any other value is given back."""
    cls = type(value)
    if cls.__module__ == "numpy" and re.fullmatch(r"float(16|32|64)|u?int\d+|bool_?|str_", cls.__name__):
        return value.item()
    return value


def _write_moment(moment: Any) -> str:
    # RFC 9557's suffixes. The offset alone would get arithmetic across a daylight-saving change wrong.
    key = zone_key(moment)
    return f"{moment.isoformat()}{f'[{key}]' if key else ''}{'[fold]' if moment.fold else ''}"


def _read_moment(kind: str, text: str) -> Any:
    import datetime

    stamp, *suffixes = text.replace("]", "").split("[")
    moment = getattr(datetime, kind).fromisoformat(stamp)
    for suffix in suffixes:
        if suffix == "fold":
            moment = moment.replace(fold=1)
        elif len(suffix) > _ZONE_CHARACTERS:
            raise ValueError("the time zone's name is too long")
        else:
            from zoneinfo import ZoneInfo

            moment = moment.replace(tzinfo=ZoneInfo(suffix))
    return moment


def _read_date(text: str) -> Any:
    from datetime import date

    return date.fromisoformat(text)


def _read_timedelta(parts: list[int]) -> Any:
    from datetime import timedelta

    days, seconds, microseconds = parts
    return timedelta(days, seconds, microseconds)


def _read_decimal(text: str) -> Any:
    from decimal import Decimal

    return Decimal(text)


def _read_uuid(text: str) -> Any:
    from uuid import UUID

    return UUID(text)


def _write_bytes(data: bytes) -> str:
    from base64 import b64encode

    return b64encode(data).decode()


def _read_bytes(text: str) -> bytes:
    from base64 import b64decode

    return b64decode(text, validate=True)


def split_surrogate_pairs(text: str) -> list[str]:
    """JSON would read two adjacent lone surrogates back as one character, so they are stored apart."""
    return re.split(r"(?<=[\ud800-\udbff])(?=[\udc00-\udfff])", text)


WRITERS: dict[tuple[str, str], tuple[str, Callable[[Any], Any]]] = {
    ("builtins", "bytes"): ("bytes", _write_bytes),
    ("builtins", "bytearray"): ("bytearray", _write_bytes),
    ("datetime", "datetime"): ("datetime", _write_moment),
    ("datetime", "time"): ("time", _write_moment),
    ("datetime", "date"): ("date", str),
    ("datetime", "timedelta"): ("timedelta", lambda span: [span.days, span.seconds, span.microseconds]),
    ("decimal", "Decimal"): ("decimal", str),
    ("uuid", "UUID"): ("uuid", str),
}
"""By a class's module and name: its tag, and what writes it."""

READERS: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "bytes": (str, _read_bytes),
    "bytearray": (str, lambda text: bytearray(_read_bytes(text))),
    "datetime": (str, lambda text: _read_moment("datetime", text)),
    "time": (str, lambda text: _read_moment("time", text)),
    "date": (str, _read_date),
    "timedelta": (list, _read_timedelta),
    "decimal": (str, _read_decimal),
    "uuid": (str, _read_uuid),
    "float": (str, float),
    "int": (str, lambda text: int(text, 16)),
    "str": (list, "".join),
}
"""By tag: the JSON type of the stored form, and what reads it."""
