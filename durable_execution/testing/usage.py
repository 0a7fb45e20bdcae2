"""Counts what a history's executions are billed for, and which operations it was for."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from ..client.history import split_chain
from ..protocol import kinds
from ..protocol.events import ENDINGS, Entry, Event
from ..protocol.limits import utf8_size
from ..protocol.records import CANCEL_REQUEST
from .bulk_jobs import Jobs

_EXECUTION, _RETRIES = "execution", "invocation retries"
_INBOX = (kinds.SLOT, kinds.REPLY, kinds.REFUSAL, kinds.INBOX_LEFT, kinds.INBOX_CLOSED, kinds.UNREAD)
_NAMED_BY_THE_SDK = (*kinds.BOOKKEEPING, kinds.SEAL, kinds.SUCCESSOR, kinds.HAND_OVER, CANCEL_REQUEST)
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_TAKE_ALL = (kinds.MAP, kinds.WAIT_FOR_CALLBACK)
"""All that is inside these, at any depth, counts as theirs."""


@dataclass
class Share:
    operations: int = 0
    bytes_written: int = 0


@dataclass
class Usage:
    shares: dict[str, Share] = field(default_factory=dict)
    invocations: int = 0
    milliseconds: int = 0
    calls_others: bool = False
    lacks_data: bool = False
    lacks_invocation: bool = False
    """History lists an invocation only once it has ended."""

    def share(self, label: str) -> Share:
        return self.shares.setdefault(label, Share())


def usage_of(events: Sequence[Event]) -> Usage:
    usage = Usage()
    for execution in split_chain(events):
        _count(usage, [Entry(event) for event in execution])
    return usage


def _count(usage: Usage, entries: list[Entry]) -> None:
    labels, is_invoked = _Labels(), False
    for entry, following in zip_longest(entries, entries[1:]):
        if entry.type == "InvocationCompleted":
            start, end = (entry.details.get(key) or entry.at for key in ("StartTimestamp", "EndTimestamp"))
            usage.invocations += 1
            usage.milliseconds += max(1, round(1000 * (end - start)))  # Lambda bills whole milliseconds
            if entry.has_error and (following is None or following.type not in ENDINGS):
                usage.share(_RETRIES).operations += 1
            is_invoked = False
            continue
        if entry.operation_type:
            is_new = entry.event["Id"] not in labels.known
            share = usage.share(labels.of(entry))
            share.operations += is_new + bool(entry.retry_delay)  # a poll is a retry too
            usage.calls_others |= entry.operation_type == "CHAINED_INVOKE" or entry.event.get("SubType") == kinds.START
            is_invoked |= entry.verb == "Started"
        else:
            share = usage.share(_EXECUTION)
            share.operations += entry.type == "ExecutionStarted"
        for key in ("Input", "Result", "Error"):
            usage.lacks_data |= entry.left_out(key)
            if payload := entry.payload(key):
                share.bytes_written += utf8_size(payload if isinstance(payload, str) else _compact(payload))
    usage.lacks_invocation |= is_invoked


class _Labels:
    """What each operation of one execution is counted under."""

    def __init__(self) -> None:
        self.known: dict[str, str] = {}
        self._owners: set[str] = set()
        self._jobs = Jobs()

    def of(self, entry: Entry) -> str:
        if (own_id := entry.event["Id"]) not in self.known:
            self.known[own_id] = self._choose(entry)
        return self.known[own_id]

    def _choose(self, entry: Entry) -> str:
        own_id, parent_id, name = entry.event["Id"], entry.event.get("ParentId"), entry.event.get("Name")
        subtype = entry.event.get("SubType") or entry.subject
        if subtype in _TAKE_ALL or parent_id in self._owners:
            self._owners.add(own_id)
        if parent_id in self._owners or (subtype == kinds.PARALLEL_BRANCH and parent_id in self.known):
            return self.known[parent_id]
        if (job := self._jobs.of(entry)) is not None and job.id != own_id:
            return self.known[job.id]
        if subtype in _INBOX:
            return "inbox"
        kind = kinds.label_of(subtype).in_history
        return f"{kind} {name}" if name and subtype not in _NAMED_BY_THE_SDK else kind
