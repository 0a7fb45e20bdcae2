"""Keeps warnings until they can be given out, away from workflow code and its threads."""

import threading
from collections.abc import Callable

from ...errors import DeterminismWarning
from ...runtime import emit_warning


class Collector:
    """Gives each warning out once. If it is strict, a warning fails an execution, and is given out each time."""

    def __init__(self) -> None:
        self.strict = False
        self.emit: Callable[[DeterminismWarning], None] = emit_warning
        self.spies: dict[int, object] = {}
        """The arguments that bodies have changed. One that a later invocation passes again belongs to the test."""
        self._lock = threading.Lock()
        self._seen: set[str] = set()
        self._pending: list[DeterminismWarning] = []

    def add(self, warning: DeterminismWarning) -> None:
        """The warning's text must hold its place."""
        with self._lock:
            if str(warning) not in self._seen:
                self._seen.add(str(warning))
                self._pending.append(warning)

    def take(self) -> tuple[DeterminismWarning, ...]:
        with self._lock:
            taken, self._pending = tuple(self._pending), []
            if self.strict:
                self._seen.clear()
        return taken

    def flush(self) -> None:
        """Call from the test's own coroutine, where `pytest.warns` and `-W error` apply."""
        for warning in self.take():
            if self.strict:
                raise warning
            self.emit(warning)
