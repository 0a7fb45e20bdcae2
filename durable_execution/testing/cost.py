"""What an execution costs, estimated from its history."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..protocol.events import Event
from ..protocol.limits import KB, MB
from ..serialization.faults import clip
from ..terminal import safe_text
from .bulk_jobs import counted
from .usage import Share, Usage, usage_of

_LISTED_PRICES = "us-east-1 prices of December 2026"
_GB = 1024 * MB
_MILLION = 1_000_000
_TOLD_SHARES = 3
_LABEL_CHARACTERS = 40


class _Terms(NamedTuple):
    memory_mb: float = 1024
    per_million_operations: float = 8
    per_gb_written: float = 0.25
    per_gb_second: float = 0.0000166667
    per_million_invocations: float = 0.20


class Cost:
    """An estimate from history, for a whole chain. `str()` gives it with the costliest operations and what it omits."""

    def __init__(self, usage: Usage, terms: _Terms, *, is_virtual: bool) -> None:
        self._usage, self._terms, self._is_virtual = usage, terms, is_virtual

    @property
    def operations(self) -> int:
        """Each execution and each operation counts one, as does each step retry, poll and invocation retry."""
        return sum(share.operations for share in self._usage.shares.values())

    @property
    def bytes_written(self) -> int:
        """Inputs, results and errors, as history holds them."""
        return sum(share.bytes_written for share in self._usage.shares.values())

    @property
    def invocations(self) -> int:
        """Those that have ended."""
        return self._usage.invocations

    @property
    def gb_seconds(self) -> float:
        """At 1,024 MB unless `priced` was told otherwise. On a virtual clock, computing takes no time."""
        return self._usage.milliseconds / 1000 * self._terms.memory_mb / 1024

    @property
    def dollars(self) -> float:
        requests = self.invocations * self._terms.per_million_invocations / _MILLION
        compute = self.gb_seconds * self._terms.per_gb_second
        return self._price(Share(self.operations, self.bytes_written)) + requests + compute

    @property
    def by_operation(self) -> dict[str, float]:
        """The dollars for operations and data, costliest first, under labels such as "step charge"."""
        prices = {label: self._price(share) for label, share in self._usage.shares.items()}
        return dict(sorted(prices.items(), key=lambda pair: -pair[1]))

    def priced(
        self,
        *,
        memory_mb: int | None = None,
        per_million_operations: float | None = None,
        per_gb_written: float | None = None,
        per_gb_second: float | None = None,
        per_million_invocations: float | None = None,
    ) -> Cost:
        """The same estimate for another memory size, or at other prices in dollars. What is not given stays."""
        values = memory_mb, per_million_operations, per_gb_written, per_gb_second, per_million_invocations
        given = {name: value for name, value in zip(_Terms._fields, values, strict=True) if value is not None}
        for name, value in given.items():
            if name == "memory_mb" and (type(value) is not int or value < 128):
                raise ValueError(f"memory_mb is the function's MemorySize: an int of 128 or more, not {value!r}.")
            if type(value) not in (int, float) or not 0 <= value < math.inf:
                raise ValueError(f"{name} is a price in dollars: an int or a float of 0 or more, not {value!r}.")
        return Cost(self._usage, self._terms._replace(**given), is_virtual=self._is_virtual)

    def _price(self, share: Share) -> float:
        operations = share.operations * self._terms.per_million_operations / _MILLION
        return operations + share.bytes_written * self._terms.per_gb_written / _GB

    def _prices(self) -> str:
        return _LISTED_PRICES if self._terms[1:] == _Terms()[1:] else "the given prices"

    def _omissions(self) -> Iterator[str]:
        usage = self._usage
        if usage.lacks_data:
            yield "the data that this history lacks"
        if usage.calls_others:
            yield "the functions that it invoked or started"
        if usage.lacks_invocation:
            yield "an invocation with no recorded end"
        if self._is_virtual:
            yield "CPU time (the clock is virtual)"
        yield from ("retention", "S3 and other services")

    def __str__(self) -> str:
        amounts = (
            counted(self.operations, "operation"),
            f"{_size(self.bytes_written)} written",
            counted(self.invocations, "invocation"),
            f"{_rounded(self.gb_seconds)} GB-s",
        )
        lines = [
            f"Estimated cost: {money(self.dollars)}, at {self._terms.memory_mb:,} MB and {self._prices()}",
            f"  for {', '.join(amounts)}",
        ]
        for label, dollars in islice(self.by_operation.items(), _TOLD_SHARES):
            share, name = self._usage.shares[label], safe_text(clip(label, _LABEL_CHARACTERS))
            used = f"{counted(share.operations, 'operation')}, {_size(share.bytes_written)}"
            lines.append(f"  {money(dollars):<10} {name}: {used}")
        return "\n".join([*lines, f"  not counted: {', '.join(self._omissions())}"])

    def __repr__(self) -> str:
        return f"<Cost {money(self.dollars)} for {counted(self.operations, 'operation')}>"


def cost_of(events: Sequence[Event], *, is_virtual: bool = False) -> Cost:
    return Cost(usage_of(events), _Terms(), is_virtual=is_virtual)


def cost_fields(cost: Cost) -> dict[str, Any]:
    """For `--json`."""
    names = ("dollars", "operations", "bytes_written", "invocations", "gb_seconds")
    return {
        **{name: getattr(cost, name) for name in names},
        "memory_mb": cost._terms.memory_mb,
        "prices": cost._prices(),
        "by_operation": cost.by_operation,
        "not_counted": list(cost._omissions()),
    }


def money(dollars: float) -> str:
    return f"${_rounded(dollars)}"


def _rounded(number: float) -> str:
    """With two decimals or two significant digits, whichever says more, and never an exponent."""
    return f"{number:,.{max(2, 1 - math.floor(math.log10(number))) if number else 0}f}"


def _size(size: int) -> str:
    return f"{size / MB:,.1f} MB" if size >= MB else f"{size / KB:.1f} KB" if size >= KB else counted(size, "byte")
