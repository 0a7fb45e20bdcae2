"""What every operation shares: an id, a token, and the way from request to outcome."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ..errors import NonDeterminismError, OperationCanceledError
from ..protocol.ids import NO_FINGERPRINT, Fingerprint, digest
from ..protocol.kinds import describe
from ..protocol.records import OUTCOMES, STARTED, Record, wire_name
from .diagnosis import note_call_after_stop
from .notes import note_updates
from .ordering import OURS
from .scope import OPERATION, Position, Scope, current_scope, require_scope

if TYPE_CHECKING:
    from ..cancellation import CancellationToken, TerminationReason
    from .frame import Frame
    from .tokens import Link

ARGUMENTS_SUBTYPE = "Arguments"


class Call:
    """What workflow code said when it asked for an operation, whatever its kind."""

    __slots__ = ("args", "fingerprint", "key", "name", "scope", "token")

    def __init__(
        self,
        scope: Scope,
        name: str | None = None,
        token: CancellationToken | None = None,
        key: str | None = None,
        fingerprint: Fingerprint = NO_FINGERPRINT,
        args: Sequence[Any] = (),
    ) -> None:
        self.scope = scope
        self.name = name
        self.token = token
        self.key = key
        self.fingerprint = fingerprint
        self.args = args
        """What the fingerprint was taken of."""


class Operation:
    """One durable call. The first run and a replay take the same path; they differ only in `record`.

    It is *settled* once workflow code has been given its outcome or has stopped waiting for it.
    """

    type: ClassVar[str]
    rank: int = OURS
    suspends_for: ClassVar[TerminationReason]
    has_body: ClassVar[bool] = False
    """A body's recorded outcome stands even under a fired token. Without a body, whichever is first wins."""

    observed: ClassVar[bool] = True
    """Whether plugins are told of it."""

    expires_for_sure = True
    """Whether the service ends it at `expiry_ms`, unless it has ended before."""

    id: str
    turn: int
    """Its place among completions with the same time and rank."""
    record: Record | None

    label: str | None = None
    """What messages call it, if not its kind and name."""
    correction: str | None = None
    """The id of a record to store with its outcome, which says that it ran with other arguments than it began with."""
    inside: Frame | None = None
    link: Link | None = None
    requested_at = 0
    settled = False
    cancelled = False
    ignored_cancellation = False
    _callers_token: CancellationToken | None = None
    _wire_name: str | None = None
    _busy = 0
    _announced = False
    _completed = False
    _launch_due = False
    _doomed = False
    _expiry_watched = False
    _waiter: asyncio.Future[None] | None = None

    def __init__(self, call: Call, subtype: str, position: Position | None = None) -> None:
        scope = call.scope
        self.invocation = invocation = scope.invocation
        self.frame = scope.frame
        self.position = position or (scope.take(OPERATION) if call.key is None else scope.take_key(call.key))
        self.stem = digest(self.position[3])
        """The part of its id that is the same on every run."""
        self.sequence = next(invocation.sequence)
        self.subtype = subtype
        self.name = call.name
        self.token = scope.token
        if call.token is not None:
            self._callers_token = call.token
        invocation.claims.claim(self, call)

    def __str__(self) -> str:
        return self.label or describe(self.subtype, self.name)

    # What differs between operations.

    def matches(self, record: Record) -> bool:
        return (
            record.type == self.type
            and record.subtype == self.subtype
            and (record.name == self.name or (record.name or None) == wire_name(self.name))
        )

    def completed_at(self, record: Record) -> int | None:
        """When the awaited event happened, if it has."""
        return record.end_ms if record.status in OUTCOMES else None

    def is_with_service(self) -> bool:
        """Whether only the service can move the operation on."""
        return self.record is not None and self.record.status == STARTED

    def expiry_ms(self) -> int | None:
        """The earliest time with which one of the service's timers may end it."""
        return self.record.due_ms if self.record is not None and self.record.type == "WAIT" else None

    def launch(self) -> None:
        """Starts what history does not hold yet."""
        raise NotImplementedError

    def on_left_open(self) -> None:
        """Workflow code no longer waits for the operation, which is unfinished."""

    def is_news(self) -> bool:
        return self.record is not None and self.invocation.history.is_news(self.record)

    @property
    def event_name(self) -> str:
        """What an order record calls the awaited event."""
        return self.stem

    # Workflow code's side.

    async def outcome(self) -> Record:
        """Requests the operation and returns its final record, or raises `OperationCanceledError`."""
        self.request()
        self.frame.engage()
        try:
            settled = self.settlement()
            if self._completed:
                self.invocation.scheduler.deliver_if_next(self)
            await settled
        except asyncio.CancelledError:
            self.withdraw()
            raise
        finally:
            self.frame.disengage()
        return self.final_record()

    def settlement(self) -> asyncio.Future[None]:
        self._waiter = asyncio.Future(loop=self.invocation.loop)
        return self._waiter

    def final_record(self) -> Record:
        if self.cancelled or self.record is None:
            raise OperationCanceledError(self.token.seen.reason)
        return self.record

    def request(self) -> None:
        invocation = self.invocation
        if invocation.termination.reason is not None:
            return  # it never settles, and the teardown cancels whoever waits
        if (scope := current_scope()) is None:
            scope = require_scope(invocation, f"The await of the {self}")
        if invocation.loop.foreign_tasks.possible:
            scope.acting()  # an eager task is about to wait for the first time
        if scope.calls_since_stop is not None:
            note_call_after_stop(scope)
        if self.frame.ended:
            raise invocation.fault(
                NonDeterminismError(
                    f"The context that created the {self} ended before it was awaited. Only a result can leave a child "
                    "context: await the operation inside it."
                )
            )
        if self._callers_token is not None:
            self.link = invocation.link(self, self._callers_token)
            self.token = self.link.token
        if self.record is not None and invocation.timers.unanchored:
            invocation.timers.anchor(self.record.start_ms)
        self.frame.operations[self] = None
        if invocation.observers is not None and self.observed:
            invocation.observers.operation_started(self)
        self.expect()
        if not (self._completed and self.has_body):
            self.token.seen.listen(self.on_token)

    def expect(self) -> None:
        """Enters the awaited event into the delivery order."""
        self.requested_at = len(self.invocation.scheduler.order.delivered)
        self._completed = False
        if self.record is not None:  # it may have changed while nothing was expected of it
            self.record = self.invocation.history.records[self.id]
        self.advance(live=False)
        if not self._completed:
            self.invocation.open_operations[self.id] = self

    def withdraw(self) -> None:
        """Workflow code stopped waiting. A replay will do so again, so nothing is written."""
        if not self.settled and self.invocation.termination.reason is None:
            self.cancelled = True
            self._settle()
            self.advance()

    # The scheduler's side.

    def advance(self, *, live: bool = True) -> None:
        """Acts on the operation's state. Called after anything that may have changed it."""
        if self._busy or self._completed:
            return
        invocation = self.invocation
        if self.record is not None and (end_ms := self.completed_at(self.record)) is not None:
            self._completed = True
            if live:
                invocation.open_operations.pop(self.id, None)
                invocation.suspender.remove(self)
            invocation.scheduler.complete(self, end_ms, live=live)
        elif self.settled:
            self.on_left_open()
        elif self._doomed:
            invocation.scheduler.preempt(self)
        elif self.is_with_service():
            if not self._expiry_watched and (expiry_ms := self.expiry_ms()) is not None:
                self._expiry_watched = True
                invocation.scheduler.overdue.watch(self, expiry_ms)
            self.on_with_service()
        elif not self._launch_due:
            invocation.suspender.remove(self)
            self._launch_due = True
            invocation.scheduler.when_live(self._launch)

    def on_with_service(self) -> None:
        self.invocation.suspender.add(self)

    def _launch(self) -> None:
        self._launch_due = False
        # A token can signal before workflow code sees it. The operation then rests until it does.
        if self.settled or self._completed or self._busy or self.token.signalled:
            return
        if self.frame.writable() is not self.frame:
            self.refuse_in_finished_context()
        else:
            self.launch()

    def refuse_in_finished_context(self) -> None:
        self.invocation.fault(
            NonDeterminismError(
                f"The replay of a finished context reached the {self}, which its history lacks. "
                "Workflow code must make the same calls on every replay."
            )
        )

    def on_token(self, _reason: str | None) -> None:
        self._doomed = True
        if not self.has_body:
            self.invocation.scheduler.preempt(self)
        elif self._busy:
            # Whether it ends cancelled or finished must be in history before anything else is seen.
            self.invocation.scheduler.hold(self)
        else:
            self.advance()

    def deliver(self) -> None:
        self._settle()

    def deliver_unrecorded(self) -> None:
        self.cancelled = True
        self._settle()
        self.advance()

    def _settle(self) -> None:
        self.settled = True
        self.frame.operations.pop(self, None)
        self.token.seen.forget(self.on_token)
        if not self._completed:
            self.invocation.suspender.remove(self)
        if self.link is not None:
            self.link.close()
        if self.invocation.observers is not None and self.observed:
            self.invocation.observers.operation_ended(self)
        self.wake()

    def wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
        self._waiter = None

    # Writing.

    def begin_work(self) -> None:
        self._busy += 1

    def end_work(self) -> None:
        self._busy -= 1
        if not self._busy:
            self.advance()
            self.invocation.scheduler.release(self)

    def update(self, action: str, **fields: Any) -> dict[str, Any]:
        update = {"Id": self.id, "Type": self.type, "SubType": self.subtype, "Action": action, **fields}
        if self.name:
            update["Name"] = self._wire_name = self._wire_name or wire_name(self.name)
        if (parent := self.frame.owner) is not None:
            parent.announce()
            update["ParentId"] = parent.id
        return update

    def write(self, *updates: dict[str, Any]) -> None:
        """Stores the updates in one batch. The operation moves on when they are acknowledged."""
        if self.correction is not None and updates[-1]["Action"] in ("SUCCEED", "FAIL"):
            updates = (*note_updates(self.frame, self.correction, ARGUMENTS_SUBTYPE, "null"), *updates)
        self.begin_work()
        self.invocation.checkpointer.write(updates, self.end_work, self)

    def announce(self) -> None:
        """Makes sure of a first START, which need not be stored before going on."""
        if self.record is None and not self._announced:
            self._announced = True
            self.invocation.checkpointer.write_soon(self.update("START"))
