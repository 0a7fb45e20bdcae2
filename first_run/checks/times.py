"""Timestamps, from which a replay works out the order of events."""

import json
from datetime import datetime
from itertools import pairwise

from durable_execution.protocol.records import to_ms

from ..findings import Broken, Unchecked, expect
from ..probe import Probe
from ..updates import callback, step, whole_step
from .check import Topic

checks = Topic()

_STEPS = 30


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


@checks.add(
    "An operation's times are the same in the reply, a later event, the state and history",
    needed_by="A replay's order matching the first run's (runtime/ordering.py), and the replay command",
)
def timestamps_agree(probe: Probe) -> str:
    names = [f"step-{number}" for number in range(5)]

    def times() -> list[list[int]]:
        return [[probe[name].start_ms, probe[name].end_ms] for name in names]

    if probe.first:
        for name in names:
            probe.send(step(name, "START"))
            probe.send(step(name, "SUCCEED", Payload="1"))
        probe.suspend(*whole_step("replied", json.dumps(times())))
    if not set(names) <= {wire["Id"] for wire in probe.event_operations}:
        raise Unchecked("The event left the steps to a later page")
    replied = json.loads(probe["replied"].result)
    expect("The event's times", times(), replied)
    state = probe.state()
    expect("The state's times", [[state[name].start_ms, state[name].end_ms] for name in names], replied)
    events = probe.history("WaitStarted")
    recorded = [[_ms(event["EventTimestamp"]) for event in events if event.get("Id") == name] for name in names]
    expect("History's times", recorded, replied)
    return f"All four agreed to the millisecond, for the start and the end of {len(names)} steps"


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
