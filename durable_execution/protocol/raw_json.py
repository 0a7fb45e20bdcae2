"""Takes JSON apart without rewriting its values. Reading and writing them again would round their numbers."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NoReturn

_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_SPACE = re.compile(r"[ \t\n\r]*")


def _refuse(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_skip = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse).raw_decode


def depth_of(text: str) -> int:
    """How deep its arrays and objects nest. Unlike a parser's limit, this is the same on every Python and stack."""
    brackets = re.findall(r"[][{}]", _STRING.sub("", text))
    return max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0)


def members(text: str) -> dict[str, str]:
    """The text of each member of an object. Raises `ValueError` for anything else."""
    parts = _parts(text, "{}")
    return {json.loads(key): value for key, value in zip(parts, parts, strict=True)}


def items(text: str) -> list[str]:
    """The text of each item of an array. Raises `ValueError` for anything else."""
    return list(_parts(text, "[]"))


def compose(**texts: str | None) -> str:
    """An object of members that are JSON already. It leaves out those that are None."""
    return "{" + ",".join(f'"{key}":{text}' for key, text in texts.items() if text is not None) + "}"


def _parts(text: str, brackets: str) -> Iterator[str]:
    text = text.strip(" \t\n\r")
    try:
        if text[:1] != brackets[0] or _skip(text)[1] != len(text):
            raise ValueError(f"it is not one JSON {'object' if brackets == '{}' else 'array'}")
        at = _past_space(text, 1)
        while at < len(text) - 1:  # the whole is valid, so one separator follows each part
            end = _skip(text, at)[1]
            yield text[at:end]
            at = _past_space(text, _past_space(text, end) + 1)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _past_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
