"""A page: the outcomes of many items of a `map_steps`, in one payload. It is a stored format."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..serialization.json_text import dump
from . import raw_json
from .limits import KB, PAYLOAD_BYTES, utf8_size
from .records import ErrorObject

PAGE_BYTES = PAYLOAD_BYTES - KB
"""What outcomes may take. The rest is for the page's other members."""
_INDEX_BYTES, _RETRY_BYTES, _ERROR_BYTES = 10, 40, 24


class Ending(NamedTuple):
    """Why the batch ended, and how many items had been started by then."""

    reason: str
    started: int


class Draft:
    """A page that is being filled. Each `add` returns False, and adds nothing, if the outcome does not fit."""

    def __init__(self, offloaded_bytes: int | None) -> None:
        """With `offloaded_bytes`, results and errors go to a payload store, and may take so much."""
        self._offloaded_bytes = offloaded_bytes
        self._results: dict[int, str | None] = {}
        self._errors: dict[int, str] = {}
        self._traces: dict[str, int] = {}
        self._retries: dict[int, tuple[int, int]] = {}
        self._index_bytes = self._value_bytes = 0

    def __bool__(self) -> bool:
        return self._index_bytes > 0

    def _makes_room(self, index_bytes: int, value_bytes: int) -> bool:
        indices, values = self._index_bytes + index_bytes, self._value_bytes + value_bytes
        if self._offloaded_bytes is None:
            if indices + values > PAGE_BYTES:
                return False
        elif self and (indices > PAGE_BYTES - 4 * KB or values > self._offloaded_bytes):  # a reference must fit too
            return False
        self._index_bytes, self._value_bytes = indices, values
        return True

    def add_result(self, index: int, payload: str | None) -> bool:
        """`payload` is None if results are not kept."""
        text = None if payload is None else dump(payload)
        if fits := self._makes_room(_INDEX_BYTES, 0 if text is None else utf8_size(text) + 1):
            self._results[index] = text
        return fits

    def add_error(self, index: int, error: ErrorObject) -> bool:
        """Items tend to fail in the same few places, so each stack trace is stored once."""
        trace = dump(error.get("StackTrace", []))
        text = dump({**error, "StackTrace": (number := self._traces.get(trace, len(self._traces)))})
        size = utf8_size(text) + _ERROR_BYTES + (0 if trace in self._traces else utf8_size(trace))
        if fits := self._makes_room(_INDEX_BYTES, size):
            self._errors[index], self._traces[trace] = text, number
        return fits

    def add_retry(self, index: int, attempts: int, due_ms: int) -> bool:
        if fits := index in self._retries or self._makes_room(_RETRY_BYTES, 0):
            self._retries[index] = attempts, due_ms
        return fits

    def values(self) -> str:
        """The part that a payload store may keep."""
        results = [text for _, text in sorted(self._results.items()) if text is not None]
        return raw_json.compose(
            results=_array(results),
            errors=_array([text for _, text in sorted(self._errors.items())]),
            traces=_array(list(self._traces)),
        )

    def write(self, of: str, total: int, ending: Ending | None, values: str | None, reference: str | None) -> str:
        """`of` is the stem of the operation's id. One of `values` and `reference` is given."""
        is_open = [index for index in self._retries if index not in self._results and index not in self._errors]
        return raw_json.compose(
            of=dump(of),
            total=dump(total),
            succeeded=dump(_runs(sorted(self._results))),
            failed=dump(sorted(self._errors)) if self._errors else None,
            retries=dump([[index, *self._retries[index]] for index in is_open]) if is_open else None,
            ending=None if ending is None else dump(ending._asdict()),
            values=values,
            offloaded=None if reference is None else dump(reference),
        )


def _array(texts: Sequence[str]) -> str | None:
    return f"[{','.join(texts)}]" if texts else None


def _runs(indices: Sequence[int]) -> list[int]:
    """The first index and the length of each run of consecutive ones."""
    runs: list[int] = []
    for _, pairs in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        run = list(pairs)
        runs += run[0][1], len(run)
    return runs


class Page:
    def __init__(self, payload: str) -> None:
        members = json.loads(payload)
        runs = members["succeeded"]
        self.of: str = members["of"]
        self.total: int = members["total"]
        self.succeeded = [range(first, first + count) for first, count in zip(runs[::2], runs[1::2], strict=True)]
        self.failed: list[int] = members.get("failed", [])
        self.retries: list[tuple[int, int, int]] = members.get("retries", [])
        """Each item's index, how many attempts it has had, and when the next is due."""
        self.ending = Ending(**members["ending"]) if "ending" in members else None
        self.reference: str | None = members.get("offloaded")
        self._values: dict[str, Any] = members.get("values", {})

    def take_in(self, offloaded: str) -> None:
        """Gives it the text that its reference stands for."""
        self._values = json.loads(offloaded)

    @property
    def successes(self) -> int:
        return sum(map(len, self.succeeded))

    def results(self) -> list[str]:
        """The payloads of `succeeded`, or none if they were not kept."""
        results: list[str] = self._values.get("results", [])
        return results

    def errors(self) -> Iterator[ErrorObject]:
        """Those of `failed`."""
        for error in self._values.get("errors", ()):
            yield {**error, "StackTrace": self._values["traces"][error["StackTrace"]]}
