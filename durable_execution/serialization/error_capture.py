"""Describes an exception as a record of JSON values. What cannot be kept is left out and listed, never fatal."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from durable_execution.serialization.classes import is_stand_in, remember
from durable_execution.serialization.error_gaps import NotStored
from durable_execution.serialization.faults import ValueFault, args_of, clip, error_name, safe_repr
from durable_execution.serialization.http_objects import Writer
from durable_execution.serialization.http_secrets import Redactor, library_of
from durable_execution.serialization.json_text import TAG, dump
from durable_execution.serialization.records import is_validation_error
from durable_execution.serialization.repeats import bounded_str, refuse_repeats

TRACEBACK_NOTE = "Original traceback (most recent call last):\n"
GAP = "lost"
"""The tag of an argument, a field or a field's entry that was not stored."""
HTTP = "http"
"""The tag of an HTTP library's object."""

_CHAIN_LENGTH = 16
_RELATED_FRAMES = 16
_DICT_LEVELS = 2
_CONTEXT_CHARACTERS = 500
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
        self._redactor: Redactor

    def record(self, error: BaseException, depth: int) -> dict[str, Any]:
        if self._open:
            if not self._has_room_for(error):
                raise ValueFault("it leads to too many exceptions")
            self._related -= 1
        else:
            self._redactor = Redactor(error)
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
        record = identify(error) | {"message": self._text(bounded_str(error))}
        parts: dict[str, Any] = {}
        if isinstance(error, BaseExceptionGroup):
            parts["args"] = [self._text(error.message)]
            parts["exceptions"] = self._members(error, depth, lost)
        else:
            parts["args"] = [self._argument(arg, depth) for arg in args_of(error)]
        if is_validation_error(type(error)):
            parts["validation"] = self._validation(error, depth)
        if error.__cause__ is not None and self._has_room_for(error.__cause__):
            parts["cause"] = self.record(error.__cause__, depth)
        parts["fields"] = {name: self._field(name, item, depth, lost) for name, item in _fields(error).items()}
        parts["context"] = self._outline(_context_of(error), frames)
        parts["notes"] = [self._text(note) for note in notes]
        parts["trace"] = self._frames_of(trace)
        parts["lost"] = lost
        return record | {key: part for key, part in parts.items() if part}

    def _outline(self, error: BaseException | None, frames: int) -> dict[str, Any] | None:
        """An error that was being handled is kept for the reader of a traceback: its name, message and frames."""
        if error is None or frames < _RELATED_FRAMES or not self._has_room_for(error):
            return None
        self._related -= 1
        self._open.append(error)
        try:
            outline = {
                "class": error_name(error),
                "message": clip(self._text(bounded_str(error)), _CONTEXT_CHARACTERS),
                "cause": self._outline(error.__cause__, frames),
                "context": self._outline(_context_of(error), frames),
                "trace": self._frames_of(_notes_and_trace(error, _RELATED_FRAMES)[1]),
            }
            return {key: part for key, part in outline.items() if part}
        finally:
            self._open.pop()

    def _text(self, text: str) -> str:
        return clip(self._redactor.text(text), self._characters)

    def _frames_of(self, trace: list[str]) -> list[str]:
        return [clip(self._redactor.text(frame), max(self._characters, 200)) for frame in trace]

    def _fitting(self, value: Any, depth: int, name: str = "") -> Any:
        if type(value) is str:
            return self._tag(clip(self._redactor.tree(value, name), self._characters), depth, self)
        refuse_repeats(value, in_error=True)
        tree = self._tag(value, depth, self)
        if isinstance(value, (int, float, BaseException)):  # small, or bounded and cleaned part by part
            return tree
        tree = self._redactor.tree(tree, name)
        if self._characters != sys.maxsize and len(dump(tree)) > self._characters:
            raise ValueFault("it is too large")
        return tree

    def _or_text(self, value: Any, depth: int) -> Any:
        try:
            return self._fitting(value, depth)
        except Exception:
            return self._text(bounded_str(value))

    def _http_object(self, value: Any) -> dict[str, Any] | None:
        if self._redactor.active and (described := Writer(self._redactor, self._characters).describe(value)):
            return {TAG: HTTP, "c": described[0], "v": described[1]}
        return None

    def _argument(self, value: Any, depth: int) -> Any:
        with suppress(Exception):
            if type(value) is not NotStored:
                return self._http_object(value) or self._fitting(value, depth)
        # The text of an HTTP library's object may list its headers.
        parts = value if type(value) in (tuple, list) else (value,)
        if any(type(part) is NotStored or (library_of(part) and not isinstance(part, BaseException)) for part in parts):
            return {TAG: GAP}
        return self._text(bounded_str(value))

    def _field(self, name: str, value: Any, depth: int, lost: list[str], keys: tuple[str, ...] = ()) -> Any:
        if type(value) is NotStored:  # the error was rebuilt, and a note of its own lists this already
            return {TAG: GAP}
        own_name = keys[-1] if keys else name
        with suppress(Exception):
            return self._http_object(value) or self._fitting(value, depth, own_name)
        if type(value) is dict and self._redactor.active and own_name.lower().endswith("headers"):
            with suppress(Exception):
                return self._tag(dict(Writer(self._redactor, self._characters).headers(value)), depth, self)
        # One bad entry, such as a response's body, should not cost the status beside it.
        elif type(value) is dict and len(keys) < _DICT_LEVELS and len(value) <= 16 and all(map(_is_word, value)):
            return {key: self._field(name, item, depth + 1, lost, (*keys, key)) for key, item in value.items()}
        lost.append(name + "".join(f"[{key!r}]" for key in keys))
        return {TAG: GAP}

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
                "msg": self._text(line["msg"]),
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
        if record["class"] in names:  # pydantic-ai's HTTP errors take the name of a base, which is all that it finds
            record["namesake"] = True
    return record


def _is_word(key: object) -> bool:
    return type(key) is str and key.replace("-", "_").isidentifier()


def _context_of(error: BaseException) -> BaseException | None:
    """A group is raised while one of its own members is handled, so its context would say nothing new."""
    hidden = error.__suppress_context__ or error.__cause__ is not None or isinstance(error, BaseExceptionGroup)
    return None if hidden else error.__context__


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
