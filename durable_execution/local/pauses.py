"""Pausing and resuming an execution."""

from durable_execution.local.engine import Engine
from durable_execution.local.execution import Execution, Pause
from durable_execution.local.records import Event
from durable_execution.local.refusals import conflict
from durable_execution.protocol import limits


def request(engine: Engine, execution: Execution, pause: Pause) -> None:
    if execution.status != "RUNNING":
        raise conflict(f"Cannot pause an execution that is {execution.status}.")
    execution.status, execution.pause = "PAUSING", pause
    engine.touch(execution)
    if execution.running is None or execution.running.pages is None:
        take_effect(engine, execution, pause.requested_at)


def take_effect(engine: Engine, execution: Execution, now: int) -> None:
    pause = execution.pause
    assert pause is not None
    execution.status = "PAUSED"
    if pause.stops_timeout:
        execution.pause = pause._replace(time_left=execution.deadline - now)
        _move_deadline(engine, execution, _latest_deadline(execution))
    details = {
        "PauseRequestTimestamp": pause.requested_at,
        "Reason": pause.reason,
        "ExecutionTimeoutPaused": pause.stops_timeout,
    }
    execution.events.append(Event("ExecutionPaused", now, details=details))
    engine.review(execution)


def resume(engine: Engine, execution: Execution, reason: str | None, now: int) -> None:
    pause = execution.pause
    if pause is None:
        raise conflict(f"Cannot resume an execution that is {execution.status}.")
    if execution.status == "PAUSED":
        details = {"ResumeRequestTimestamp": now, "Reason": reason}
        execution.events.append(Event("ExecutionResumed", now, details=details))
    if pause.time_left is not None:
        _move_deadline(engine, execution, min(now + pause.time_left, _latest_deadline(execution)))
    execution.status, execution.pause = "RUNNING", None
    engine.review(execution)


def _latest_deadline(execution: Execution) -> int:
    return execution.root.started_at + limits.DELAY_SECONDS * 1000


def _move_deadline(engine: Engine, execution: Execution, deadline: int) -> None:
    execution.deadline = deadline
    engine.deadlines.add(deadline, execution)
