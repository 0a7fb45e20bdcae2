"""What operations, the public API and the testing tools may ask of a running invocation."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from ..cancellation import CancellationToken, TerminationReason, Trigger
from ..errors import NonDeterminismError
from ..protocol.records import SUCCEEDED, Record
from ..serialization import Codec, Serializer
from .core import Core
from .journal.resumption import hold_update
from .journal.transfers import Transfers
from .termination import RUNNING, Reply
from .tree.context import Context
from .tree.scope import SCOPE, Position, Scope, current_scope
from .tree.tokens import WorkflowToken
from .work.attempts import BODY, Bodies, Body

if TYPE_CHECKING:
    from ..chains.directory import BaseDirectory
    from ..plugins import Plugin
    from ..protocol.port import Port
    from .observers import Observers

T = TypeVar("T")

CALL_WATCHER: ContextVar[Callable[[str], None] | None] = ContextVar("durable_call_watcher", default=None)
"""Is told of each durable call, such as "ctx.step()", by a task that has inherited it."""

_KILL_SECONDS = 0.1


class Options(NamedTuple):
    """The decorator's options, checked. Durations are seconds."""

    cancellable: bool
    cancel_grace: float
    suspend_grace: float | None
    deadline_margin: float | None
    serializer: Serializer | None
    log_replays: bool
    plugins: tuple[Plugin, ...]
    client: Any
    directory: BaseDirectory | None
    holds_on_nondeterminism: bool
    continue_after_operations: int
    continue_after_age: float
    poll_interval: float


class Hooks(Protocol):
    """The hooks of `Host` that the kernel and operations call."""

    def on_operation(self, operation: Any) -> None: ...
    def on_awaitable(self, awaitable: Coroutine[Any, Any, Any], call: str) -> None: ...
    def body_for(self, operation: Any, body: Body) -> Body: ...


class Kernel:
    """One for each invocation. `Operation` has the rest of the interface: recording, awaiting and running bodies."""

    # The runtime's own parts. The layout test keeps code outside `runtime/` away from them.
    core: Core
    hooks: Hooks
    bodies: Bodies
    observers: Observers | None = None
    make_link: Callable[[Position, Sequence[CancellationToken]], Trigger]
    """An operation may need a link, and a link is itself recorded by an operation. So the invocation supplies this."""
    input_codec: Codec
    """The handler's, which also writes a successor's input."""
    office: Any = None
    """Where `operations/office/` keeps its state, in an invocation that needs any."""

    def __init__(self, core: Core, options: Options, lambda_context: Any) -> None:
        self.core, self.options, self.lambda_context = core, options, lambda_context
        self.arn, self.input, self.envelope = core.state.arn, core.state.input, core.state.envelope
        self.started_ms, self.stored_subtypes = core.state.execution.start_ms, core.state.subtypes
        self.directory = core.machine.directory(options.directory)
        self.log, self.termination = core.log, core.termination
        self.transfers = Transfers(core.loop, core.termination)
        self.transfer = self.transfers.start
        self.root = Context(core, "", None, None)
        """The handler's own context."""
        self.token = WorkflowToken(core.loop)
        """Fires when the invocation ends. Every other token of the workflow descends from it."""
        self.recorded_failures: dict[int, Exception] = {}
        """The errors that were raised from history, by their identity."""
        self.open_cleanups = 0
        """How many sagas and shields workflow code is inside, plus how many of its generators are closing."""
        core.termination.ended.listen(self.token.fire)

    @property
    def is_running(self) -> bool:
        """False once the invocation has begun to end. From then on, durable calls write nothing."""
        return self.termination.phase is RUNNING

    @property
    def is_replaying(self) -> bool:
        return self.core.scheduler.replaying

    @property
    def has_caught_up(self) -> bool:
        """Whether all of history has been replayed. After a crash, `is_replaying` turns false sooner than that."""
        return self.core.claims.checked

    def is_repeat(self) -> bool:
        """Whether the caller is workflow code that replays, or that is unwound now and will run again later."""
        return current_scope() is not None and (self.is_replaying or not self.is_running)

    def is_muted(self) -> bool:
        return not self.options.log_replays and self.is_repeat()

    def now_ms(self) -> int:
        """The real time. Workflow code must use its context's time instead."""
        return self.core.machine.epoch_ms()

    def scope(self, call: str, *, keyed: bool = False) -> Scope:
        """The scope in which `call` takes its position. If the caller has none, the execution fails."""
        scope = current_scope()
        if scope is not None and scope.core is self.core:
            # Once the invocation is ending, an error here would spin a loop that catches everything and calls again.
            if scope.fixed or keyed or not self.is_running:
                return scope.acting() if scope.loop.may_have_foreign_tasks else scope
            # as_completed() starts bare coroutines in memory-address order, so they could swap ids on replay.
            message = (
                f"{call} is in a task that has no fixed position in the workflow. "
                "Wrap each coroutine in asyncio.create_task() before passing it to as_completed()."
            )
        elif (attempt := BODY.get()) is not None and attempt.core is self.core:
            message = (
                f"{call} is inside the {attempt.operation}, whose body is skipped on replay. Call it from "
                "workflow code, and use ctx.run_in_child_context() to group operations."
            )
        else:
            message = (
                f"{call} is outside its workflow's tasks: in a thread, in a finalizer, or on the context of an "
                "earlier invocation. Call it from the handler or from a task that the handler started."
            )
        raise self.termination.fault(NonDeterminismError(message))

    def hand_out(self, call: str, awaitable: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """What a durable call returns passes through here, so that the runner can notice a forgotten `await`."""
        self.hooks.on_awaitable(awaitable, call)
        if (watcher := CALL_WATCHER.get()) is not None:
            watcher(call)
        return awaitable

    def unique(self, path: str) -> str:
        """32 hex digits that are the same on every replay, and different in every execution."""
        return self.core.state.unique(path)

    def when_live(self, action: Callable[[], None]) -> None:
        """Runs `action` once replay has caught up. Nothing may be written or started before then."""
        self.core.scheduler.when_live(action)

    def hold(self) -> Callable[[], None]:
        """Nothing is delivered or started until the returned function is called."""
        return self.core.holds.take_one()

    def note(self, path: str) -> Record | None:
        record = self.core.state.records.get(self.core.state.id_for(path))
        return record if record is not None and record.status == SUCCEEDED else None

    def read_note(self, path: str) -> str | None:
        return None if (record := self.note(path)) is None else record.result

    def write_note(self, context: Context, path: str, subtype: str, payload: str) -> None:
        """Stores a fact that takes no position. Nothing starts until it is stored, so no body can act on it sooner."""
        self.when_live(lambda: context.write_note(self.core.state.id_for(path), subtype, payload, self.hold()))

    def post_note(self, path: str, subtype: str, payload: str) -> None:
        """Queues a top-level note behind what is queued already, and holds nothing back. Call it only when live."""
        if self.note(path) is None:
            self.root.write_note(self.core.state.id_for(path), subtype, payload, lambda: None)

    def after_writes(self, action: Callable[[], None]) -> None:
        """Runs `action` once all that is queued is stored. Call it only when live."""
        self.core.checkpointer.write((), action)

    def records(self) -> Iterable[Record]:
        """Those that this invocation has seen, oldest first."""
        return self.core.state.records.values()

    def on_change(self, listener: Callable[[Iterable[Record]], None]) -> None:
        """Has it called with the records in each reply."""
        self.core.checkpointer.after_change.append(listener)

    @property
    def deliveries(self) -> int:
        """How many recorded events there have been in this invocation."""
        return len(self.core.scheduler.order.delivered)

    def has_more_since(self, epoch_ms: int) -> bool:
        """Whether an earlier invocation made an operation at that time or later, which this one has yet to make."""
        return self.core.claims.has_more_since(epoch_ms)

    def aside(self, token: WorkflowToken | None = None) -> Scope:
        """A scope in a new top-level context, whose operations outlast the handler's. Make them with `Call.at`."""
        return Scope(Context(self.core, "aside", None, None), "aside", token or self.token, None)

    def port(self) -> Port:
        return self.core.machine.port(self.options.client)

    def come_back_later(self, cause: str) -> None:
        """Has Lambda invoke again, after a pause that grows."""
        if (update := hold_update(self.core.state, cause)) is not None:
            self.core.checkpointer.write([update], lambda: None)

    def finish(self, reply: Reply) -> None:
        """Ends the execution. A result or a clean cancel must not rest on a replay that went astray; an error may."""
        has_failed = reply["Status"] == "FAILED" and reply is not self.termination.cancelled_reply
        if (has_failed and not self.options.holds_on_nondeterminism) or self.core.claims.check():
            self.termination.resolve(TerminationReason.HANDLER_FINISHED, reply)
        else:
            self.when_live(partial(self.finish, reply))

    def kill(self, error: Exception) -> None:
        """Ends the invocation as a crash would: nothing more is stored."""
        self.termination.cut_off(error)
        self.core.loop.after(_KILL_SECONDS, self.bodies.abandon)

    def unreached(self) -> list[Record]:
        return [] if self.has_caught_up else self.core.claims.missed()

    def explain_unreached(self) -> str | None:
        """Says how the replay has gone another way than history, if it has."""
        missed = self.core.claims.missed()
        return self.core.claims.explain(missed[0]) if missed else None

    @property
    def blamed_id(self) -> str | None:
        """The id of the operation that the workflow asked for in the place of a record that it never reached."""
        return self.core.claims.blamed_id


def current_log_fields() -> dict[str, object]:
    """The fields that `ctx.logger` or `step.logger` would add to a line that the caller logs."""
    if (scope := SCOPE.get()) is not None:
        return scope.core.log.fields(scope.context.owner)
    if (attempt := BODY.get()) is not None:
        return attempt.core.log.fields(attempt.operation, attempt.operation.attempt_number)
    return {}
