"""Finds where the trouble behind a recorded error began."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ..serialization.error_trace import headline, own_frames
from ..serialization.faults import clip

if TYPE_CHECKING:
    from ..client.views import RecordedError

_FILE_CHARACTERS = 80
_FRAME = re.compile(r'\s*File "(.+)", line (\d{1,9})(?:, in (.+))?')
_OURS = re.compile(r"[/\\]durable_execution[/\\]((runtime|operations|serialization|protocol|testing)[/\\].+|\w+\.py)$")
_LIBRARY = re.compile(r"[/\\](site-packages|dist-packages|lib[/\\]python[\d.]+t?|Lib)[/\\]|^/var/runtime/|^<frozen ")


class Place(NamedTuple):
    file: str
    line: int
    function: str | None

    @property
    def short(self) -> Place:
        """Without the file's folder."""
        return self._replace(file=self.file.replace("\\", "/").rpartition("/")[2])

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f", in {self.function}" if self.function else "")


class RootCause(NamedTuple):
    summary: str | None
    """Its type and message, or None if it is the recorded error itself."""
    place: Place | None

    def __str__(self) -> str:
        if self.summary is None:
            return f"Raised at {self.place}"
        return f"Root cause{f' at {self.place}' if self.place else ''}: {self.summary}"


def root_cause(error: RecordedError) -> RootCause | None:
    """Follows causes, and a group's first member. The place is the innermost that is not in a library, if any is."""
    summary, traces = None, [own_frames([str(entry) for entry in error.stack_trace])]
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):  # another SDK wrote the data
        for record in _earlier(json.loads(error.data or "")):
            summary = headline(record)
            traces.append([str(entry) for entry in record.get("trace", ())])
    places = [
        Place(match[1], int(match[2]), match[3])
        for trace in traces
        for entry in trace
        if (match := _FRAME.match(entry)) and not _OURS.search(match[1])
    ]
    places = [place for place in places if not _LIBRARY.search(place.file)] or places
    return RootCause(summary, places[-1] if places else None) if summary or places else None


def where(error: RecordedError | None) -> str:
    """For the end of a timeline's line."""
    place = error and (root := root_cause(error)) and root.place
    return f"  at {clip(place.short.file, _FILE_CHARACTERS)}:{place.line}" if place else ""


def _earlier(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if "durable_execution" in record:
        while record := (record.get("exceptions") or [record.get("cause", {})])[0]:
            yield record
