"""Describes an exception as a record of JSON values. What cannot be kept is left out and listed, never fatal."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any

from durable_execution.serialization.classes import is_stand_in, remember
from durable_execution.serialization.faults import Fault, clip, safe_repr
from durable_execution.serialization.json_text import dump
from durable_execution.serialization.records import is_validation_error
from durable_execution.serialization.repeats import bounded_str, refuse_repeats

TRACEBACK_NOTE = "Original traceback (most recent call last):\n"

_CHAIN_LENGTH = 16
_RELATED_FRAMES = 8
_GROUP_MEMBERS = ("message", "exceptions")


def slots_of(cls: type) -> dict[str, Any]:
    """The descriptors of `__slots__`, and of builtins' own state, such as OSError's `errno`."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
        and not name.startswith("__")
        and not (base is BaseExceptionGroup and name in _GROUP_MEMBERS)
        and not (base is AttributeError and name == "obj")  # any object at all, kept only for suggestions
    }


class Capture:
    """Records one exception and those that it leads to.

    `characters` bounds each message, argument and field; `frames` the traceback; `related` the other exceptions.
    """

    def __init__(
        self,
        tag: Callable[[Any, int, Capture], Any],
        *,
        characters: int = sys.maxsize,
        frames: int = _RELATED_FRAMES,
        related: int = 10_000,
    ) -> None:
        self._tag = tag
        self._characters = characters
        self._frames = frames
        self._related = related
        self._open: list[BaseException] = []

    def record(self, error: BaseException, depth: int) -> dict[str, Any]:
        if self._open:
            if not self._has_room_for(error):
                raise Fault("it leads to too many exceptions")
            self._related -= 1
        frames = min(self._frames, _RELATED_FRAMES) if self._open else self._frames
        self._open.append(error)
        try:
            return self._describe(error, depth + 1, frames)
        finally:
            self._open.pop()

    def _has_room_for(self, error: BaseException) -> bool:
        return self._related > 0 and len(self._open) < _CHAIN_LENGTH and all(error is not other for other in self._open)

    def _describe(self, error: BaseException, depth: int, frames: int) -> dict[str, Any]:
        lost: list[str] = []
        notes, trace = _notes_and_trace(error, frames)
        record = identify(error) | {"message": clip(bounded_str(error), self._characters)}
        parts: dict[str, Any] = {}
        if isinstance(error, BaseExceptionGroup):
            parts["args"] = [clip(error.message, self._characters)]
            parts["exceptions"] = self._members(error, depth, lost)
        else:
            parts["args"] = [self._or_text(arg, depth) for arg in vars(BaseException)["args"].__get__(error)]
        if is_validation_error(type(error)):
            parts["validation"] = self._validation(error, depth)
        if error.__cause__ is not None and self._has_room_for(error.__cause__):
            parts["cause"] = self.record(error.__cause__, depth)
        parts["fields"] = {name: self._field(name, item, depth, lost) for name, item in _fields(error).items()}
        parts["notes"] = [clip(note, self._characters) for note in notes]
        parts["trace"] = [clip(frame, max(self._characters, 200)) for frame in trace]
        parts["lost"] = lost
        return record | {key: part for key, part in parts.items() if part}

    def _fitting(self, value: Any, depth: int) -> Any:
        if type(value) is str:
            return self._tag(clip(value, self._characters), depth, self)
        refuse_repeats(value, in_error=True)
        tree = self._tag(value, depth, self)
        # Numbers are always small, and an exception's parts have each been bounded already.
        bounded = self._characters == sys.maxsize or isinstance(value, (int, float, BaseException))
        if not bounded and len(dump(tree)) > self._characters:
            raise Fault("it is too large")
        return tree

    def _or_text(self, value: Any, depth: int) -> Any:
        try:
            return self._fitting(value, depth)
        except Exception:
            return clip(bounded_str(value), self._characters)

    def _field(self, name: str, value: Any, depth: int, lost: list[str], *, by_key: bool = True) -> Any:
        try:
            return self._fitting(value, depth)
        except Exception:
            # One bad entry, such as a response's body, should not cost the status beside it.
            if by_key and type(value) is dict and len(value) <= 16 and all(_is_word(key) for key in value):
                return {
                    key: self._field(f"{name}[{key!r}]", item, depth + 1, lost, by_key=False)
                    for key, item in value.items()
                }
            lost.append(name)
            return None

    def _members(self, group: BaseExceptionGroup[Any], depth: int, lost: list[str]) -> list[Any]:
        # Which `except*` clauses run depends on the classes, so one member of each comes before the rest.
        firsts = {type(member): index for index, member in reversed(list(enumerate(group.exceptions)))}
        kept = {}
        for index in dict.fromkeys([*sorted(firsts.values()), *range(len(group.exceptions))]):
            if self._has_room_for(group.exceptions[index]):
                kept[index] = self.record(group.exceptions[index], depth)
        if dropped := len(group.exceptions) - len(kept):
            lost.append(f"{dropped} of the group's exceptions")
        return [kept[index] for index in sorted(kept)] or [identify(group.exceptions[0])]

    def _validation(self, error: Any, depth: int) -> dict[str, Any]:
        lines = [
            {
                "type": line["type"],
                "loc": list(line["loc"]),
                "msg": clip(line["msg"], self._characters),
                "input": self._or_text(line["input"], depth),
                "ctx": {key: self._or_text(item, depth) for key, item in line.get("ctx", {}).items()},
            }
            for line in error.errors(include_url=False)[: max(self._related, 1)]
        ]
        return {"title": error.title, "errors": lines}


def identify(error: BaseException) -> dict[str, Any]:
    """The least that a record holds: the class, and the bases to fall back on."""
    own, *bases = [cls for cls in type(error).__mro__ if issubclass(cls, BaseException) and not is_stand_in(cls)]
    record: dict[str, Any] = {"class": remember(own)}
    # Builtins are always loaded, and Exception itself says nothing.
    if own.__module__ != "builtins" and (names := [remember(b) for b in bases if b not in (Exception, BaseException)]):
        record["bases"] = list(dict.fromkeys(names))
    return record


def _is_word(key: object) -> bool:
    return type(key) is str and key.isidentifier()


def _fields(error: BaseException) -> dict[str, Any]:
    fields = {name: item for name, item in vars(error).items() if type(name) is str and not name.startswith("__")}
    for name, slot in slots_of(type(error)).items():
        try:
            item = slot.__get__(error)
        except AttributeError:
            continue
        # A builtin's unset member reads as None, but prints differently once it is set to None.
        if item is not None or slot.__objclass__.__module__ != "builtins":
            fields[name] = item
    return fields


def _notes_and_trace(error: BaseException, frames: int) -> tuple[list[str], list[str]]:
    """An error that was itself rebuilt keeps the traceback of where it first happened."""
    from traceback import format_tb

    attached = vars(error).get("__notes__")
    notes, trace = [], None
    for note in attached if isinstance(attached, list) else ():
        if isinstance(note, str) and note.startswith(TRACEBACK_NOTE):
            trace = re.split(r"\n(?=  File )", note.removeprefix(TRACEBACK_NOTE))
        else:
            notes.append(note if isinstance(note, str) else safe_repr(note))
    if not frames:
        return notes, []
    if trace is None:
        trace = [frame.rstrip("\n") for frame in format_tb(error.__traceback__, -frames)]
    return notes, trace[-frames:]
