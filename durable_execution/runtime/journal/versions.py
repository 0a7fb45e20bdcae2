"""The execution's records as they stood at each earlier moment of an invocation."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Self, TypeVar

from ...protocol.records import Record

T = TypeVar("T")


class Versions:
    """A snapshot takes constant time. A copy at each checkpoint would make a long execution quadratic."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._records = {record.id: [(0, record)] for record in records}
        self._version = 0

    def update(self, records: Iterable[Record]) -> None:
        self._version += 1
        for record in records:
            self._records.setdefault(record.id, []).append((self._version, record))

    def snapshot(self, describe: Callable[[Record], T]) -> Mapping[str, T]:
        return _Snapshot(self._records, self._version, describe)


class _Snapshot(Mapping[str, T]):
    def __init__(
        self, records: dict[str, list[tuple[int, Record]]], version: int, describe: Callable[[Record], T]
    ) -> None:
        self._records, self._version, self._describe = records, version, describe
        self._size = len(records)

    def __getitem__(self, key: str) -> T:
        for version, record in reversed(self._records[key]):
            if version <= self._version:
                return self._describe(record)
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(list(islice(self._records, self._size)))

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<{self._size} operations>"

    def __deepcopy__(self, _memo: object) -> Self:
        """`dataclasses.asdict` copies what it does not know, and `describe` leads to the whole runtime."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())
