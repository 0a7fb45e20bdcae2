"""The state of one execution, as plain data. Times are whole epoch milliseconds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from durable_execution.local import names
from durable_execution.local.pages import Pages
from durable_execution.local.records import ChainedInvoke, ErrorObject, Event, Operation, Update

RETENTION_DAYS = 14


@dataclass(slots=True)
class Receipt:
    """The latest checkpoint, kept so that a client which lost the reply can ask again."""

    client_token: str
    checkpoint_token: str
    updates: list[Update]
    at: int
    changes: list[Operation]


class Pause(NamedTuple):
    requested_at: int
    reason: str | None
    stops_timeout: bool
    time_left: int | None = None
    """What remained of the execution's timeout when its clock was stopped."""


@dataclass(slots=True)
class Running:
    """The current invocation."""

    request_id: str
    started_at: int
    pages: Pages | None
    """Holds the valid checkpoint token. None once the token has been withheld."""
    receipt: Receipt | None = None


@dataclass(slots=True)
class Execution:
    arn: str
    id: str
    name: str
    function: str
    timeout: int
    """ExecutionTimeout, in seconds."""
    deadline: int
    result_limit: int
    parent: ChainedInvoke | None
    tenant_id: str | None = None
    retention_days: int = RETENTION_DAYS
    trace_header: str | None = None
    """What it was started with. Each of its invocations is given that."""

    status: str = "RUNNING"
    pause: Pause | None = None
    operations: dict[str, Operation] = field(default_factory=dict)
    """In start order."""
    events: list[Event] = field(default_factory=list)
    children: dict[str, str] = field(default_factory=dict)
    """The ARN of the execution that each invoke started, by operation id."""

    running: Running | None = None
    wants_invocation: bool = True
    retry_at: int | None = None
    invocations: int = 0
    failed_invocations: int = 0
    """In a row, since the last stored update."""
    tokens_issued: int = 0

    # Ordered sets of the ids of operations that the service changed.
    undelivered: dict[str, None] = field(default_factory=dict)
    updated: dict[str, None] = field(default_factory=dict)
    """Since the last successful invocation, delivered or not."""
    unsaved: dict[str, None] = field(default_factory=dict)
    """Changed by anyone since a store last emptied this."""

    open_contexts: dict[str, int] = field(default_factory=dict)
    """To save a search: contexts known to be open, as are all around them, and how many such each holds."""
    pending: int = 0
    """How many operations await the service."""
    operations_used: int = 0
    bytes_used: int = 0

    @property
    def root(self) -> Operation:
        """The EXECUTION operation, which holds the input and the outcome."""
        return self.operations[self.id]

    @property
    def unique_name(self) -> tuple[str, str]:
        """All versions of a function share their executions' names."""
        return names.split_function(self.function, "The function")[0], self.name

    @property
    def closed(self) -> bool:
        return self.status not in ("RUNNING", "PAUSING", "PAUSED")

    @property
    def runnable(self) -> bool:
        """Due an invocation, with none running."""
        return self.wants_invocation and self.running is None and self.status == "RUNNING"

    @property
    def awaits_retry(self) -> bool:
        """Its last invocation failed, and the next has not begun."""
        return self.failed_invocations > 0 and self.running is None and self.status == "RUNNING"

    def runs(self, function_arn: str, version: str | None) -> bool:
        """Whether it is of this function, whose ARN is unqualified, and of this version if one is given."""
        return self.arn.startswith(f"{function_arn}:{version}/" if version else f"{function_arn}:")

    def failures(self) -> Iterator[ErrorObject]:
        """The errors of the invocations that `failed_invocations` counts, latest first."""
        details = (event.details for event in reversed(self.events) if event.type == "InvocationCompleted")
        return islice(
            (each["Error"] for each in details if each and each["Error"] is not None), self.failed_invocations
        )

    def store(self, operation: Operation) -> None:
        if (before := self.operations.get(operation.id)) is not None:
            self.pending -= before.awaits_service
        self.pending += operation.awaits_service
        self.operations[operation.id] = operation
        self.unsaved[operation.id] = None
        if operation.type == "CONTEXT":
            self._note_context(operation)

    def _note_context(self, context: Operation) -> None:
        known, parent_id = self.open_contexts, context.parent_id
        if context.status == "STARTED" and context.id not in known and (parent_id is None or parent_id in known):
            known[context.id], change = 0, 1
        elif context.status != "STARTED" and known.get(context.id) == 0:
            del known[context.id]
            change = -1
        else:
            if context.status != "STARTED" and context.id in known:  # it has finished over open ones
                known.clear()
            return
        if parent_id is not None:
            known[parent_id] += change

    def next_token(self) -> Pages:
        self.tokens_issued += 1
        return Pages(names.checkpoint_token(self.id, self.tokens_issued))
