"""Follows a local chain's events as they happen: tells them, and keeps what a sender needs to know."""

import contextlib
from collections.abc import Callable, Iterable

from ..chains.view import View
from ..local.history import event_numbered
from ..protocol.events import Event
from ..protocol.kinds import REFUSAL, REPLY
from .timeline import Narrator, clock_time
from .world import World

_CLOCK_WIDTH = len("365d 00:00:00.000")


class Progress:
    """With `quiet`, only replies and refusals are told."""

    def __init__(self, world: World, arn: str, say: Callable[[str], None], *, quiet: bool) -> None:
        self.view = View(arn)
        """Of the execution that is being told. Its successor's turn comes once it has ended."""
        self.replies: dict[str, str] = {}
        self.refusals: dict[str, str] = {}
        self._world, self._say, self._quiet = world, say, quiet
        self._narrator = Narrator(whole_answers=True)
        self._at = self._origin = world.service.execution(arn).root.started_at / 1000

    def catch_up(self) -> None:
        while True:
            view, execution = self.view, self._world.service.execution(self.view.arn)
            view.replies, view.refusals = self.replies, self.refusals  # the whole chain's
            while view.events < len(execution.events):
                view.take_in([event := event_numbered(execution, view.events + 1, with_data=True)])
                self._tell(event, execution.failed_invocations)
            if view.ending is None or (successor := self._world.successors.get(view.arn)) is None:
                return
            self.view = View(successor)

    def _tell(self, event: Event, failures: int) -> None:
        if self._quiet and event.get("SubType") not in (REPLY, REFUSAL):
            return
        lines = list(self._narrator.tell(event))
        if event["EventType"] == "ExecutionFailed" and failures == self._world.service.max_failed_invocations:
            lines.insert(0, f"-- gave up after {failures} failed invocations; Lambda goes on until the timeout")
        self._at = event["EventTimestamp"]
        self._say_all(lines)

    def finish(self) -> None:
        """For a run that stops before its execution has ended."""
        self._say_all(self._narrator.catch_up())

    def _say_all(self, lines: Iterable[str]) -> None:
        for text in lines:
            with contextlib.suppress(OSError):  # a closed stderr must not fail a checkpoint
                self._say(f"{clock_time(self._at - self._origin):>{_CLOCK_WIDTH}}  {text}")
