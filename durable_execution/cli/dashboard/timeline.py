"""What the page shows of one chain."""

import json

from ...client.history import split_chain
from ...client.info import open_callbacks
from ...client.state import operations_in
from ...local import history
from ...local.execution import Execution
from ...protocol.qualifiers import function_name_of
from ...testing.bulk_jobs import counted
from ...testing.cost import cost_of
from ...testing.readable import readable_name
from ..drawing.model import drawing_of
from ..drawing.page import page_data
from .chains import Chain

_EXECUTIONS = 100
_EVENTS = 50_000
"""A chain may go on for ever. Earlier executions are left out once either of these is reached."""


class Snapshot:
    """A chain as it stands now. History only grows, so `to_json` may then run on another thread."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._parts: list[tuple[Execution, int]] = []
        events = 0
        for execution in reversed(chain.executions[-_EXECUTIONS:]):
            if events < _EVENTS:
                self._parts.insert(0, (execution, len(execution.events)))
                events += len(execution.events)
        self._has_ended = chain.executions[-1].closed
        self.version = f"{len(chain.executions)}-{events}-{chain.executions[-1].id}"

    def to_json(self, memory_mb: int) -> str:
        chain = self._chain
        events = [
            history.event_numbered(execution, number, with_data=True)
            for execution, count in self._parts
            for number in range(1, count + 1)
        ]
        callbacks = [] if self._has_ended else open_callbacks(operations_in(split_chain(events)[-1]), None)
        left_out = len(chain.executions) - len(self._parts)
        notice = (
            f"This leaves out the chain's first {counted(left_out, 'execution')}. To draw them too, run: "
            f"durable-execution show '{chain.executions[0].arn}'"
        )
        return json.dumps(
            {
                "version": self.version,
                "name": chain.name,
                "function": function_name_of(chain.origin),
                "arn": chain.executions[0].arn,
                "notice": notice if left_out else "",
                "callbacks": [{"id": each.id, "name": readable_name(each.name or "(no name)")} for each in callbacks],
                "drawing": page_data(drawing_of(events), events, cost_of(events).priced(memory_mb=memory_mb)),
            },
            separators=(",", ":"),
        )
