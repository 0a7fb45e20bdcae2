"""Groups the service's executions into chains, and lists those."""

from contextlib import suppress
from typing import NamedTuple

from ...local.execution import Execution
from ...local.records import Json
from ...local.refusals import not_found
from ...local.service import LocalService
from ...protocol.continuations import read_envelope
from ...protocol.qualifiers import execution_name_of, function_name_of
from ..drawing.rows import tone_of
from ..drawing.times import duration, instant

PAGE_SIZE = 50


class Chain(NamedTuple):
    origin: str
    """The ARN of its first execution, which may have been deleted."""
    executions: list[Execution]
    """Oldest first. Most chains have one."""

    @property
    def name(self) -> str:
        return execution_name_of(self.origin)

    @property
    def state(self) -> str:
        last = self.executions[-1]
        if last.status == "FAILED" and (last.root.error or {}).get("ErrorType") == "ExecutionCanceled":
            return "cancelled"
        return last.status.lower().replace("_", " ")

    def has_in_a_name(self, text: str) -> bool:
        return any(text in name.lower() for name in (self.name, *(each.name for each in self.executions)))

    def summary(self) -> Json:
        first, last = self.executions[0].root, self.executions[-1].root
        return {
            "arn": self.origin,
            "name": self.name,
            "function": function_name_of(self.origin),
            "state": self.state,
            "tone": tone_of(self.state),
            "started": instant(first.started_at / 1000),
            "took": "" if last.ended_at is None else duration((last.ended_at - first.started_at) / 1000),
            "executions": len(self.executions),
        }


class Chains:
    def __init__(self, service: LocalService) -> None:
        self._service = service
        self._origins: dict[str, str] = {}
        self._chains: dict[str, Chain] = {}
        self._changes: int | None = None

    def find(self, arn: str) -> Chain:
        """By the ARN of any of its executions."""
        self._catch_up()
        if (chain := self._chains.get(self._origins.get(arn, arn))) is None:
            raise not_found(
                "There is no such execution. It was deleted, or the server was restarted without --db. "
                "Choose one from the list."
            )
        return chain

    def page(self, text: str, state: str, number: int) -> Json:
        """Newest first. A `number` past the last page gives the last."""
        self._catch_up()
        text = text.strip().lower()
        chosen = [
            chain
            for chain in reversed(self._chains.values())
            if (not state or chain.state == state)
            and (not text or chain.has_in_a_name(text) or text in function_name_of(chain.origin).lower())
        ]
        last = max(0, (len(chosen) - 1) // PAGE_SIZE)
        skipped = (number := min(max(number, 0), last)) * PAGE_SIZE
        return {
            "rows": [chain.summary() for chain in chosen[skipped : skipped + PAGE_SIZE]],
            "page": number,
            "lastPage": last,
            "skipped": skipped,
            "matches": len(chosen),
            "total": len(self._chains),
        }

    def _catch_up(self) -> None:
        if self._changes == self._service.changes:
            return
        known, self._origins, self._chains, self._changes = self._origins, {}, {}, self._service.changes
        for execution in self._service.executions():
            origin = self._origins[execution.arn] = known.get(execution.arn) or _origin_of(execution)
            if origin not in self._chains:
                self._chains[origin] = Chain(origin, [])
            self._chains[origin].executions.append(execution)


def _origin_of(execution: Execution) -> str:
    with suppress(ValueError, LookupError, TypeError):  # a newer release wrote the envelope, or it is damaged
        if (envelope := read_envelope(execution.root.input, execution.name)) is not None:
            return str(envelope.origin.arn)
    return execution.arn
