"""One invocation of a durable function. It wires the runtime's parts together and runs them to a reply."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import cpython
from ..cancellation import TerminationReason, is_cancellation, make_trigger
from ..errors import NonDeterminismError
from ..protocol.limits import REPLY_BYTES
from ..protocol.transport import ServiceError
from .aio import teardown
from .aio.loop import WorkflowLoop, current_kernel
from .core import Core
from .diagnosis import busy_loop_error, is_the_runtimes, where
from .failure_log import log_failed_execution
from .host import Host
from .journal.checkpointer import Checkpointer
from .journal.quotas import Quotas
from .journal.resumption import ask_to_resume, hold_update
from .journal.state import ExecutionState
from .kernel import Kernel, Options
from .links import Link, make_source_trigger
from .log import Log
from .suspension import Suspender
from .termination import RUNNING, InvocationRetry, Phase, Reply, TerminationManager
from .work.attempts import Bodies

_LEFTOVER_SECONDS = 0.5


class Invocation:
    _giving_way: InvocationRetry | None = None

    def __init__(self, state: ExecutionState, lambda_context: Any, host: Host, options: Options, package: str) -> None:
        """`package` is the handler's top-level package."""
        cpython.check()
        self._lambda_context, self._host, self._options, self._package = lambda_context, host, options, package
        self._began = host.monotonic()
        self._loop = loop = WorkflowLoop(host.monotonic, host.selector, host.on_workflow)
        self._termination = termination = TerminationManager(loop)
        self._log = Log(host, state.arn, getattr(lambda_context, "aws_request_id", None))
        self._bodies = Bodies(options.cancel_grace)
        self._checkpointer = Checkpointer(host, loop, termination, state, self._bodies.running)
        loop.on_error = termination.crash
        loop.set_exception_handler(self._on_loop_exception)
        # This listens before any token does. A task that waits for a token must be unwound, and not woken by it.
        termination.ended.listen(self._stop_workflow)

    def run(self, start_workflow: Callable[[Kernel], None]) -> Reply:
        loop, termination = self._loop, self._termination
        try:
            loop.run_until_complete(loop.start(self._run(start_workflow)))
        finally:
            termination.resolve(TerminationReason.WORKFLOW_FAULT, {})  # after SystemExit in workflow code
            if survivors := teardown.close_stubborn_tasks(loop):
                self._log.warning(
                    "A task catches every cancellation, so it is left in memory for good, and never runs again. %s "
                    "Write `except Exception:` in place of `except:` or `except BaseException:`.",
                    where(survivors),
                )
            loop.close()
            self._host.close()
        log_failed_execution(self._log, termination)
        if isinstance(termination.reply, BaseException):
            raise termination.reply
        return termination.reply

    async def _run(self, start_workflow: Callable[[Kernel], None]) -> None:
        loop, termination = self._loop, self._termination
        self._watch_deadline()  # this comes first, or a slow load would pass for a margin that leaves no time
        try:
            await self._checkpointer.load_history()
        except ServiceError as error:
            termination.checkpoint_failed(error)
            return
        kernel = self._wire()
        if termination.phase is RUNNING:
            start_workflow(kernel)

        await termination.resolved
        await teardown.unwind_workflow(loop)
        await self._bodies.stopped()
        await kernel.transfers.finished(self._seconds_for_uploads)
        await self._checkpointer.drain()
        await self._finish_reply()
        await teardown.stop_other_tasks(loop, min(self._bodies.grace, _LEFTOVER_SECONDS))
        if kernel.observers is not None:
            kernel.observers.invocation_ended()

    def _wire(self) -> Kernel:
        """Makes the parts that need history. A lower part reaches a higher one only through a hook that is set here."""
        loop, checkpointer, options = self._loop, self._checkpointer, self._options
        checkpointer.state.on_loaded()
        self._core = core = Core(checkpointer, self._log, self._began, has_grace=options.suspend_grace is not None)
        kernel = Kernel(core, options, self._lambda_context)
        kernel.hooks, kernel.bodies, kernel.make_link = self._host, self._bodies, partial(Link, kernel)
        make_trigger.set(lambda linked: make_source_trigger(current_kernel(), linked))
        loop.attach(kernel, self._package)
        self._suspender = Suspender(loop)

        loop.on_idle = self._on_idle
        loop.on_spin = lambda: core.termination.fault(busy_loop_error(loop))
        loop.cancel_scopes.operations_made = lambda: core.claims.made
        core.claims.may_yet_get_there = self._suspender.awaits_workflow_io
        checkpointer.could_tie = core.scheduler.could_tie
        checkpointer.before_change = Quotas(core.state, self._log.warning).count

        self._host.watch(kernel)
        if options.plugins and self._host.observed:
            from .observers import Observers  # it takes milliseconds to load

            kernel.observers = self._bodies.watcher = observers = Observers(core, self._lambda_context, options.plugins)
            checkpointer.after_change.append(observers.state_changed)
            observers.invocation_started()
        if core.state.refusal is not None:
            core.termination.fault(core.state.refusal)
        return kernel

    def _on_idle(self) -> bool:
        loop, termination = self._loop, self._termination
        if (loop.anyio_threads or loop.threads.held) and loop.threads.on_idle():
            return True
        if termination.phase is not RUNNING:
            return False
        if self._core.scheduler.act():
            return True
        self._checkpointer.send_if_due()
        if termination.phase is RUNNING:
            self._suspender.review()
        return False

    def _on_loop_exception(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if "handle" in context and error is not None and is_the_runtimes(error):
            self._termination.crash(error)
        # A task's error is not "never retrieved" if a later invocation will replay the task and await it.
        is_final = self._termination.reason in (None, TerminationReason.HANDLER_FINISHED)
        if (is_final or "future" not in context) and (error is None or not is_cancellation(error)):
            loop.default_exception_handler(context)

    # The end.

    def _stop_workflow(self, _reason: str | None) -> None:
        self._host.on_termination()
        teardown.cancel_workflow_tasks(self._loop)

    async def _finish_reply(self) -> None:
        core, reply = self._core, self._termination.reply
        if self._termination.phase is Phase.CUT_OFF:
            return
        if isinstance(reply, BaseException):
            if reply is self._giving_way:  # and not a failure that has replaced it since
                await self._resume_or(reply)
        elif reply["Status"] == "PENDING":
            if core.pending.has_moved_on():
                await self._resume_or(
                    InvocationRetry("An operation finished during suspension: Lambda must invoke again.")
                )
        elif self._should_hold(reply):
            await self._hold(reply["Error"]["ErrorMessage"])
        elif len(result := reply.get("Result", "")) > REPLY_BYTES // 16 and len(json.dumps(reply)) > REPLY_BYTES:
            self._termination.store_result()
            update = {"Id": core.state.id_for("result"), "Type": "EXECUTION", "Action": "SUCCEED", "Payload": result}
            await self._checkpointer.write_now(update)

    def _should_hold(self, reply: Reply) -> bool:
        is_astray = reply.get("Error", {}).get("ErrorType") == NonDeterminismError.__name__
        is_fault = self._termination.reason is TerminationReason.WORKFLOW_FAULT
        return is_astray and is_fault and self._options.holds_on_nondeterminism and self._host.writes

    async def _hold(self, message: str) -> None:
        state = self._core.state
        self._log.logger().error("The execution is on hold until its code is rolled back or mended. %s", message)
        retry = InvocationRetry(f"The execution is on hold: Lambda must invoke again. {message}")
        if state.refusal is not None:  # a record of ours would spoil the history for the release that wrote it
            self._termination.reply = retry
            return
        if (update := hold_update(state, "nondeterminism")) is not None:
            await self._checkpointer.write_now(update)
        if self._termination.phase is not Phase.CUT_OFF:
            is_running = hold_update(state, "nondeterminism") is None  # else its end came in the reply
            self._termination.reply = {"Status": "PENDING"} if is_running else retry

    async def _resume_or(self, retry: BaseException) -> None:
        will_resume = await ask_to_resume(self._checkpointer)
        if self._termination.phase is not Phase.CUT_OFF:  # else that failure has decided how the invocation ends
            self._termination.reply = {"Status": "PENDING"} if will_resume else retry

    # `deadline_margin`. Its first half is for bodies to stop, and its second for the last flush.

    def _watch_deadline(self) -> None:
        if (margin := self._options.deadline_margin) is None:
            return
        if (remaining := self._remaining_seconds()) > margin:
            self._loop.after(remaining - margin, partial(self._give_way, margin))
            return
        message = (
            f"deadline_margin is {margin:g} s, but this invocation has only {remaining:g} s, so no work "
            "could ever run. Lower deadline_margin or raise the function's timeout."
        )
        self._termination.fault(ValueError(message))

    def _give_way(self, margin: float) -> None:
        if self._termination.phase is RUNNING:
            self._bodies.grace = min(self._bodies.grace, margin / 2)
            self._giving_way = InvocationRetry(
                "The function's timeout is near: Lambda must invoke again. If a step is longer than the timeout "
                "less deadline_margin, split it."
            )
            self._termination.resolve(TerminationReason.DEADLINE, self._giving_way)
        self._loop.after(margin / 2, self._bodies.abandon)

    def _seconds_for_uploads(self) -> float | None:
        margin = self._options.deadline_margin
        return None if margin is None else max(0, self._remaining_seconds() - margin / 2)

    def _remaining_seconds(self) -> float:
        return float(self._lambda_context.get_remaining_time_in_millis() / 1000)
