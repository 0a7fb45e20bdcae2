"""One invocation of a durable function: it wires the runtime's parts together and runs them to a reply."""

from __future__ import annotations

import asyncio
import itertools
import json
from collections.abc import Callable, Coroutine
from contextvars import Context
from functools import cached_property
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar

from ..cancellation import CancellationToken, TerminationReason, is_cancellation, make_trigger, running_loop, unfold
from ..cpython import Place
from ..errors import DeterminismWarning, NonDeterminismError
from ..protocol import ids
from ..protocol.ids import digest
from ..protocol.limits import REPLY_BYTES
from ..protocol.records import Record
from ..protocol.transport import ServiceError
from . import teardown
from .bodies import Bodies
from .checkpointer import Checkpointer
from .claims import Claims
from .diagnosis import busy_loop_error, is_the_runtimes, where
from .failure_log import log_failed_execution
from .frame import Frame
from .history import History
from .host import Host
from .log import ExecutionLogger
from .loop import WorkflowLoop
from .operation import Operation
from .options import Options
from .quotas import Quotas
from .resumption import ask_to_resume
from .scheduler import Scheduler
from .scope import Scope
from .stale_waits import StaleWaits
from .suspension import Suspender
from .termination import InvocationRetry, Reply, TerminationManager, failure
from .timers import Timers
from .tokens import Link, make_source_trigger
from .transfers import Transfers
from .workflow_threads import WorkflowThreads

if TYPE_CHECKING:
    from .observers import Observers

T = TypeVar("T")

_LEFTOVER_SECONDS = 0.5
_KILL_SECONDS = 0.1


class Invocation:
    claims: Claims
    scheduler: Scheduler
    quotas: Quotas
    _giving_way: InvocationRetry | None = None
    execution: Record
    """The EXECUTION operation. Like the scheduler, it exists once history is loaded."""

    def __init__(self, history: History, lambda_context: Any, host: Host, options: Options, package: str) -> None:
        self.package = package
        """The top-level package of the handler."""
        self.history = history
        self.lambda_context = lambda_context
        self.host = host
        self.options = options
        self.cancel_grace = options.cancel_grace
        self.sequence = itertools.count()
        self.open_operations: dict[str, Operation] = {}
        """The requested operations whose records can still change."""
        self.recorded_failures: dict[int, Exception] = {}
        """The errors raised from history, by identity."""
        self.outside_links: set[Link] = set()
        """Those that listen to a token from outside, which may live on and must not keep the invocation in memory."""
        self.open_cleanups = 0
        """How many sagas and shields workflow code is inside, and how many of its generators are closing."""
        self._ignored_cancellations = 0
        self._warned: set[object] = set()
        self.loop = WorkflowLoop(host, self)
        self.termination = TerminationManager(self, self._stop_workflow)
        self.checkpointer = Checkpointer(self)
        self.suspender = Suspender(self)
        self.stale_waits = StaleWaits(self)
        self.timers = Timers(self)
        self.bodies = Bodies()
        self.threads = WorkflowThreads(self)
        self.transfers = Transfers(self)
        self.observers: Observers | None = None
        self.root = Frame(self, None, None)

    def run(self, start_workflow: Callable[[Invocation], None]) -> Reply:
        loop = self.loop
        loop.set_exception_handler(self._on_loop_exception)
        try:
            loop.run_until_complete(loop.start(self._run(start_workflow)))
        finally:
            self.termination.resolve(TerminationReason.WORKFLOW_FAULT, {})  # after SystemExit in workflow code
            if survivors := teardown.close_stubborn_tasks(loop):
                self.log.warning(
                    "A task catches every cancellation, so it is left in memory for good, and never runs again. %s "
                    "Write `except Exception:` in place of `except:` or `except BaseException:`.",
                    where(survivors),
                )
            for link in list(self.outside_links):
                link.forget_outside_tokens()
            loop.close()
            self.host.close()
        log_failed_execution(self)
        if isinstance(self.termination.ending, BaseException):
            raise self.termination.ending
        return self.termination.ending

    async def _run(self, start_workflow: Callable[[Invocation], None]) -> None:
        termination = self.termination
        self._watch_deadline()  # first, or a slow load would pass for a margin that leaves no time
        try:
            await self.checkpointer.load_history()
        except ServiceError as error:
            termination.checkpoint_failed(error)
            return
        self.execution = self.history.loaded()
        self.claims = Claims(self)
        self.scheduler = Scheduler(self, self.execution.start_ms)
        self.quotas = Quotas(self)
        self.host.watch(self)
        make_trigger.set(make_source_trigger)
        if self.options.plugins and self.host.observed:
            from .observers import Observers

            self.observers = Observers(self, self.options.plugins)
            self.observers.invocation_started()
        if self.claims.foreign is not None:
            self.fault(self.claims.foreign)
        if termination.reason is None:
            start_workflow(self)
        await termination.resolved
        await teardown.unwind_workflow(self.loop)
        await self.bodies.stopped()
        await self.transfers.finished()
        await self.checkpointer.drain()
        await self._finish_reply()
        await teardown.stop_other_tasks(self.loop, min(self.cancel_grace, _LEFTOVER_SECONDS))
        if self.observers is not None:
            self.observers.invocation_ended()

    def _stop_workflow(self) -> None:
        self.host.on_termination()
        teardown.cancel_workflow_tasks(self.loop)

    async def _finish_reply(self) -> None:
        termination, reply = self.termination, self.termination.ending
        if self.checkpointer.closed:
            return
        if isinstance(reply, BaseException):
            if reply is self._giving_way:  # and not a failure that has overruled it since
                await self._resume_or(self._giving_way)
        elif reply["Status"] == "PENDING":
            if self.suspender.missed_wake_up():
                await self._resume_or(
                    InvocationRetry("An operation finished during suspension: Lambda must invoke again.")
                )
        elif len(result := reply.get("Result", "")) > REPLY_BYTES // 16 and len(json.dumps(reply)) > REPLY_BYTES:
            result_id = ids.compose(self.claims.id_format, digest("result"))
            update = {"Id": result_id, "Type": "EXECUTION", "Action": "SUCCEED", "Payload": result}
            termination.ending = {"Status": "SUCCEEDED", "Result": ""}
            termination.closing = True
            self.checkpointer.write([update], lambda: None)
            await self.checkpointer.drain()

    async def _resume_or(self, retry: InvocationRetry) -> None:
        will_resume = await ask_to_resume(self)
        if not self.checkpointer.closed:  # else that failure has decided how the invocation ends
            self.termination.ending = {"Status": "PENDING"} if will_resume else retry

    def _watch_deadline(self) -> None:
        if (margin := self.options.deadline_margin) is None:
            return
        remaining = self.lambda_context.get_remaining_time_in_millis() / 1000
        if remaining <= margin:
            self.fault(
                ValueError(
                    f"deadline_margin is {margin:g} s, but this invocation has only {remaining:g} s, so no work "
                    "could ever run. Lower deadline_margin or raise the function's timeout."
                )
            )
            return

        def give_way() -> None:
            if self.termination.reason is None:
                self.cancel_grace = min(self.cancel_grace, margin / 2)  # the other half is for the last flush
                self._giving_way = InvocationRetry(
                    "The function's timeout is near: Lambda must invoke again. If a step is longer than the timeout "
                    "less deadline_margin, split it."
                )
                self.termination.resolve(TerminationReason.DEADLINE, self._giving_way)
            self.loop.after(margin / 2, self._abandon_bodies)

        self.loop.after(remaining - margin, give_way)

    def _abandon_bodies(self) -> None:
        for attempt in list(self.bodies.running):
            attempt.abandon()

    def kill(self, error: Exception) -> None:
        """Ends the invocation as a crash would: nothing more is stored."""
        self.checkpointer.closed = True
        self.termination.abort(error)
        self.loop.after(_KILL_SECONDS, self._abandon_bodies)

    # Faults.

    def fault(self, error: Exception) -> Exception:
        """Fails the execution, whatever workflow code does with `error`. Any thread may call it."""

        def fail() -> None:
            self.termination.resolve(TerminationReason.WORKFLOW_FAULT, failure(error))

        if running_loop() is self.loop:
            fail()
        else:
            self.loop.defer(fail)
        return error

    def crash(self, error: BaseException) -> None:
        """Ends the invocation, but not the execution."""
        self.termination.resolve(TerminationReason.WORKFLOW_FAULT, error)

    def is_fatal(self, error: BaseException) -> bool:
        """Acts on an error that is about the whole invocation, and so must not be recorded for one operation."""
        for part in unfold(error):
            if isinstance(part, NonDeterminismError):
                self.fault(part)
                return True
        if isinstance(error, Exception | asyncio.CancelledError):
            return False
        if isinstance(error, BaseExceptionGroup) and not error.split((Exception, asyncio.CancelledError))[1]:
            return False
        self.crash(error)  # SystemExit and its like
        return True

    def _on_loop_exception(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if "handle" in context and error is not None and is_the_runtimes(error):
            self.crash(error)
        # A task's error is not "never retrieved" if a later invocation will replay it and await it.
        is_final = self.termination.reason in (None, TerminationReason.HANDLER_FINISHED)
        if (is_final or "future" not in context) and (error is None or not is_cancellation(error)):
            loop.default_exception_handler(context)

    # What operations use.

    @cached_property
    def log(self) -> ExecutionLogger:
        return ExecutionLogger(self)

    def link(self, operation: Operation, token: CancellationToken) -> Link:
        return Link(operation.position, (operation.token, token))

    def unique(self, path: str) -> str:
        """32 hex digits that are the same on every replay, and different in every execution."""
        execution = self.execution
        if self.claims.id_format == 1:
            return digest(f"{execution.id}:{path}")
        return digest(f"{execution.id}:{execution.start_ms}:{path}")  # an id comes back when its name is used again

    def hand_out(self, call: str, awaitable: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """What a durable call returns passes through here, so that a host can notice a forgotten `await`."""
        self.host.on_awaitable(awaitable, call)
        return awaitable

    def is_quiet(self) -> bool:
        return not self.loop.other_tasks and not self.loop.thread_jobs

    def count_ignored_cancellation(self, operation: Operation) -> None:
        self._ignored_cancellations += 1
        operation.ignored_cancellation = True
        ExecutionLogger(self, operation).info(
            "Cancellation ignored: the %s returned after its token fired, and its result stands.",
            operation,
            extra={"cancellationsIgnored": self._ignored_cancellations},
        )

    def warn_not_durable(self, what: str) -> None:
        if what not in self._warned:
            self._warned.add(what)
            self.log.warning("Workflow code uses %s, which is not durable and runs on every replay. Use a step.", what)

    def warn(self, message: str, place: Place) -> None:
        """Gives a log line and a `DeterminismWarning`."""
        if self.log_once(message, place):
            file, line = place
            self.host.warn(DeterminismWarning(f"{file}:{line}: {message}", file=file, line=line))

    def log_once(self, message: str, place: Place) -> bool:
        """Returns whether this invocation had yet to say it of that line."""
        if is_new := (place, message) not in self._warned:
            self._warned.add((place, message))
            self.log.warning("%s:%d: %s", *place, message)
        return is_new

    # What the loop uses.

    def on_idle(self) -> bool:
        if self.loop.held_wake_ups and self.threads.release_next():
            return True
        if self.termination.reason is not None:
            return False
        if self.scheduler.act():
            return True
        self.checkpointer.send_if_due()
        if self.termination.reason is None:
            self.suspender.review()
        return False

    def on_spin(self) -> None:
        self.fault(busy_loop_error(self))

    def on_thread(self, job: asyncio.Future[Any]) -> None:
        self.threads.add(job)

    def operations_made(self) -> int:
        return self.claims.made

    def workflow_time(self, scope: Scope) -> float:
        return (scope.frame.now_ms() - self.execution.start_ms) / 1000

    def set_timer(
        self,
        caller: FrameType | None,
        when: float,
        callback: Callable[..., object],
        args: tuple[Any, ...],
        context: Context | None,
    ) -> asyncio.TimerHandle:
        return self.timers.set(caller, when, callback, args, context)
