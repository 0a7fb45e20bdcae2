"""Lays an error's record out as a StackTrace that shows what led to it, in the order in which Python prints that."""

from typing import Any

_CAUSE = "The above exception was the direct cause of the following exception:"
_CONTEXT = "During handling of the above exception, another exception occurred:"
_MEMBER = "The above exception is one of a group."
_MEMBERS_SHOWN = 3
_HEADLINE_CHARACTERS = 500


def stack_trace(record: dict[str, Any]) -> list[str]:
    earlier = [(record[key], link) for key, link in (("cause", _CAUSE), ("context", _CONTEXT)) if key in record]
    earlier += [(member, _MEMBER) for member in record.get("exceptions", ())[:_MEMBERS_SHOWN]]
    entries = []
    for other, link in earlier:
        if frames := stack_trace(other):
            entries += [*frames, headline(other), link]
    return [*entries, *record.get("trace", ())]


def own_frames(entries: list[str]) -> list[str]:
    """The end of a StackTrace, which belongs to the error itself."""
    links = [index for index, entry in enumerate(entries) if entry in (_CAUSE, _CONTEXT, _MEMBER)]
    return entries[links[-1] + 1 :] if links else entries


def headline(record: dict[str, Any]) -> str:
    return ": ".join(filter(None, (bare_name(record["class"]), record.get("message", "")[:_HEADLINE_CHARACTERS])))


def bare_name(name: str) -> str:
    return name.rpartition(":")[2].rpartition(".")[2]
