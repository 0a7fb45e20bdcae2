"""Says why text that a person gave is not JSON. The parser's "Expecting value" covers many different mistakes."""

import json
import unicodedata


def json_fault(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if not error.doc.strip():
        return "it is empty"
    rest, place = error.doc[error.pos : error.pos + 3], f"line {error.lineno} column {error.colno}"
    if rest == "```":
        return f"it has a Markdown code fence at {place}"
    if rest.startswith(("//", "/*", "#")):
        return f"it has a comment at {place}"
    if not rest[:1].isascii():  # such as a curly quote, or a space that looks like any other
        return f"it has the character U+{ord(rest[0]):04X} ({unicodedata.name(rest[0], 'unnamed').lower()}) at {place}"
    return str(error)
