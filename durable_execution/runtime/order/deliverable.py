"""An operation as the scheduler sees it, and its two life cycles."""

from collections.abc import Callable
from typing import ClassVar, Final

from ...cancellation import TerminationReason
from ...protocol.records import STARTED
from ..journal.entry import Entry, Folder
from ..stages import Stage

# Of completions within one millisecond, the lower rank comes first. The service's rank is last, because it can end
# something just after one of our calls and still within that call's millisecond.
CANCELLATION: Final = 0
OURS: Final = 1
SERVICE: Final = 2


class Caller(Stage):
    """Where an operation stands for the workflow code that made it. At the last two stages it is *settled*."""

    MADE = ("AWAITED", "CANCELLED")
    """It has its id, and does nothing until it is awaited."""
    AWAITED = ("DOOMED", "DELIVERED", "CANCELLED")
    DOOMED = ("DELIVERED", "CANCELLED")
    """Its token has fired. It is cancelled, unless its body finishes after all."""
    DELIVERED = ()
    """Workflow code has been given its outcome."""
    CANCELLED = ()
    """Workflow code has been given a cancel error, or has stopped waiting."""


class Progress(Stage):
    """Where an operation stands on its way into history."""

    IDLE = ("QUEUED", "WORKING", "WITH_SERVICE", "RECORDED", "DERIVED")
    QUEUED = ("IDLE", "WORKING", "WITH_SERVICE", "RECORDED", "DERIVED")
    """It will be launched once replay has caught up."""
    WORKING = ("WORKING", "IDLE")
    """A body, a transfer or a write is under way. Several of these can overlap."""
    WITH_SERVICE = ("QUEUED", "RECORDED")
    """Only the service can move it on: by a timer, an answer or an invoke's result."""
    RECORDED = ("IDLE",)
    """History has the outcome, which awaits its turn or has had it. A callback is here twice: created, and answered."""
    DERIVED = ()
    """It has an outcome that needs no record, because every replay arrives at the same one."""


class Deliverable(Entry):
    rank: int = OURS
    has_body: ClassVar[bool] = False
    """A body's recorded outcome stands even under a fired token. Without a body, whichever comes first wins."""
    waits_at: ClassVar[str | None] = STARTED
    """The status at which only the service can move it on."""
    suspends_for: ClassVar[TerminationReason]
    starts_grace: ClassVar[bool] = True
    """Whether waiting for it starts the clock of `suspend_grace`."""
    expires_for_sure = True
    """Whether the service ends it at `expiry_ms`, unless it has ended before."""

    stem: str
    """The part of its id that is the same on every run."""
    sequence: int
    """When this invocation made it, counted among its operations and tasks."""
    turn: int
    """Its place among completions with the same time and rank. History keeps this in the id."""
    caller: Caller
    progress: Progress
    requested_at = 0
    """How many deliveries there had been when it was awaited."""
    inside: Folder | None = None
    """The context that its body runs in, if it is a child context."""
    correction: str | None = None
    """The id of a note to store with its outcome, which says that it ran with other arguments than it began with."""
    followers: tuple[Callable[[], None], ...] = ()
    """Called when it is settled."""

    @property
    def settled(self) -> bool:
        return self.caller.is_final

    @property
    def cancelled(self) -> bool:
        return self.caller is Caller.CANCELLED

    @property
    def event_name(self) -> str:
        """What an order record calls the awaited event."""
        return self.stem

    def is_with_service(self) -> bool:
        return self.record is not None and self.record.status == self.waits_at

    def is_news(self) -> bool:
        return self.record is not None and self.context.checkpointer.state.is_news(self.record)

    def take_turn(self) -> None:
        """Gives workflow code the recorded outcome."""
        raise NotImplementedError

    def settle_without_record(self) -> None:
        """Gives workflow code an outcome that has no record."""
        raise NotImplementedError
