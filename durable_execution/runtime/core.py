"""The lower parts of the runtime, which contexts, bodies and operations all work with."""

from collections.abc import Callable

from .claims import Claims
from .journal.checkpointer import Checkpointer
from .journal.stale_waits import StaleWaits
from .log import Log
from .order.holds import Holds
from .order.pending import Pending
from .order.scheduler import Scheduler


class Core:
    """One for each invocation, made when history is loaded. It does nothing itself."""

    def __init__(self, checkpointer: Checkpointer, log: Log, began: float, *, has_grace: bool) -> None:
        self.began = began
        """When the invocation began, on the monotonic clock."""
        self.checkpointer, self.log = checkpointer, log
        self.machine, self.loop = checkpointer.machine, checkpointer.loop
        self.termination, self.state = checkpointer.termination, checkpointer.state
        self.stale_waits = StaleWaits(checkpointer)
        self.holds = Holds(self.loop)
        self.pending = Pending(self.machine, self.termination, has_grace=has_grace)
        self.claims = Claims(checkpointer, log)
        self.scheduler = Scheduler(checkpointer, self.holds, self.claims.check)
        self.unanchored_timers: list[Callable[[int], None]] = []
        """See `Timer.anchor`."""
