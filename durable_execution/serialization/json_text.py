"""Compact JSON that is always valid and always encodable as UTF-8."""

import json
import re
from typing import Any, NoReturn

from durable_execution.serialization.faults import ValueFault

TAG = "$t"
"""The key that marks a JSON object as one of this package's stored forms."""


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


# Trees come from our own walkers, which have already refused cycles.
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")).encode
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)


def has_surrogate(text: str) -> bool:
    return not text.isascii() and re.search(r"[\ud800-\udfff]", text) is not None


def escape_surrogates(text: str) -> str:
    """Python's escape for a lone surrogate is also JSON's."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def dump(tree: Any) -> str:
    if tree is None or type(tree) is int:  # common results, for which setting up an encoder is most of the work
        return "null" if tree is None else repr(tree)
    return escape_surrogates(_encode(tree))


def object_in(text: str | bytes) -> dict[str, Any] | None:
    """For what others wrote, which may be any text. None unless it is a JSON object."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def parse(text: str) -> Any:
    try:
        if text[:1].isspace():
            return _decoder.decode(text)
        tree, end = _decoder.raw_decode(text)  # spares two searches for white space
        return tree if end == len(text) else _decoder.decode(text)
    except RecursionError:
        raise ValueFault("it is nested too deeply") from None
    except ValueError as error:
        raise ValueFault(f"it is not valid JSON ({error})") from None
