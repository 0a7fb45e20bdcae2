"""Sends updates to the service, one call at a time, and reads what changed from the replies."""

import asyncio
import itertools
import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

from ...protocol.limits import BATCH_BYTES, BATCH_UPDATES
from ...protocol.records import IN_SECONDS, Record, checkpoint_request, size_bound
from ...protocol.transport import Reaction, ServiceError
from ...retry import draw_between
from ..loop.queues import QueueLoop
from ..machine import Machine
from ..termination import CUT_OFF, RUNNING, TerminationManager
from .state import ExecutionState

Updates = Sequence[dict[str, Any]]

START_DELAY = 0.025
"""How long a START waits for company. A quicker step goes out in one call with its result."""
RETRY_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.8)
_TICK = 0.001
"""The resolution of the service's timestamps."""
_ENVELOPE_BYTES = 4096
_GATHERING_TURNS = 8


class _Follower(Protocol):
    record: Record | None

    def advance(self) -> None: ...


class _Write:
    """Updates that must share a batch."""

    optional = False

    def __init__(self, updates: Updates, stored: Callable[[], None] | None = None, operation: object = None) -> None:
        self.updates, self.stored, self.operation = updates, stored, operation
        self.size = size_bound(updates[0]) if len(updates) == 1 else sum(map(size_bound, updates))


class Checkpointer:
    """No cancellation reaches it: work that finished is stored, whatever was cancelled meanwhile."""

    def __init__(
        self,
        machine: Machine,
        loop: QueueLoop,
        termination: TerminationManager,
        state: ExecutionState,
        running_bodies: Collection[object],
    ) -> None:
        self.machine, self.loop, self.termination, self.state = machine, loop, termination, state
        self.followed: dict[str, _Follower] = {}
        """The operations whose records can still change, by id. Each is advanced when a reply has its record."""
        self.before_change: Callable[[dict[str, Record]], None] = lambda changed: None
        self.after_change: list[Callable[[Iterable[Record]], None]] = []
        self.could_tie: Callable[[Any], bool] = lambda operation: False
        self._running_bodies = running_bodies
        self._token = state.first_token
        self._client, self._calls = os.urandom(16).hex(), itertools.count()
        self._queue: deque[_Write] = deque()
        self._urgent = 0
        """How many of the queued writes somebody waits for."""
        self._call_wanted = False
        self._starts_due: float | None = None
        self._timer_set = False
        """One timer serves a whole run of quick steps. It is never cancelled, and sets itself again if it is early."""
        self._sending: asyncio.Task[None] | None = None
        self.last_reply = self.machine.monotonic()

    @property
    def busy(self) -> bool:
        return self._sending is not None or self._urgent > 0

    async def load_history(self) -> None:
        for record in await self._further_pages(self.state.marker):
            self.state.records[record.id] = record

    def write(self, updates: Updates, stored: Callable[[], None], operation: object = None) -> None:
        """Sends as soon as possible. `operation` is the one that the updates may complete."""
        self._queue.append(_Write(updates, stored, operation))
        self._urgent += 1
        self.send_if_due()

    async def write_now(self, update: dict[str, Any]) -> None:
        self.write([update], lambda: None)
        await self.drain()

    def write_soon(self, update: dict[str, Any]) -> None:
        """For a START, which nobody waits for. It goes with the next call, or after `START_DELAY`."""
        self._queue.append(_Write((update,)))
        if self._starts_due is None:
            self._starts_due = self.machine.monotonic() + START_DELAY
            if not self._timer_set:
                self._timer_set = True
                self.loop.after(START_DELAY, self._start_timer_fired)

    def write_optional(self, update: dict[str, Any]) -> None:
        """For an update that the service may refuse. A refusal loses the whole batch, so such updates travel alone.

        It goes to the front of the queue, so all that it depends on must be stored already.
        """
        self._queue.appendleft(write := _Write((update,)))
        write.optional = True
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
        is_due = self._sending is None and (self._urgent or self._call_wanted)
        if is_due and self.termination.phase is not CUT_OFF:
            self._sending = self.loop.start(self._send())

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
        if self._starts_due is None or self.termination.phase is not RUNNING:
            return
        if (left := self._starts_due - self.machine.monotonic()) > _TICK / 2:
            self._timer_set = True
            self.loop.after(left, self._start_timer_fired)
        else:
            self._starts_due = None
            self.flush_starts()

    async def _send(self) -> None:
        try:
            if self._running_bodies:
                await self._await_company()
            batch = self._take_batch()
            # If two calls share a timestamp, a replay could swap their outcomes. A pause saves an order record.
            pause = self.last_reply + _TICK - self.machine.monotonic()
            if pause > 0 and any(each.operation is not None and self.could_tie(each.operation) for each in batch):
                await asyncio.sleep(pause)
            await self._exchange(batch)
        except ServiceError as error:
            self.termination.checkpoint_failed(error)
        except Exception as error:
            self.termination.cut_off(error)
        finally:
            self._sending = None
            self.loop.poke()

    async def _await_company(self) -> None:
        """Lets bodies that are ending at this moment join the batch, or they would wait a whole call for the next."""
        loop = self.loop
        for _ in range(_GATHERING_TURNS):
            if self._urgent >= BATCH_UPDATES or not (loop.ready or loop.has_timer_due(self.machine.monotonic())):
                return
            await asyncio.sleep(0)

    def _take_batch(self) -> list[_Write]:
        queue = self._queue
        batch: list[_Write] = []
        count, size = 0, _ENVELOPE_BYTES
        while queue:
            write = queue[0]
            count += len(write.updates)
            size += write.size
            if batch and (count > BATCH_UPDATES or size > BATCH_BYTES or write.optional != batch[0].optional):
                break
            batch.append(queue.popleft())
            self._urgent -= write.stored is not None
        if not queue:
            self._call_wanted = False
            self._starts_due = None
        return batch

    async def _exchange(self, batch: list[_Write]) -> None:
        updates = [update for write in batch for update in write.updates]
        # A retry repeats these bytes, so that the service recognises a call whose reply was lost.
        request = checkpoint_request(self._token, f"{self._client}-{next(self._calls)}", updates)
        try:
            reply = await self._call(partial(self.machine.transport.checkpoint, self.state.arn, request))
        except ServiceError as error:
            if batch and batch[0].optional and error.status == 400 and error.reaction is Reaction.FAIL_EXECUTION:
                return
            raise
        if not (token := reply.get("CheckpointToken")):
            self.termination.token_withheld()
            return
        self._token = token
        page = reply.get("NewExecutionState") or {}
        records = [Record(wire, IN_SECONDS) for wire in page.get("Operations") or ()]
        if marker := page.get("NextMarker"):
            records += await self._further_pages(marker)
        self.last_reply = self.machine.monotonic()
        self._apply(batch, {record.id: record for record in records})

    def _apply(self, batch: list[_Write], changed: dict[str, Record]) -> None:
        self.before_change(changed)
        self.state.records.update(changed)
        for listener in self.after_change:
            listener(changed.values())
        for record in changed.values():
            if (operation := self.followed.get(record.id)) is not None:
                operation.record = record
                operation.advance()
        for write in batch:
            if write.stored is not None:
                if write.operation is not None and write.updates[-1]["Id"] not in changed:
                    # Going on would run the operation again. The next invocation is given the whole state.
                    raise ServiceError(0, "IncompleteReply", f"The reply left out the {write.operation}.")
                write.stored()

    async def _further_pages(self, marker: str | None) -> list[Record]:
        records: list[Record] = []
        while marker:
            page = await self._call(partial(self.machine.transport.get_state, self.state.arn, self._token, marker))
            records += [Record(wire, IN_SECONDS) for wire in page.get("Operations") or ()]
            marker = page.get("NextMarker")
        return records

    async def _call(self, request: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        for delay in RETRY_DELAYS:
            try:
                return await self.machine.call(request, alone=self._is_alone())
            except ServiceError as error:
                if error.reaction is not Reaction.RETRY_CALL:
                    raise
            await asyncio.sleep(draw_between(delay / 2, delay))
        return await self.machine.call(request, alone=self._is_alone())

    def _is_alone(self) -> bool:
        return not self.loop.other_tasks and not self.loop.thread_jobs and not self._running_bodies
