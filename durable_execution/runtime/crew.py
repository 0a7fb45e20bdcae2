"""For an operation that runs many bodies, and whose work may take several invocations."""

from __future__ import annotations

import asyncio
import contextvars
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..cpython import running_loop
from ..durations import DELAY_SECONDS, whole_seconds
from ..protocol.ids import rest_path
from ..protocol.kinds import REST
from ..protocol.records import STARTED, Record
from .journal.entry import Entry
from .operation import Operation
from .order.deliverable import Deliverable, Progress
from .work.attempts import MAX_THREADS, Attempt, AttemptStage, Body, Ending

MOST_BODIES = 10_000
"""Each running body takes a few KB."""


class Item(Deliverable):
    """One attempt at one item, as logs, plugins and mocks see it: like a step, with its operation's id and name."""

    type = "STEP"
    item: int

    def __init__(self, operation: Operation, index: int, attempt: int) -> None:
        self.operation, self.item, self._attempt = operation, index, attempt
        self.kernel, self.context, self.record = operation.kernel, operation.context, operation.record
        self.id, self.name, self.subtype = operation.id, operation.name, operation.subtype

    def __str__(self) -> str:
        return f"item {self.item} of the {self.operation}"

    @property
    def stem(self) -> str:  # type: ignore[override]
        return f"{self.operation.stem}/{self.item}"

    @property
    def attempt_number(self) -> int:
        return self._attempt


class Rest(Entry):
    """The wait for which an operation with more work to do lets the invocation end. No workflow code hears of it."""

    type, subtype = "WAIT", REST

    def __init__(self, operation: Operation, number: int) -> None:
        self._operation, self.number = operation, number
        self.context, self.name = operation.context, operation.name
        self.id = operation.core.state.id_for(rest_path(operation.stem, number))
        self.record: Record | None = operation.core.state.records.get(self.id)

    @classmethod
    def last_of(cls, operation: Operation) -> Rest | None:
        last = None
        while (rest := cls(operation, 0 if last is None else last.number + 1)).record is not None:
            last = rest
        if last is not None and last.is_running:
            operation.core.checkpointer.followed[last.id] = last
        return last

    @property
    def is_running(self) -> bool:
        return self.status == STARTED

    def begin(self, seconds: float) -> None:
        operation, options = self._operation, {"WaitSeconds": whole_seconds(min(seconds, DELAY_SECONDS))}
        operation.core.checkpointer.followed[self.id] = self
        operation.begin_work()
        operation.core.checkpointer.write([self.update("START", WaitOptions=options)], operation.end_work)

    def advance(self) -> None:
        if self._operation.progress is Progress.WITH_SERVICE:
            self._operation.advance()

    def give_up(self) -> None:
        self._operation.core.stale_waits.add(self)


class Allowance(NamedTuple):
    """The time that an invocation has for work, on its monotonic clock."""

    began: float
    ends: float


class Crew:
    """An operation's bodies in one stretch of work. Until it rests or disbands, it keeps the invocation open."""

    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self._core, self._kernel = operation.core, operation.kernel
        self.now = self._core.machine.monotonic
        self.running: dict[Item, Attempt] = {}
        self._is_active, self._is_over = True, False
        self._latest: Attempt | None = None
        self._overtaken: asyncio.Handle | None = None
        operation.begin_work()
        self._kernel.bodies.add(self)

    def when_cancelled(self, action: Callable[[], None]) -> None:
        """`action` is called when the operation's token fires. The bodies hear of that by themselves."""
        self._on_cancel = action
        self._operation.token._signal.listen(self._hear)

    @staticmethod
    def size_for(body: Body) -> int:
        return MAX_THREADS if body.blocking else MOST_BODIES

    @property
    def is_cancelled(self) -> bool:
        return bool(self._operation.token._signal.fired)

    @property
    def awaits_a_thread(self) -> bool:
        """Whether the latest attempt has yet to begin, while other bodies have all the threads."""
        latest = next(reversed(self.running.values()), None)
        return latest is not None and latest.stage is AttemptStage.QUEUED and self._kernel.bodies.thread_slots.locked()

    def allowance(self) -> Allowance:
        kernel = self._kernel
        remaining = getattr(kernel.lambda_context, "get_remaining_time_in_millis", None)
        seconds = math.inf if remaining is None else remaining() / 1000 - (kernel.options.deadline_margin or 0)
        return Allowance(self._core.began, self.now() + seconds)

    def _hear(self, _reason: str | None) -> None:
        if running_loop() is self._core.loop:
            self._on_cancel()
        else:
            self._core.loop.defer(lambda: self._is_over or self._on_cancel())

    def after(self, seconds: float, action: Callable[[], None]) -> asyncio.TimerHandle:
        return self._core.loop.after(seconds, action)

    def start(
        self,
        item: Item,
        body: Body,
        leading: tuple[Any, ...],
        variables: contextvars.Context,
        then: Callable[[Item, Ending], None],
        afterwards: Callable[[], None],
    ) -> None:
        """As `Operation.run_attempt`. `afterwards` is called once the body no longer counts as running."""
        kernel = self._kernel
        attempt = Attempt(self._core, kernel.bodies, item, kernel.hooks.body_for(item, body), self._operation.token)
        self.running[item] = attempt
        attempt.start(leading, variables, partial(then, item), partial(self._on_end, item, afterwards))
        if self._latest is not None and self._latest.has_begun:  # so items still begin in order
            self._jump_the_queue()
        self._latest = attempt

    def _jump_the_queue(self) -> None:
        """Else each of many bodies that end together would wait for all the others to be dealt with, wave after wave.

        Nothing is overtaken twice, or bodies that never wait would keep all else from running.
        """
        ready = self._core.loop.ready
        if ready[0] is not self._overtaken and not self.is_cancelled:
            self._overtaken = ready[0]
            ready.rotate(1)

    def _on_end(self, item: Item, afterwards: Callable[[], None]) -> None:
        del self.running[item]
        afterwards()

    def stop(self, reason: str) -> None:
        """Fires the token of each running body."""
        for attempt in list(self.running.values()):
            attempt.cancel(reason)

    def post(self, path: str, subtype: str, payload: str, stored: Callable[[], None]) -> None:
        """Stores a note beside the operation."""
        note = self._operation.context.note(self._core.state.id_for(path), subtype, payload)
        self._core.checkpointer.write(note, stored)

    def stand_down(self, before_suspending: Callable[[], None]) -> None:
        """Lets the invocation suspend. Just before it would, `before_suspending` is called, and must disband."""
        if self._is_active:
            self._is_active = False
            self._kernel.bodies.remove(self)
        self._kernel.bodies.idle[self] = before_suspending
        self._core.loop.poke()

    def take_up(self) -> None:
        if not self._is_active:
            self._is_active = True
            del self._kernel.bodies.idle[self]
            self._kernel.bodies.add(self)

    def disband(self) -> None:
        self.take_up()
        self._is_over = True
        self._operation.token._signal.forget(self._hear)
        self._kernel.bodies.remove(self)
        self._operation.end_work()

    # As one of `Bodies.running`. Its bodies are abandoned one by one, and it ends with the last of them.

    protected = False

    def abandon(self) -> None:
        pass
