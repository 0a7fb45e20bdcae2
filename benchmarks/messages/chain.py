"""Sends messages to one chain, and counts what they cost."""

import time
from collections import Counter
from dataclasses import dataclass, field

from benchmarks.messages.rig import Rig
from durable_execution.client import DurableClient
from durable_execution.integrations.dynamodb import Directory

_PATIENCE_SECONDS = 120


@dataclass
class Cost:
    """Totals for a run of messages."""

    messages: int
    operations: int = 0
    hand_overs: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    """The sender's calls to Lambda, and everyone's to the table, by name."""
    invocation_seconds: list[float] = field(default_factory=list)
    sender_seconds: float = 0

    @property
    def cpu_seconds(self) -> float:
        return sum(self.invocation_seconds) + self.sender_seconds


class Chain:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._observer = rig, DurableClient(rig.observer)
        self._calls = Counter[str]()
        rig.sender.meta.events.register("before-call", lambda model, **_: self._calls.update([model.name]))
        self._arn, self._sent = self._observer.start("Counter", 0), 0
        self._client = self.new_client()
        self._await_rest()
        self._counted = self._count()

    def new_client(self, *, directory: bool = True) -> DurableClient:
        """One that knows nothing of the chain, as after a sender's cold start."""
        table = self._rig.table if directory else None
        return DurableClient(self._rig.sender, directory=Directory(table.name, client=table.client) if table else None)

    def send(self, count: int, *, ask: bool = False, burst: bool = False, client: DurableClient | None = None) -> Cost:
        """Unless it is a burst, each message waits until the function has suspended, and so pays for a whole replay."""
        cost, calls, client = Cost(count), self._all_calls(), client or self._client
        for left in reversed(range(count)):
            self._sent += 1
            began = time.thread_time()
            if not ask:
                client.send(self._arn, False)
            elif (reply := client.ask(self._arn, True)) != self._sent:
                raise SystemExit(f"Message {self._sent} got the reply {reply!r}.")
            cost.sender_seconds += time.thread_time() - began
            if not (burst and left):
                cost.invocation_seconds += self._await_rest()
        before, self._counted = self._counted, self._count()
        cost.operations, cost.hand_overs = (now - then for now, then in zip(self._counted, before, strict=True))
        cost.calls = self._all_calls() - calls
        return cost

    def _all_calls(self) -> Counter[str]:
        return self._calls + (self._rig.table.calls if self._rig.table else Counter())

    def _count(self) -> tuple[int, int]:
        """The chain's operations, of which each execution is one, and its executions."""
        operations, executions, ids = 0, 0, set[str]()
        for event in self._observer.history(self._arn):
            if event["EventType"] == "ExecutionStarted":
                operations, executions, ids = operations + 1, executions + 1, set()
            elif not event["EventType"].startswith(("Execution", "Invocation")) and event["Id"] not in ids:
                operations += 1
                ids.add(event["Id"])
        return operations, executions

    def _await_rest(self) -> list[float]:
        """Waits for the function to suspend with every message received. Returns each invocation's CPU time."""
        seconds, line, deadline = [], "", time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if not (line := line + self._rig.meter.readline()).endswith("\n"):
                time.sleep(0.002)
                continue
            (status, received, cpu), line = line.split(), ""
            seconds.append(float(cpu))
            if status == "PENDING" and int(received) == self._sent:
                return seconds
        raise SystemExit(f"The workflow's count did not come to rest at {self._sent} in {_PATIENCE_SECONDS} s.")
