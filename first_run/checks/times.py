"""Timestamps, from which a replay works out the order of events."""

import json
from collections.abc import Mapping
from datetime import datetime
from itertools import pairwise

from durable_execution.protocol.records import Record, to_ms

from ..findings import Broken, Unchecked, expect
from ..probe import Probe
from ..updates import callback, context, step, wait, whole_step
from .check import Topic

checks = Topic()

_STEPS = 30
_KINDS = ("step", "context", "wait", "callback")


def _ms(moment: datetime) -> int:
    return to_ms(moment.timestamp())


@checks.add(
    "Timestamps have milliseconds, and do not go backwards from one checkpoint to the next",
    needed_by="The order of completions. Each tie or reversal costs an order record (runtime/ordering.py)",
)
def timestamps_advance(probe: Probe) -> str:
    for number in range(_STEPS):
        probe.send(*whole_step(f"step-{number}"))
    ends = [probe[f"step-{number}"].end_ms for number in range(_STEPS)]
    gaps = [later - earlier for earlier, later in pairwise(ends)]
    if min(gaps) < 0:
        raise Broken(f"A step ended {-min(gaps)} ms before the one stored ahead of it")
    if all(end % 10 == 0 for end in ends):
        raise Broken(f"All {_STEPS} end times are multiples of 10 ms")
    return f"{_STEPS} steps in a row ended {min(gaps)} to {max(gaps)} ms apart"


def _times(records: Mapping[str, Record]) -> dict[str, list[int]]:
    return {name: [records[name].start_ms, records[name].end_ms] for name in _KINDS if name in records}


def _finish_one_of_each(probe: Probe) -> dict[str, list[int]]:
    """Returns their times, as the replies gave them."""
    probe.send(step("step", "START"), context("context", "START"), wait("wait", 1), callback("callback"))
    probe.answer(probe["callback"].callback_id, "yes")
    probe.poll("callback")
    probe.poll("wait")
    probe.send(step("step", "SUCCEED", Payload="1"), context("context", "SUCCEED", Payload="1"))
    return _times(probe.records)


@checks.add(
    "An operation's times are the same in the reply, a later event and the state",
    needed_by="A replay's order matching the first run's (runtime/ordering.py)",
)
def timestamps_agree(probe: Probe) -> str:
    if probe.first:
        probe.suspend(*whole_step("replied", json.dumps(_finish_one_of_each(probe))))
    replied = json.loads(probe["replied"].result)
    expect("The times in the next invocation", _times(probe.records), replied)
    expect("The state's times", _times(probe.state()), replied)
    if not set(_KINDS) <= {wire["Id"] for wire in probe.event_operations}:
        raise Unchecked("The event left the operations to a later page")
    return "They agreed to the millisecond, for a step, a context, a wait and a callback"


@checks.add(
    "History's events bear their operations' times",
    needed_by="Replaying a saved history in the order in which it ran (client/state.py)",
)
def history_times(probe: Probe) -> str:
    replied = _finish_one_of_each(probe)
    events = probe.history("ContextSucceeded")
    recorded = {name: [_ms(event["EventTimestamp"]) for event in events if event.get("Id") == name] for name in _KINDS}
    expect("History's times", recorded, replied)
    return "They agreed to the millisecond, for a step, a context, a wait and a callback"


@checks.add(
    "The execution's id and start time are the same in every invocation, the state and history",
    needed_by="Idempotency keys and random values, which are digests of both (docs/architecture.md)",
)
def start_time(probe: Probe) -> str:
    identity = [probe.execution.id, probe.execution.start_ms]
    if probe.first:
        probe.suspend(*whole_step("first", json.dumps(identity)))
    first = json.loads(probe["first"].result)
    expect("Id and start in the second invocation", identity, first)
    state = [[each.id, each.start_ms] for each in probe.state().values() if each.type == "EXECUTION"]
    expect("Id and start in the state", state, [first])
    started = probe.history("ExecutionStarted")[0]
    expect("Id and start in history", [started.get("Id"), _ms(started["EventTimestamp"])], first)
    return "Two invocations, the state and history agreed to the millisecond"


@checks.add(
    "A heartbeat timeout's end time is no earlier than the callback's start plus that timeout",
    needed_by="Knowing which completions a timeout could come before (runtime/overdue.py)",
)
def heartbeat_end(probe: Probe) -> str:
    if probe.first:
        probe.send(callback("silent", CallbackOptions={"HeartbeatTimeoutSeconds": 1}))
    silent = probe.ended("silent")
    expect("Status and error", (silent.status, silent.error.get("ErrorType")), ("TIMED_OUT", "Callback.Heartbeat"))
    seen = f"A timeout of 1 s ended {silent.end_ms - silent.start_ms:,} ms after the start"
    if silent.end_ms < silent.start_ms + 1000:
        raise Broken(seen)
    return seen
