"""Runs one schedule on the local runner, standing between the workflow and the service."""

import asyncio
import contextlib
import functools
import json
import random
from collections import Counter, deque
from unittest.mock import patch

from durable_execution.protocol.transport import ServiceError
from durable_execution.runtime.host import HOST_ATTRIBUTE
from durable_execution.runtime.termination import InvocationRetry
from durable_execution.testing import LocalRunner
from durable_execution.testing.clock import MICROSECONDS
from durable_execution.testing.sandbox import Killed

from .breaches import Breach
from .referee import Referee
from .schedules import CHECKPOINT, GET_STATE, KINDS, POLL, WITHHELD, can_strike

FUNCTION_SECONDS = 300
EXECUTION_SECONDS = 30 * 86_400
MOST_CALLS = 2000
REAL_SECONDS = 60
ORIGIN = 1_750_000_000 * MICROSECONDS


class Trial:
    def __init__(self, subject, schedule):
        self.subject = subject = subject.begin()
        self.calls = []
        self.struck = Counter()
        self.outcome = None
        self.has_rested = False
        self.referee = Referee(lambda: self._service.execution(self._host.arn).operations)
        self._faults = dict(schedule.faults)
        self._mishaps = deque()
        self._callbacks = set()
        self._withheld = False
        self._function_seconds = subject.function_seconds or FUNCTION_SECONDS

        self._draw = draw = random.Random(f"service {schedule.seed}")
        self._runner = LocalRunner(
            self._watched(subject.handler),
            subject.targets,
            function_timeout=self._function_seconds,
            latency=draw.choice((0, 0, 0.02)),
        )
        self._runner._execution_id = f"seed-{schedule.seed}"
        self._world = self._runner._world
        self._world.clock.origin = ORIGIN  # with the execution's id, it gives the idempotency keys
        self._service = self._world.service
        self._service.page_size = draw.choice((2, 1000, 1000) if subject.deterministic else (4, 1000, 1000, 1000))
        self._service.first_page_size = draw.choice((1, None, None))
        self._service.max_failed_invocations = 20  # a mixture of faults may use up the usual ten

    async def run(self):
        with patch.object(random.SystemRandom, "random", self._draw.random):  # the jitter of retries
            return await self._run()

    async def _run(self):
        report = self.referee.report
        execution = self._runner._create(self.subject.payload)
        try:
            async with asyncio.timeout(REAL_SECONDS):
                for seconds, act in self.subject.acts(execution):
                    await self._world.run_until(execution._ended, seconds=seconds)
                    await act()
                await self._world.run_until(execution._ended, seconds=EXECUTION_SECONDS)
                ended = execution._ended()
                await self._runner.close()
        except TimeoutError:
            report(Breach.HUNG, f"it took over {REAL_SECONDS} s of real time")
            return self
        for divergence in self.subject.divergences():
            report(Breach.DIVERGED, divergence)
        # The service forgives a few of these, but the SDK should never need that.
        if "no pending operations" in str([event.details for event in self._service.execution(execution.arn).events]):
            report(Breach.REFUSED, "an invocation replied PENDING with nothing pending")
        if not ended:
            report(Breach.HUNG, f"it is still {execution.status}")
            return self
        self.outcome = self.subject.outcome(execution)
        if not self.subject.expects(self.outcome):
            report(Breach.OUTCOME, f"{self.outcome!r:.500}")
        return self

    def _watched(self, handler):
        @functools.wraps(handler)
        def invoke(event, context):
            self._host = host = getattr(context, HOST_ATTRIBUTE)
            host.transport, host.on_operation, host.body_for = self, self.referee.on_operation, self.referee.watch_body
            self._withheld, raised = False, None
            try:
                return handler(event, context)
            except Exception as error:
                raised = error
                raise
            finally:
                with self._world.lock:
                    self._on_invocation_end(raised)

        return invoke

    def _on_invocation_end(self, error):
        if self._host.monotonic() >= self._function_seconds:
            self.referee.report(Breach.HUNG, "an invocation ran until the function's timeout")
        elif error is not None and not isinstance(error, Killed | InvocationRetry):
            self.referee.report(Breach.OUTCOME, f"an invocation raised {error!r}")
        self.referee.on_invocation_end(cut_off=self._withheld or (error is not None and bool(self.struck)))
        if self._service.status(self._host.arn) in ("PAUSING", "PAUSED"):
            self._later(1, self._service.resume, self._host.arn)

    # The transport, as the runtime sees it.

    _last_allowed = None
    """The request whose token was withheld. If its reply is lost, the service refuses the repeat as stale."""

    def checkpoint(self, arn, request):
        decoded = json.loads(request)
        updates = decoded["Updates"]
        self.referee.on_request(updates)

        def send():
            reply = self._host.checkpoint(arn, request)
            if "CheckpointToken" not in reply:
                self._withheld, self._last_allowed = True, request
            self.referee.on_stored(updates, decoded["ClientToken"])
            for update in updates:
                self.has_rested |= update.get("SubType") == "Rest"
                if update.get("SubType") == "Callback" and update["Id"] not in self._callbacks:
                    self._plan_answer(arn, update["Id"])
            return reply

        # A wait may have ended just before its cancel arrives.
        refusable = bool(updates) and all(
            (update["Type"], update["Action"]) == ("WAIT", "CANCEL") for update in updates
        )
        return self._call(CHECKPOINT if updates else POLL, send, refusable=refusable or request == self._last_allowed)

    def get_state(self, arn, token, marker):
        return self._call(GET_STATE, lambda: self._host.get_state(arn, token, marker))

    def _call(self, call, send, *, refusable=False):
        kind = self._faults.get(len(self.calls))
        self.calls.append(call)
        if len(self.calls) > MOST_CALLS:
            self.referee.report(Breach.HUNG, f"it made over {MOST_CALLS} calls")
            self._service.stop(self._host.arn)
        if kind is not None and can_strike(kind, call):
            self.struck[kind, call] += 1
            self._mishaps += KINDS[kind]
            if kind == WITHHELD and self._service.status(self._host.arn) == "RUNNING":
                self._service.pause(self._host.arn)
        mishap = self._mishaps.popleft() if self._mishaps else None
        if mishap is None or mishap.stored:
            try:
                reply = send()
            except ServiceError as refusal:
                if not refusable:
                    self.referee.report(Breach.REFUSED, f"{call}: {refusal}")
                raise
        if mishap is not None:
            raise mishap.error()
        return reply

    def _plan_answer(self, arn, operation_id):
        self._callbacks.add(operation_id)
        if (answer := self.subject.answer()) is not None:
            seconds, rejected, text = answer
            wire = next(wire for wire in self._service.operations(arn) if wire["Id"] == operation_id)
            send = self._service.fail_callback if rejected else self._service.succeed_callback
            self._later(
                seconds, send, wire["CallbackDetails"]["CallbackId"], {"ErrorMessage": text} if rejected else text
            )

    def _later(self, seconds, action, *args):
        def act():
            with contextlib.suppress(ServiceError):  # the callback has timed out, or the execution has ended
                action(*args)

        self._world.later(seconds, act)
