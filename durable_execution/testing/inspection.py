"""What a test can read from an execution, wherever it runs."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ..chains.view import View
from ..client.history import split_chain
from ..client.state import Wire, operations_in
from ..client.views import RecordedError, RecordedOperation, recorded_error, recorded_operation
from ..protocol.continuations import unescape
from ..protocol.kinds import CALLBACK, WAIT_FOR_CALLBACK
from ..protocol.records import moment, to_ms, wire_name
from ..serialization import UNDECLARED, Codec, external_codec
from .cost import Cost, cost_of
from .timeline import timeline

watchers: list[Callable[[InspectedExecution], None]] = []
"""Told of each new execution. The pytest plugin prints a failing test's timelines this way."""


class InspectedExecution:
    """It stands for a whole chain of successors. A subclass supplies `chain`, `history`, `_describe` and `_now`."""

    _has_virtual_clock = False

    def __init__(self, arn: str, result_codec: Codec) -> None:
        self.arn = arn
        self._result_codec = result_codec
        for watcher in watchers:
            watcher(self)

    @property
    def chain(self) -> list[str]:
        """The ARNs of this execution and of those that it has continued as."""
        raise NotImplementedError

    @property
    def history(self) -> list[dict[str, Any]]:
        """The events of each execution in turn, as GetDurableExecutionHistory gives them, in epoch seconds."""
        raise NotImplementedError

    def _describe(self) -> Wire:
        """GetDurableExecution's reply for the chain's last execution, with timestamps in epoch seconds."""
        raise NotImplementedError

    def _now(self) -> float:
        raise NotImplementedError

    def _wire_operations(self) -> list[Wire]:
        return [wire for events in split_chain(self.history) for wire in operations_in(events)[1:]]

    def _last_history(self) -> list[dict[str, Any]]:
        return (split_chain(self.history) or [[]])[-1]

    def _started_at(self) -> float:
        return float(self._describe()["StartTimestamp"] if len(self.chain) == 1 else self.history[0]["EventTimestamp"])

    @property
    def published(self) -> Any:
        """What the workflow last gave to `ctx.publish`, as plain JSON values. None if nothing."""
        view = View(self.chain[-1])
        view.take_in(self._last_history())
        return external_codec(UNDECLARED, None).decode(view.published or "")

    @property
    def status(self) -> str:
        """RUNNING (also while suspended), PAUSING, PAUSED, SUCCEEDED, FAILED, TIMED_OUT or STOPPED."""
        return str(self._describe()["Status"])

    @property
    def result(self) -> Any:
        """What the handler returned, as its declared type. None unless the execution succeeded."""
        summary = self._describe()
        if summary["Status"] != "SUCCEEDED":
            return None
        return self._result_codec.decode(unescape(summary.get("Result") or "", self.arn))

    @property
    def error(self) -> RecordedError | None:
        """The error that the execution ended with, or None. After a cancel, its `type` is "ExecutionCanceled"."""
        return recorded_error(self._describe().get("Error"))

    @property
    def invocations(self) -> int:
        """How many invocations have ended."""
        return sum(event["EventType"] == "InvocationCompleted" for event in self.history)

    @property
    def elapsed(self) -> timedelta:
        """The time on the service's clock from the execution's start to its end, or to now."""
        return moment(to_ms(self._describe().get("EndTimestamp") or self._now())) - moment(to_ms(self._started_at()))

    @property
    def cost(self) -> Cost:
        """An estimate of the bill so far, from history."""
        return cost_of(self.history, is_virtual=self._has_virtual_clock)

    @property
    def timeline(self) -> str:
        """The history as text, an event to a line."""
        return "\n".join(timeline(self.history))

    @property
    def operations(self) -> list[RecordedOperation]:
        """All operations in start order, including those inside finished contexts."""
        return [recorded_operation(wire) for wire in self._wire_operations()]

    def operation(self, name: str, index: int = 0) -> RecordedOperation:
        """Returns the operation with this name. If several have it, `index` counts them in start order.

        ```python
        execution = await LocalRunner(shipping).run("A-1")
        assert execution.operation("print_label").status == "SUCCEEDED"
        ```
        """
        operations = self._wire_operations()
        named = [wire for wire in operations if wire.get("Name") == wire_name(name)]
        if not -len(named) <= index < len(named):
            names = sorted({wire["Name"] for wire in operations if "Name" in wire})
            raise LookupError(f"History has {len(named)} operations named {name!r}. Its names are {names[:50]}.")
        return recorded_operation(named[index])

    def _no_callback(self, wanted: str) -> str:
        known = [op.name for op in self.operations if op.name and op.subtype in (CALLBACK, WAIT_FOR_CALLBACK)]
        return f"Waited for {wanted}, but none is open in {self!r}. It has had {known[:50]}."

    def __repr__(self) -> str:
        error = self.error
        return f"<Execution {self.status} after {self.invocations} invocations{f': {error}' if error else ''}>"
