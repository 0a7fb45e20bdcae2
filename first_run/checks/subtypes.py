"""The SubTypes that only this SDK sends."""

import json

from durable_execution.protocol.kinds import ARGUMENTS, ORDER, READING, RESUME
from durable_execution.protocol.records import CANCEL_REQUEST

from ..findings import expect
from ..probe import Probe
from ..updates import callback, context, wait, whole_step
from .check import Topic

checks = Topic()


def _note(probe: Probe, subtype: str, payload: str) -> str:
    if probe.first:
        probe.suspend(
            *whole_step("top", payload, subtype),
            context("parent", "START"),
            *whole_step("nested", payload, subtype, ParentId="parent"),
        )
    for note, parent in ((probe["top"], None), (probe["nested"], "parent")):
        found = note.subtype, note.status, note.result, note.parent_id
        expect("SubType, status, payload and parent", found, (subtype, "SUCCEEDED", payload, parent))
    return "The next invocation got both records back, at the top level and in a context"


def _wait(probe: Probe, subtype: str) -> str:
    if probe.first:
        probe.send(wait("timer", 1, subtype))
    timer = probe.ended("timer")
    expect("SubType and status", (timer.subtype, timer.status), (subtype, "SUCCEEDED"))
    return "It ended, and the function was invoked for it"


@checks.add("A STEP with the SubType Timer is stored", needed_by="asyncio's sleeps and timeouts (runtime/timers.py)")
def timer_step(probe: Probe) -> str:
    return _note(probe, "Timer", "null")


@checks.add("A WAIT with the SubType Timer runs", needed_by="Timers that outlast an invocation (runtime/timers.py)")
def timer_wait(probe: Probe) -> str:
    return _wait(probe, "Timer")


@checks.add("A WAIT with the SubType Resume runs", needed_by="Giving way before the timeout (runtime/resumption.py)")
def resume_wait(probe: Probe) -> str:
    return _wait(probe, RESUME)


@checks.add("A STEP with the SubType Cancel is stored", needed_by="Replay of a cancel (runtime/tokens.py)")
def cancel_step(probe: Probe) -> str:
    return _note(probe, "Cancel", json.dumps({"reason": "withdrawn"}))


@checks.add("A STEP with the SubType Order is stored", needed_by="Replay of a late completion (runtime/ordering.py)")
def order_step(probe: Probe) -> str:
    return _note(probe, ORDER, json.dumps({"event": "0" * 32, "ms": 1, "turn": 1}))


@checks.add("A STEP with the SubType Arguments is stored", needed_by="Noticing changed arguments (runtime/claims.py)")
def arguments_step(probe: Probe) -> str:
    return _note(probe, ARGUMENTS, "null")


@checks.add("A STEP with the SubType Reading is stored", needed_by="Validation that could vary (operations/reading.py)")
def reading_step(probe: Probe) -> str:
    return _note(probe, READING, json.dumps({"$t": "invalid", "v": "not a date"}))


@checks.add(
    "A CALLBACK with the SubType CancelRequest comes first in history, and can be answered from there",
    needed_by="cancellable=True and the client's cancel (operations/cancel_request.py)",
)
def cancel_request(probe: Probe) -> str:
    if probe.first:
        probe.send(callback("request", CANCEL_REQUEST, Name="cancel-request"), *whole_step("work"))
        first = next(event for event in probe.history("StepStarted") if event.get("Id") in ("request", "work"))
        found = first["EventType"], first.get("SubType")
        expect("The first operation in history", found, ("CallbackStarted", CANCEL_REQUEST))
        probe.answer(first["CallbackStartedDetails"]["CallbackId"], "withdrawn")
    request = probe.ended("request")
    found_again = request.subtype, request.status, request.result
    expect("SubType, status and answer", found_again, (CANCEL_REQUEST, "SUCCEEDED", "withdrawn"))
    return "History gave its callback id, and the next invocation got the answer"
