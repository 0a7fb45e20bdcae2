"""Drives the service in real time: saves each change, then starts the work that it calls for."""

import asyncio
import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from durable_execution.local.execution import Execution
from durable_execution.local.records import ChainedInvoke, Operation, error_object
from durable_execution.local.service import LocalService
from durable_execution.local.serving.audit import Audit
from durable_execution.local.serving.catalog import Catalog, Target
from durable_execution.local.serving.formats import Queued
from durable_execution.local.serving.lanes import MAX_DEPTH, Lanes
from durable_execution.local.serving.store import Store
from durable_execution.local.serving.workers import Outcome, Worker
from durable_execution.local.updates import BatchLimits
from durable_execution.protocol import limits
from durable_execution.protocol.qualifiers import function_name_of
from durable_execution.protocol.transport import ServiceError

# AWS's SDKs send up to 250 updates, and count 750 KB without the request around them.
_BATCH_LIMITS = BatchLimits(250, limits.BATCH_BYTES + 4 * limits.KB)
_EVENT_RETRY_SECONDS = (60, 120)
_PATIENCE_SECONDS = 2
_LONGEST_NAP_SECONDS = 1
"""The loop's clock stands still while the machine sleeps."""


class Dispatcher:
    """After any call to `service`, call `commit` before answering."""

    def __init__(self, catalog: Catalog, store: Store, lanes: Lanes, warn: Callable[[str], None]) -> None:
        self.catalog = catalog
        self.audit = Audit(catalog.functions, warn)
        self.service = LocalService(time.time)
        self.service.batch_limits = _BATCH_LIMITS
        self.service.function_exists = self._exists
        self._store = store
        self._lanes = lanes
        self._warn = warn
        self._loop = asyncio.get_running_loop()
        self._alarm: asyncio.TimerHandle | None = None
        self._depths: dict[str, int] = {}
        self._endings: dict[str, asyncio.Event] = {}
        self._missing: set[str] = set()
        self._closed = False

    def restore(self) -> None:
        """Reads all of the store. Nothing is written or run until `commit`."""
        for execution in self._store.executions():
            self.service.restore(execution)
        for queued in self._store.queue():
            self._schedule(queued)

    def commit(self) -> None:
        while invokes := self.service.take_invokes():
            for invoke in invokes:
                self._chain(invoke)
        changed = self.service.take_changed()
        self._store.save(changed)
        for execution in changed:
            arn = execution.arn
            if execution.closed:
                self._depths.pop(arn, None)
                if ending := self._endings.pop(arn, None):
                    ending.set()
            elif execution.runnable and (target := self._recall(execution.function)):
                work = partial(self._invoke, execution, target)
                self._lanes.submit(arn, target.function, self._depths.get(arn, 0), work)
        self._set_alarm()

    async def close(self) -> None:
        self._closed = True
        self._set_alarm()
        await self._lanes.close()

    def start(
        self,
        target: Target,
        payload: str | None,
        tenant_id: str | None,
        *,
        name: str | None = None,
        synchronous: bool = False,
        parent: ChainedInvoke | None = None,
        trace_header: str | None = None,
    ) -> Execution:
        assert target.function.execution_timeout is not None
        arn = self.service.start_execution(
            str(target),
            payload,
            name=name,
            timeout=target.function.execution_timeout,
            synchronous=synchronous,
            parent=parent,
            tenant_id=tenant_id,
            retention_days=target.function.retention_days,
            trace_header=trace_header,
        )
        return self.service.execution(arn)

    async def wait_for(self, execution: Execution, depth: int) -> None:
        self._deepen(execution, depth)
        self.commit()
        if not execution.closed:
            await self._endings.setdefault(execution.arn, asyncio.Event()).wait()

    async def call(
        self, target: Target, payload: str | None, tenant_id: str | None, request_id: str, depth: int
    ) -> Outcome:
        """Calls a plain function and waits for it."""
        outcome: asyncio.Future[Outcome] = self._loop.create_future()

        async def work(worker: Worker) -> None:
            outcome.set_result(await _call(worker, target, payload, tenant_id, request_id))

        self._lanes.submit(request_id, target.function, depth, work)
        return await asyncio.shield(outcome)

    def enqueue(self, queued: Queued) -> None:
        self._store.enqueue(queued)
        self._schedule(queued)

    async def _invoke(self, execution: Execution, target: Target, worker: Worker) -> None:
        self.service.fire_due()
        if execution.runnable:  # it may have been stopped or paused while it waited
            invocation = self.service.begin_invocation(execution.arn)
            self.commit()
            event = json.dumps(invocation.event)
            self._loop.call_later(_PATIENCE_SECONDS, self._watch, execution, invocation.request_id)
            outcome = await _call(
                worker, target, event, execution.tenant_id, invocation.request_id, execution.trace_header
            )
            self.service.end_invocation(invocation, reply=_decode(outcome.result), error=outcome.error)
        self.commit()

    def _chain(self, invoke: ChainedInvoke) -> None:
        depth = self._depths.get(invoke.arn, 0)
        try:
            target = self.catalog.find_to_invoke(invoke.function)
            self.audit.invoked(function_name_of(invoke.arn), target)
            if target.durable:
                self._deepen(self.start(target, invoke.payload, invoke.tenant_id, parent=invoke), depth)
            else:
                self._lanes.submit(invoke, target.function, depth, partial(self._answer, invoke, target))
        except ServiceError as refusal:
            self.service.finish_invoke(invoke, status="FAILED", error=error_object(refusal.code, refusal.message))

    async def _answer(self, invoke: ChainedInvoke, target: Target, worker: Worker) -> None:
        header = self.service.trace_header_for(invoke)
        outcome = await _call(worker, target, invoke.payload, invoke.tenant_id, str(uuid.uuid4()), header)
        if outcome.result is None:
            self.service.finish_invoke(invoke, status="FAILED", error=outcome.error)
        else:
            self.service.finish_invoke(invoke, result=outcome.result.decode(errors="replace"))
        self.commit()

    def _schedule(self, queued: Queued) -> None:
        if target := self._recall(queued.function):
            submit = partial(self._lanes.submit, queued.request_id, target.function, 0)
            work = partial(self._deliver, queued, target)
            self._loop.call_later(max(0, queued.due_at / 1000 - time.time()), submit, work)

    async def _deliver(self, queued: Queued, target: Target, worker: Worker) -> None:
        outcome = await _call(worker, target, queued.payload, queued.tenant_id, queued.request_id)
        if outcome.error is None or queued.attempts >= len(_EVENT_RETRY_SECONDS):
            self._store.dequeue(queued)
        else:
            due_at = int((time.time() + _EVENT_RETRY_SECONDS[queued.attempts]) * 1000)
            self.enqueue(queued._replace(attempts=queued.attempts + 1, due_at=due_at))

    def _deepen(self, execution: Execution, depth: int) -> None:
        if depth > self._depths.get(execution.arn, 0) and not execution.closed:
            self._depths[execution.arn] = depth
            self._lanes.deepen(execution.arn, depth)
            for invoke in _open_invokes(execution):
                self._loop.call_soon(self._deepen_invoke, execution, invoke, depth)  # chains can be too long to recurse

    def _deepen_invoke(self, caller: Execution, invoke: Operation, depth: int) -> None:
        if (child := caller.children.get(invoke.id)) is None:
            self._lanes.deepen(ChainedInvoke.of(caller.arn, invoke), depth)
        else:
            with suppress(ServiceError):  # it has just been deleted
                self._deepen(self.service.execution(child), depth)

    def _watch(self, execution: Execution, request_id: str) -> None:
        """An invocation that stays up with an invoke open may be holding the worker that the invoke needs."""
        if execution.running is not None and execution.running.request_id == request_id:
            depth = min(self._depths.get(execution.arn, 0) + 1, MAX_DEPTH)
            for invoke in _open_invokes(execution):
                if invoke.started_at / 1000 + _PATIENCE_SECONDS <= time.time():
                    self._deepen_invoke(execution, invoke, depth)
            self._loop.call_later(_PATIENCE_SECONDS, self._watch, execution, request_id)

    def _exists(self, function: str) -> bool:
        try:
            self.catalog.find(function)
        except ServiceError:
            return False
        return True

    def _recall(self, function: str) -> Target | None:
        if (target := self.catalog.recall(function)) is None and function not in self._missing:
            self._missing.add(function)
            self._warn(f"{function} is not served, so its unfinished work waits. Serve it again to go on.")
        return target

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if not self._closed and (due := self.service.next_due()) is not None:
            self._alarm = self._loop.call_later(min(due - time.time(), _LONGEST_NAP_SECONDS), self._ring)

    def _ring(self) -> None:
        self.service.fire_due()
        self.commit()


async def _call(
    worker: Worker,
    target: Target,
    payload: str | None,
    tenant_id: str | None,
    request_id: str,
    trace_header: str | None = None,
) -> Outcome:
    event = (payload or "").encode(errors="surrogatepass")
    return await worker.invoke(
        event, request_id=request_id, qualifier=target.qualifier, tenant_id=tenant_id, trace_header=trace_header
    )


def _open_invokes(execution: Execution) -> list[Operation]:
    return [each for each in execution.operations.values() if each.type == "CHAINED_INVOKE" and each.awaits_service]


def _decode(reply: bytes | None) -> object:
    try:
        return reply and json.loads(reply)
    except (ValueError, RecursionError):
        return reply  # the service refuses it, and quotes it
