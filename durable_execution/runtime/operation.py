"""What every operation shares: an id, a token, and the way from the request to the outcome."""

import asyncio
import contextvars
import sys
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, ClassVar, cast

from ..cancellation import CancellationToken, Trigger
from ..errors import NonDeterminismError, OperationCanceledError
from ..protocol.fingerprints import fingerprint
from ..protocol.ids import NO_FINGERPRINT, Fingerprint, digest
from ..protocol.kinds import ARGUMENTS
from ..protocol.records import OUTCOMES, Record
from .diagnosis import swallowed_stop_error
from .kernel import Kernel
from .order.deliverable import Caller, Deliverable, Progress
from .termination import RUNNING
from .tree.context import BodyEnd, Context, ContextStage
from .tree.scope import OPERATION, Position, Scope, current_scope, sort_key
from .tree.tokens import WorkflowToken
from .work.attempts import Attempt, Body, Ending

_CALLS_AFTER_STOP = 100
# Every operation passes through these, and a module's name is quicker to read than an enum's member.
AWAITED, DOOMED, DELIVERED, CANCELLED = Caller.AWAITED, Caller.DOOMED, Caller.DELIVERED, Caller.CANCELLED
IDLE, QUEUED, WORKING, RECORDED = Progress.IDLE, Progress.QUEUED, Progress.WORKING, Progress.RECORDED
MADE, DERIVED, OPEN, ENDED = Caller.MADE, Progress.DERIVED, ContextStage.OPEN, ContextStage.ENDED


class Call:
    """What workflow code said when it asked for an operation, whatever its kind."""

    def __init__(
        self,
        kernel: Kernel,
        scope: Scope,
        name: str | None = None,
        token: CancellationToken | None = None,
        key: str | None = None,
        fingerprint: Fingerprint = NO_FINGERPRINT,
        args: Sequence[Any] = (),
        position: Position | None = None,
    ) -> None:
        """`position` is for an operation that does not take the next one in its scope."""
        self.kernel, self.scope, self.name = kernel, scope, name
        self.token, self.key = token, key
        self.fingerprint, self.args, self.position = fingerprint, args, position

    @classmethod
    def at(cls, kernel: Kernel, scope: Scope, path: str, name: str | None = None) -> "Call":
        """For an operation of the SDK's own, whose id follows from `path` alone. It moves no other operation."""
        return cls(kernel, scope, name, position=(scope, -1, 0, path))

    def take_position(self) -> Position:
        scope, key = self.scope, self.key
        return self.position or (scope.take(OPERATION) if key is None else scope.take_key(key))


class Operation(Deliverable):
    """One durable call. The first run and a replay take the same path, and differ only in `record`.

    A kind of operation sets the class attributes, awaits `outcome`, and writes what history lacks in `launch`.
    Its stages, `caller` and `progress`, change only in this class.
    """

    observed: ClassVar[bool] = True
    """Whether plugins are told of it."""
    heeds_token: ClassVar[bool] = True
    has_record: ClassVar[bool] = True
    needs_only_its_record = False
    """Whether there is nothing to its delivery but to give the caller the record."""

    context: Context
    inside: Context | None = None
    _callers_token: CancellationToken | None = None
    _link: Trigger | None = None
    _jobs = 0
    """How many bodies, transfers and writes are under way."""
    _attempt: Attempt | None = None
    _waiter: asyncio.Future[None] | None = None

    def __init__(self, call: Call, subtype: str) -> None:
        self.kernel, scope = call.kernel, call.scope
        self.core = core = scope.core
        self.context = scope.context
        self.position = call.take_position()
        self.stem = digest(self.position[3])
        self.sequence = next(core.loop.sequence)
        self.caller, self.progress = MADE, IDLE
        self.subtype, self.name, self.token = subtype, call.name, scope.token
        if call.token is not None:
            self._callers_token = call.token
        stored = core.claims.claim(self, call.fingerprint)
        self.kernel.hooks.on_operation(self)
        if core.termination.phase is RUNNING:  # else a `finally` block is asking for what would not come next
            core.claims.compare(self, call.fingerprint, stored, call.args)

    # What a kind of operation may override.

    def launch(self) -> None:
        """Starts what history does not hold yet. It is called again whenever the service hands the operation back."""

    def completed_at(self, record: Record) -> int | None:
        """When the awaited event happened, if it has."""
        return record.end_ms if record.status in OUTCOMES else None

    def expiry_ms(self) -> int | None:
        """The earliest time with which one of the service's timers may end it."""
        return self.record.due_ms if self.record is not None and self.record.type == "WAIT" else None

    def has_waiters(self) -> bool:
        """Whether the invocation should suspend for it, while it is with the service."""
        return True

    def deliver(self) -> None:
        """Its outcome has its turn."""
        if not self.caller.is_final:
            self._settle(DELIVERED)

    def on_left_open(self) -> None:
        """Workflow code no longer waits for it, though it is unfinished."""
        if self.type == "WAIT":
            self.core.stale_waits.add(self)

    # Awaiting.

    async def outcome(self) -> Record:
        """Requests the operation and returns its final record, or raises `OperationCanceledError`."""
        if (record := self.record) is not None and record.status in OUTCOMES and self._replay_at_once(record):
            return record
        self.request()
        self.context.engage()
        try:
            settled = self.settlement()
            if self.progress is RECORDED:
                self.core.scheduler.deliver_if_next(self)
            await settled
        except asyncio.CancelledError:
            self.withdraw()
            raise
        finally:
            self.context.disengage()
        return self.final_record()

    def _replay_at_once(self, record: Record) -> bool:
        """Most of a replay is outcomes that nothing can come before. Those need no waiter, listener or queue."""
        core, context, scope = self.core, self.context, current_scope()
        if (
            not self.needs_only_its_record
            or self._callers_token is not None
            or self.kernel.observers is not None
            or self.token.seen.fired
            or core.unanchored_timers
            or core.termination.phase is not RUNNING
            or context.stage is not OPEN
            or context.keys is not None
            or scope is None
            or scope.calls_since_stop is not None
            or not core.scheduler.claim_next_turn(self, record.end_ms)
        ):
            return False
        self.caller, self.progress = self.caller.to(AWAITED).to(DELIVERED), self.progress.to(RECORDED)
        return True

    def settlement(self) -> asyncio.Future[None]:
        self._waiter = asyncio.Future(loop=self.core.loop)
        return self._waiter

    def final_record(self) -> Record:
        if self.caller is CANCELLED or self.record is None:
            raise OperationCanceledError(self.token.seen.reason)
        return self.record

    def request(self) -> None:
        """Sets the operation going, without waiting for it."""
        core, observers = self.core, self.kernel.observers
        if core.termination.phase is not RUNNING:
            return  # it never settles, and the teardown cancels whoever waits for it
        scope = current_scope() or self.kernel.scope(f"The await of the {self}")
        if core.loop.may_have_foreign_tasks:
            scope.acting()  # an eager task is about to wait for the first time, and has no position yet
        if scope.calls_since_stop is not None and sys.exception() is None:  # with an exception, it is cleaning up
            scope.calls_since_stop += 1
            if scope.calls_since_stop > _CALLS_AFTER_STOP:
                core.termination.fault(swallowed_stop_error())
        if self.context.stage is ENDED:
            raise self.diverged(
                f"The context that created the {self} ended before it was awaited. Only a result can leave a child "
                "context: await the operation inside it."
            )
        self.caller = self.caller.to(AWAITED)
        if self._callers_token is not None:
            self._link = self.kernel.make_link(self.position, (self.token, self._callers_token))
            self.token = cast(WorkflowToken, self._link.token)
        while self.record is not None and core.unanchored_timers:
            core.unanchored_timers.pop()(self.record.start_ms)
        self.context.operations[self] = None
        if observers is not None and self.observed:
            observers.operation_started(self)
        self.expect()
        if self.heeds_token and not (self.has_body and self.progress is RECORDED):
            self.token.seen.listen(self._on_token)

    def stand_by(self) -> None:
        """Sets going an operation that no workflow code awaits. A replay does this for it before any such code runs."""
        self.caller = self.caller.to(AWAITED)
        self.expect()
        self.requested_at = 0

    def expect(self) -> None:
        """Enters the awaited event into the order of deliveries. A callback does so a second time, for its answer."""
        core = self.core
        self.requested_at = len(core.scheduler.order.delivered)
        if self.progress is RECORDED:
            self.progress = self.progress.to(IDLE)
        if self.record is not None:  # it may have changed since the operation was made
            self.record = core.state.records[self.id]
        self.advance(live=False)
        if self.progress is not RECORDED:
            core.checkpointer.followed[self.id] = self

    def advance(self, *, live: bool = True) -> None:
        """Takes the next step that the record and the stages call for. Call it after anything that may change them."""
        progress, core = self.progress, self.core
        if progress is WORKING or progress is RECORDED or progress is DERIVED:
            return
        if self.record is not None and (end_ms := self.completed_at(self.record)) is not None:
            self.progress = progress.to(RECORDED)
            if live:
                core.checkpointer.followed.pop(self.id, None)
                core.pending.remove(self)
            core.scheduler.complete(self, end_ms, live=live)
        elif self.caller.is_final:
            self.on_left_open()
        elif self.caller is DOOMED:
            self.queue_unrecorded()
        elif self.is_with_service():
            if progress is not Progress.WITH_SERVICE:
                self.progress = progress.to(Progress.WITH_SERVICE)
                if (expiry_ms := self.expiry_ms()) is not None:
                    core.scheduler.overdue.watch(self, expiry_ms)
            if self.has_waiters():
                core.pending.add(self)
            else:
                core.pending.remove(self)
        elif progress is not QUEUED and self.inside is None:  # a context whose body runs has nothing more to launch
            core.pending.remove(self)
            self.progress = progress.to(QUEUED)
            core.scheduler.when_live(self._launch)

    def _launch(self) -> None:
        if self.progress is not QUEUED:
            return
        self.progress = self.progress.to(IDLE)
        # A token can signal before workflow code sees it. The operation then rests until that code does see it.
        if not self.caller.is_final and not self.token._signal.fired and self.check_writable():
            self.launch()

    def check_writable(self) -> bool:
        """Fails the execution if this is new work inside a context that history has as finished."""
        if not (writable := self.context.is_writable()):
            self.diverged(
                f"The replay of a finished context reached the {self}, which its history lacks. "
                "Workflow code must make the same calls on every replay."
            )
        return writable

    def diverged(self, message: str) -> Exception:
        """Fails the execution, and returns the error for the caller to raise."""
        return self.core.termination.fault(NonDeterminismError(message))

    # Settling, by an outcome or by a cancel.

    def take_turn(self) -> None:
        if self.context.keys is not None:  # keys may be asked for in any order, so the context keeps the latest time
            self.context.now_ms()
        self.deliver()

    def _on_token(self, _reason: str | None) -> None:
        if self.inside is not None:  # a context is settled only when its body has unwound
            self.inside.cancel()
            return
        self.caller = self.caller.to(DOOMED)
        if not self.has_body:
            self.queue_unrecorded()
        elif self.progress is WORKING:
            # The body may yet finish. History must say whether it did before workflow code learns of anything else.
            self.core.holds.take(self)
        else:
            self.advance()

    def queue_unrecorded(self) -> None:
        """Has the operation settled ahead of all recorded outcomes: as cancelled, unless its outcome is derived."""
        self.core.scheduler.queue_unrecorded(self, sort_key(self.position))

    def derive_outcome(self) -> None:
        """Ends a context that has no record."""
        assert self.inside is not None
        # Its outcome would overtake the record of a cancel that the context itself made, so it waits for that.
        if (note := next((each for each in self.inside.cancels if not each.settled), None)) is not None:
            note.followers += (self.derive_outcome,)
        else:
            self.progress = self.progress.to(DERIVED)
            self.queue_unrecorded()

    def settle_without_record(self) -> None:
        if self.progress is DERIVED:
            self.deliver()
        else:
            self._settle(CANCELLED)
            self.advance()

    def withdraw(self) -> None:
        """Workflow code has stopped waiting. A replay will do so again, so nothing is written."""
        if self._attempt is not None and self.core.termination.phase is RUNNING:
            self._attempt.cancel("task cancelled")
        if not self.caller.is_final and self.core.termination.phase is RUNNING:
            self._settle(CANCELLED)
            self.advance()

    def forgo(self) -> None:
        """Says that the operation will never be requested."""
        self.caller = self.caller.to(CANCELLED)

    def _settle(self, caller: Caller) -> None:
        self.caller = self.caller.to(caller)
        self.context.operations.pop(self, None)
        self.token.seen.forget(self._on_token)
        if self.progress is not RECORDED:
            self.core.pending.remove(self)
        if self._link is not None:
            self._link.close()
        if self.kernel.observers is not None and self.observed:
            self.kernel.observers.operation_ended(self, self.token.seen)
        self.wake()
        for follower in self.followers:
            follower()

    def wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
        self._waiter = None

    # Working: writes, transfers and bodies.

    def begin_work(self) -> None:
        self._jobs += 1
        self.progress = self.progress.to(WORKING)

    def end_work(self) -> None:
        self._jobs -= 1
        if not self._jobs:
            self.progress = self.progress.to(IDLE)
            self.advance()
            self.core.holds.release(self)

    def write(self, *updates: dict[str, Any]) -> None:
        """Stores the updates in one batch. The operation moves on when the service has acknowledged them."""
        if self.correction is not None and updates[-1]["Action"] in ("SUCCEED", "FAIL"):
            updates = (*self.context.note(self.correction, ARGUMENTS, "null"), *updates)
        self.begin_work()
        self.core.checkpointer.write(updates, self.end_work, self)

    def run_attempt(
        self, body: Body, leading: tuple[Any, ...], variables: contextvars.Context, then: Callable[[Ending], None]
    ) -> None:
        """Calls `body.function(*leading, token, *body.args)` under a token of its own, and then `then`."""
        core, kernel = self.core, self.kernel
        self._attempt = attempt = Attempt(core, kernel.bodies, self, kernel.hooks.body_for(self, body), self.token)
        if core.claims.suspects_a_swap:
            attempt.if_finished.append(partial(core.claims.excuse_changes, body.args, fingerprint(None, body.args)))
        self.begin_work()
        attempt.start(leading, variables, then, self._end_attempt)

    def _end_attempt(self) -> None:
        self._attempt = None
        self.end_work()

    def open_context(self, body: Coroutine[Any, Any, Any], then: BodyEnd) -> None:
        """Runs workflow code in a new context, `inside`, whose operations inherit this one's token."""
        owner = self if self.has_record else self.context.owner
        self.inside = Context(self.core, self.stem, owner, self.context)
        if self.record is not None and self.record.replay_children:
            self.inside.seal()
        self.core.scheduler.when_live(self.announce)
        variables = None
        if self.kernel.observers is not None and self.observed:
            then, variables = self.kernel.observers.context_started(self, self.token.seen, then)
        Scope(self.inside, self.stem, self.token, self.position).start_body(body, then, variables)

    def trace_header(self) -> str | None:
        """What a plugin wants passed to the function that this operation calls."""
        return None if self.kernel.observers is None else self.kernel.observers.trace_header_for(self)

    def seal_context(self) -> None:
        """Call before writing the context's outcome, after which the service takes nothing more under it."""
        assert self.inside is not None
        self.announce()
        self.core.stale_waits.cancel_under(self.inside)
        self.inside.seal()

    def refuse_other_items(self) -> Exception:
        return self.core.claims.other_items(self)
