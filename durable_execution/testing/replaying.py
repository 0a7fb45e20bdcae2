"""Checks code against a saved history, running no body and writing nothing."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

from ..cancellation import TerminationReason, is_cancellation
from ..client.history import HistoryError, HistorySource, ending_of, read_history, split_chain
from ..client.state import Wire, operations_in
from ..client.views import RecordedOperation, recorded_operation
from ..cpython import LIBRARIES, Place, callback_frames, frame_at
from ..errors import DeterminismWarning
from ..operations.outcomes import recorded_failure_in
from ..protocol.events import Entry, Event
from ..protocol.kinds import BOOKKEEPING, describe
from ..protocol.records import OUTCOMES, to_ms
from ..runtime import Kernel, Operation, emit_warning, is_new_work
from .guard.collector import Collector
from .guard.host import GuardedHost
from .handlers import Handler, require_durable
from .sandbox import Json, LambdaContext

_SHOWN = 10


@dataclass(frozen=True)
class Divergence:
    message: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


@dataclass(frozen=True)
class ReplayReport:
    """Truthy if the code can take the execution over."""

    divergence: Divergence | None
    unreached: tuple[RecordedOperation, ...]
    """What history holds and the code never asked for."""
    replayed: int
    """How many of history's operations the code asked for."""
    warnings: tuple[DeterminismWarning, ...]
    """What the code did that a replay may not repeat. They have no bearing on `ok`."""

    @property
    def ok(self) -> bool:
        return self.divergence is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(report_lines(self))

    __repr__ = __str__


def report_lines(report: ReplayReport) -> list[str]:
    if report.divergence is None:
        return [f"The code replays all {report.replayed} recorded operations."]
    lines = [str(report.divergence)]
    lines += [f"  never reached: {_describe(operation)}" for operation in report.unreached[:_SHOWN]]
    if len(report.unreached) > _SHOWN:
        lines.append(f"  and {len(report.unreached) - _SHOWN} more")
    return lines


async def replay(handler: Handler, history: HistorySource, *, deep: bool | None = None) -> ReplayReport:
    """Replays a history against `handler`, and returns a report that is truthy if the code can take it over.

    `history` is a file's path, a GetDurableExecutionHistory reply or its events. Of a chain, each execution is replayed
    in turn. No step runs and nothing is written. A cancel that history holds is replayed like any other event.

    `deep` also replays the inside of finished contexts, which Lambda skips. By default that is done if the execution
    has ended, since such a history stands for others that may be inside those contexts now.

    ```python
    execution = await LocalRunner(shipping).run("A-1")
    report = await replay(shipping, execution.history)
    assert report, report
    ```
    """
    require_durable(handler, "replay()")
    report = await asyncio.to_thread(
        contextvars.Context().run, lambda: replay_events(handler, read_history(history), deep)
    )
    for warning in report.warnings:
        with contextlib.suppress(DeterminismWarning):  # under `-W error`, raising would cost the caller the report
            emit_warning(warning)
    return report


def replay_events(handler: Handler, events: list[Event], deep: bool | None = None) -> ReplayReport:
    """Blocks, and needs a thread with no running loop. `events` come from `read_history`."""
    _require_data(events)
    chain, reports = split_chain(events), []
    for execution in chain:
        reports.append(report := _replay_one(handler, execution, deep))
        if report.divergence is not None:
            break
    divergence = report.divergence
    if divergence is not None and len(chain) > 1:
        divergence = replace(divergence, message=f"In execution {len(reports)} of {len(chain)}: {divergence.message}")
    warnings = {str(warning): warning for each in reports for warning in each.warnings}
    return ReplayReport(divergence, report.unreached, sum(each.replayed for each in reports), tuple(warnings.values()))


def _replay_one(handler: Handler, events: list[Event], deep: bool | None) -> ReplayReport:
    end = ending_of(events)
    operations = _as_replayed(operations_in(events), deep=end is not None if deep is None else deep)
    warnings = Collector()
    host = _ReplayHost(handler, warnings)
    execution = f"{events[0].get('Name', 'replay')}/{operations[0]['Id']}"
    event = {
        "DurableExecutionArn": f"arn:aws:lambda:us-east-1:123456789012:function:replay:1/durable-execution/{execution}",
        "CheckpointToken": "replay",
        "InitialExecutionState": {"Operations": [_in_milliseconds(wire) for wire in operations]},
        "UpdatedOperationIds": [],
    }
    divergence = None
    try:
        reply = handler(event, LambdaContext(host, sys.maxsize / 1e6, "replay", "replay"))
    except SystemExit as exit_:  # it would end the check, perhaps with the status of success
        divergence = Divergence(f"The workflow now exits the process with {exit_!r}.", *_raised_at(exit_, host))
    recorded = [wire for wire in operations[1:] if wire.get("SubType") not in BOOKKEEPING]
    unreached = tuple(recorded_operation(wire) for wire in recorded if wire["Id"] not in host.places)
    divergence = divergence or _divergence(host, reply, end, unreached)
    return ReplayReport(divergence, unreached, len(recorded) - len(unreached), warnings.take())


def _raised_at(error: BaseException | None, host: _ReplayHost) -> Place:
    frames = list(traceback.walk_tb(error.__traceback__ if error else None))
    return _first_user_place(reversed(frames)) or host.handler_place


def _divergence(
    host: _ReplayHost, reply: Json, end: Event | None, unreached: tuple[RecordedOperation, ...]
) -> Divergence | None:
    kernel, error = host.kernel, reply.get("Error") or {}
    if kernel.termination.reason is TerminationReason.WORKFLOW_FAULT:
        return Divergence(error.get("ErrorMessage", ""), *host.place_to_blame())
    recorded_error = (end or {}).get("ExecutionFailedDetails", {}).get("Error", {}).get("Payload", {})
    if error and error["ErrorType"] != recorded_error.get("ErrorType") and kernel.root.task is not None:
        raised = asyncio.CancelledError() if kernel.root.task.cancelled() else kernel.root.task.exception()
        # An execution that is still open may be about to fail in the ordinary way.
        expected = raised is not None and (is_cancellation(raised) or recorded_failure_in(kernel, raised))
        if (
            not expected
            or unreached
            or (end is not None and end["EventType"] in ("ExecutionSucceeded", "ExecutionFailed"))
        ):
            message = f"The workflow now fails with {error['ErrorType']}: {error.get('ErrorMessage')}"
            return Divergence(message, *_raised_at(raised, host))
    # Only a failure that history has too can have kept the runtime from making this check.
    if explanation := kernel.explain_unreached():
        return Divergence(explanation, *host.place_to_blame())
    return None


class _ReplayHost(GuardedHost):
    """Notes where each operation is asked for, and ends the invocation as soon as replay has caught up."""

    observed = writes = False
    kernel: Kernel

    def __init__(self, handler: Handler, warnings: Collector) -> None:
        super().__init__(self, handler, warnings)
        self.handler_place = self.last_place = _place_of(handler)
        self.places: dict[str, Place] = {}
        self._operations: list[Operation] = []

    def watch(self, kernel: Kernel) -> None:
        super().watch(kernel)
        self.kernel = kernel
        kernel.when_live(self._caught_up)  # ahead of everything that could start or write

    def _caught_up(self) -> None:
        for operation in self._operations:
            if is_new_work(operation) and not operation.check_writable():
                self.last_place = self.places[operation.id]
                return
        self.kernel.termination.suspend(TerminationReason.WAIT_SCHEDULED)

    def on_operation(self, operation: Operation) -> None:
        if self.kernel.is_running:
            # The SDK makes some operations itself, such as a map's items. They have the place of their context.
            inherited = self.places.get(operation.context.owner.id) if operation.context.owner else None
            place = (
                _first_user_place((frame, frame.f_lineno) for frame in callback_frames(frame_at(0)))
                or inherited
                or self.handler_place
            )
            self.places[operation.id] = self.last_place = place
            self._operations.append(operation)

    def place_to_blame(self) -> Place:
        blamed = self.kernel.blamed_id
        return self.last_place if blamed is None else self.places[blamed]

    def directory(self, given: object) -> None:
        return None

    def checkpoint(self, execution_arn: str, request: bytes) -> Json:
        return {}  # only an oversized result gets here

    def get_state(self, execution_arn: str, checkpoint_token: str, marker: str) -> Json:
        return {}


def _first_user_place(frames: Iterable[tuple[FrameType, int]]) -> Place | None:
    places = ((frame.f_code.co_filename, line) for frame, line in frames)
    return next((place for place in places if not place[0].startswith(LIBRARIES)), None)


def _place_of(handler: Callable[..., Any]) -> Place:
    code = getattr(inspect.unwrap(handler), "__code__", None)
    return ("<handler>", 0) if code is None else (code.co_filename, code.co_firstlineno)


def _require_data(events: list[Event]) -> None:
    for event in events:
        if any(map(Entry(event).left_out, ("Input", "Result", "Error"))):
            raise HistoryError(
                f"Event {event['EventId']} lacks its payload, so the history cannot be replayed. "
                "Save it with --include-execution-data."
            )


def _as_replayed(operations: list[Wire], *, deep: bool) -> list[Wire]:
    """Leaves out what the service would, and marks the contexts whose bodies run again."""
    parents = {wire.get("ParentId") for wire in operations}
    skipped: set[str] = set()
    kept = []
    for wire in operations:
        if wire.get("ParentId") in skipped:
            skipped.add(wire["Id"])
            continue
        kept.append(wire)
        if wire["Type"] == "CONTEXT" and wire["Status"] in OUTCOMES:
            # History does not show ReplayChildren. A success with no payload is one that was too large to store.
            oversized = wire["Status"] == "SUCCEEDED" and "Result" not in wire["ContextDetails"]
            if deep or oversized or (wire["Id"] in parents and wire["ContextDetails"].get("Result") == ""):
                wire["ContextDetails"]["ReplayChildren"] = True
            else:
                skipped.add(wire["Id"])
    return kept


def _in_milliseconds(wire: Wire) -> Wire:
    nested = {key: _in_milliseconds(value) for key, value in wire.items() if key.endswith("Details")}
    return {**wire, **nested, **{key: to_ms(value) for key, value in wire.items() if key.endswith("Timestamp")}}


def _describe(operation: RecordedOperation) -> str:
    return f"the {describe(operation.subtype, operation.name)} ({operation.status})"
