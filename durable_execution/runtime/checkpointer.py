"""Sends updates to the service, one call at a time, and reads what changed from the replies."""

from __future__ import annotations

import asyncio
import itertools
import os
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..protocol.limits import BATCH_BYTES, BATCH_UPDATES
from ..protocol.records import IN_SECONDS, Record, checkpoint_request, size_bound
from ..protocol.transport import Reaction, ServiceError
from ..retry import draw_between

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation

START_DELAY = 0.025
"""How long a START waits for company. A quicker step goes out in one call with its result."""
RETRY_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.8)
_TICK = 0.001
"""The resolution of the service's timestamps."""
_ENVELOPE_BYTES = 4096
_GATHERING_TURNS = 8


class _Entry:
    """Updates that must share a batch."""

    __slots__ = ("operation", "optional", "size", "stored", "updates")

    def __init__(
        self,
        updates: Sequence[dict[str, Any]],
        size: int,
        stored: Callable[[], None] | None = None,
        operation: Operation | None = None,
        optional: bool = False,
    ) -> None:
        self.updates = updates
        self.size = size
        self.stored = stored
        self.operation = operation
        self.optional = optional


class Checkpointer:
    """No token reaches it: work that finished is stored, whatever was cancelled meanwhile."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._loop = invocation.loop
        self._host = invocation.host
        self._history = invocation.history
        self._token = self._history.first_token
        self._client, self._calls = os.urandom(16).hex(), itertools.count()
        self._queue: deque[_Entry] = deque()
        self._urgent = 0
        """How many queued entries somebody waits for."""
        self._call_wanted = False
        self._starts_due: float | None = None
        self._timer_set = False
        """One timer serves a run of quick steps: it is never cancelled, and sets itself again if it rings early."""
        self._sending: asyncio.Task[None] | None = None
        self.closed = False
        self.last_reply = self._host.monotonic()

    @property
    def busy(self) -> bool:
        return self._sending is not None or self._urgent > 0

    async def load_history(self) -> None:
        for record in await self._further_pages(self._history.marker):
            self._history.records[record.id] = record

    def write(
        self, updates: Sequence[dict[str, Any]], stored: Callable[[], None], operation: Operation | None = None
    ) -> None:
        """Sends as soon as possible. `operation` is the one that the updates may complete."""
        self._queue.append(_Entry(updates, sum(map(size_bound, updates)), stored, operation))
        self._urgent += 1
        self.send_if_due()

    def write_soon(self, update: dict[str, Any]) -> None:
        self._queue.append(_Entry((update,), size_bound(update)))
        if self._starts_due is None:
            self._starts_due = self._host.monotonic() + START_DELAY
            if not self._timer_set:
                self._timer_set = True
                self._loop.after(START_DELAY, self._start_timer_fired)

    def write_optional(self, update: dict[str, Any]) -> None:
        """For an update that the service may refuse. It is batched only with its like, so it sinks nothing else.

        It goes to the front, where its like are, so all that it depends on must be stored already.
        """
        self._queue.appendleft(_Entry((update,), size_bound(update), optional=True))
        self.call()

    def call(self) -> None:
        """Sends all that is queued, or an empty checkpoint, to learn what has changed."""
        self._call_wanted = True
        self.send_if_due()

    def flush_starts(self) -> bool:
        if self._queue:
            self.call()
        return bool(self._queue)

    def send_if_due(self) -> None:
        if self._sending is None and (self._urgent or self._call_wanted) and not self.closed:
            self._sending = self._loop.start(self._send())

    async def drain(self) -> None:
        """Returns when all finished work is stored, or nothing more can be. A START alone is not worth a call."""
        while True:
            self._call_wanted = False
            self.send_if_due()
            if self._sending is None:
                return
            await self._sending

    def _start_timer_fired(self) -> None:
        self._timer_set = False
        if self._starts_due is None or self._invocation.termination.reason is not None:
            return
        if (left := self._starts_due - self._host.monotonic()) > _TICK / 2:
            self._timer_set = True
            self._loop.after(left, self._start_timer_fired)
        else:
            self._starts_due = None
            self.flush_starts()

    async def _send(self) -> None:
        try:
            if self._invocation.bodies.running:
                await self._await_company()
            batch = self._take_batch()
            # Two calls within one timestamp could swap their completions on replay, which takes an order record.
            pause = self.last_reply + _TICK - self._host.monotonic()
            if pause > 0 and self._could_tie(batch):
                await asyncio.sleep(pause)
            await self._exchange(batch)
        except ServiceError as error:
            self.closed = True
            self._invocation.termination.checkpoint_failed(error)
        except Exception as error:
            self.closed = True
            self._invocation.termination.abort(error)
        finally:
            self._sending = None
            self._loop.poke()

    async def _await_company(self) -> None:
        """Lets bodies that are ending at this moment join the batch, or they would wait a whole call for the next."""
        for _ in range(_GATHERING_TURNS):
            if self._urgent >= BATCH_UPDATES or not self._loop.has_work_due():
                return
            await asyncio.sleep(0)

    def _could_tie(self, batch: list[_Entry]) -> bool:
        for entry in batch:
            if entry.operation is not None and self._invocation.scheduler.could_tie(entry.operation):
                return True
        return False

    def _take_batch(self) -> list[_Entry]:
        queue = self._queue
        batch: list[_Entry] = []
        count, size = 0, _ENVELOPE_BYTES
        while queue:
            entry = queue[0]
            count += len(entry.updates)
            size += entry.size
            if batch and (count > BATCH_UPDATES or size > BATCH_BYTES or entry.optional != batch[0].optional):
                break
            batch.append(queue.popleft())
            self._urgent -= entry.stored is not None
        if not queue:
            self._call_wanted = False
            self._starts_due = None
        return batch

    async def _exchange(self, batch: list[_Entry]) -> None:
        updates = [update for entry in batch for update in entry.updates]
        # A retry repeats these bytes, so that the service recognises a call whose reply was lost.
        request = checkpoint_request(self._token, f"{self._client}-{next(self._calls)}", updates)
        try:
            reply = await self._call(partial(self._host.transport.checkpoint, self._history.arn, request))
        except ServiceError as error:
            if batch and batch[0].optional and error.status == 400 and error.reaction is Reaction.FAIL_EXECUTION:
                return
            raise
        if not (token := reply.get("CheckpointToken")):
            self.closed = True
            self._invocation.termination.token_withheld()
            return
        self._token = token
        page = reply.get("NewExecutionState") or {}
        records = [Record(wire, IN_SECONDS) for wire in page.get("Operations") or ()]
        if marker := page.get("NextMarker"):
            records += await self._further_pages(marker)
        self.last_reply = self._host.monotonic()
        self._apply(batch, {record.id: record for record in records})

    def _apply(self, batch: list[_Entry], changed: dict[str, Record]) -> None:
        open_operations = self._invocation.open_operations
        self._invocation.quotas.count(changed)
        self._history.records.update(changed)
        if self._invocation.observers is not None:
            self._invocation.observers.state_changed(changed.values())
        for record in changed.values():
            if (operation := open_operations.get(record.id)) is not None:
                operation.record = record
                operation.advance()
        for entry in batch:
            if entry.stored is not None:
                if entry.operation is not None and entry.updates[-1]["Id"] not in changed:
                    # Going on would run the operation again. The next invocation is given the whole state.
                    raise ServiceError(0, "IncompleteReply", f"The reply left out the {entry.operation}.")
                entry.stored()

    async def _further_pages(self, marker: str | None) -> list[Record]:
        records: list[Record] = []
        while marker:
            page = await self._call(partial(self._host.transport.get_state, self._history.arn, self._token, marker))
            records += [Record(wire, IN_SECONDS) for wire in page.get("Operations") or ()]
            marker = page.get("NextMarker")
        return records

    async def _call(self, request: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        for delay in RETRY_DELAYS:
            try:
                return await self._host.call(request, alone=self._invocation.is_quiet())
            except ServiceError as error:
                if error.reaction is not Reaction.RETRY_CALL:
                    raise
            await asyncio.sleep(draw_between(delay / 2, delay))
        return await self._host.call(request, alone=self._invocation.is_quiet())
