"""Turns stored names and payloads into what their author wrote. It loads no class, and never raises."""

import json
import re
from datetime import timedelta
from typing import Any

from ..protocol import kinds
from ..protocol.events import Entry
from ..serialization.error_trace import headline
from ..serialization.json_text import TAG, dump

_NAME_ESCAPE = re.compile(r"\\(x[89a-f][0-9a-f]|u(?!00)[0-9a-f]{4}|U000[1-9a-f][0-9a-f]{4})")
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_AS_THEY_ARE = frozenset({"typed", "modeltyped"})
"""These hold pydantic's JSON, in which a "$t" is the user's own."""
_WRAPPERS = frozenset(
    {"value", "fact", "undeclared", "tuple", "set", "frozenset", "enum", "flag", "bytes", "bytearray", "float", "int"}
    | {"datetime", "time", "date", "decimal", "uuid"}
)
_RECORDS = frozenset({"namedtuple", "dataclass", "model", "modelstate"})
_MAPPINGS = frozenset({"dict", "ordereddict", "counter", "defaultdict"})


class _Number(str):
    """Keeps its digits, which a float would round."""


_parse = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=_Number).decode


def readable_name(name: str) -> str:
    """The service takes only ASCII names, so this SDK stores other characters as escapes."""
    return _NAME_ESCAPE.sub(lambda escape: chr(int(escape[1][1:], 16)), name)


def readable_json(text: str) -> str:
    """With characters in place of JSON's escapes for them. Text that is not JSON stays as it is."""
    if "\\u" not in text:
        return text
    try:
        _parse(text)
    except (ValueError, RecursionError):
        return text
    return _STRING.sub(lambda string: dump(json.loads(string[0])) if "\\u" in string[0] else string[0], text)


def readable_value(text: str) -> str:
    """A stored value without the tags that say how to rebuild it."""
    if f'"{TAG}":' in text:
        try:
            return _written(_parse(text), tagged=True)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            pass  # another SDK or serializer wrote it
    return readable_json(text)


def readable_payload(entry: Entry, key: str) -> str | None:
    """Only steps and contexts store tags. Inputs, answers and the execution's result are other people's JSON."""
    if (text := entry.payload(key)) is None:
        return None
    is_stored = entry.subject in ("Step", "Context") and entry.event.get("SubType") != kinds.WAIT_FOR_CALLBACK
    return readable_value(text) if is_stored else readable_json(text)


def _written(node: Any, *, tagged: bool) -> str:
    if isinstance(node, list):
        return f"[{','.join(_written(item, tagged=tagged) for item in node)}]"
    if not isinstance(node, dict):
        return node if isinstance(node, _Number) else dump(node)
    if tagged and TAG in node and "v" in node and (text := _untagged(node[TAG], node["v"])) is not None:
        return text
    return _object(node.items(), tagged=tagged)


def _object(pairs: Any, *, tagged: bool) -> str:
    return "{" + ",".join(f"{_key(key)}:{_written(item, tagged=tagged)}" for key, item in pairs) + "}"


def _key(key: Any) -> str:
    text = _written(key, tagged=True)
    return text if text.startswith('"') else dump(text)


def _untagged(tag: Any, content: Any) -> str | None:
    if tag in _WRAPPERS or tag in _AS_THEY_ARE:
        return _written(content, tagged=tag in _WRAPPERS)
    if tag in _RECORDS or tag in _MAPPINGS:
        return _object(content.items() if tag in _RECORDS else content, tagged=True)
    match tag:
        case "modeljson":
            return _written(_parse(content), tagged=False)
        case "str":
            return dump("".join(content))
        case "timedelta":
            return dump(str(timedelta(*map(int, content))))
        case "error":
            return dump(headline(content))
        case "s3":
            return dump(f"stored in s3://{content['bucket']}/{content['key']}")
    return None
