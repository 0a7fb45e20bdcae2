"""The runner behind `run`: it reports progress, and stops the clock at each callback until that is decided."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping
from typing import Any, assert_never

from ..client.history import Event
from ..client.state import Wire, unanswered
from ..errors import SerializationError
from ..protocol.transport import ServiceError
from ..testing.runner import Handler, LocalRunner
from ..testing.timeline import timeline
from ..testing.world import WorkflowStuckError
from .answers import Answer, Fail, Succeed, TimeOut
from .common import CliError, tell

_SETTLE_SECONDS = 0.5
"""How long a busy function may keep its callback waiting for an answer. The shortest timeout is a second."""
_CLOCK_WIDTH = len("365d 00:00:00.000")


class EmbeddedRunner(LocalRunner):
    def __init__(self, handler: Handler, functions: Mapping[str, Handler], *, quiet: bool) -> None:
        super().__init__(handler, functions)
        self.arn: str | None = None
        self._service = self._world.service
        self._progress = None if quiet else _Progress(lambda: self.history)
        self._may_be_open = False
        self._callback_parents: set[str] = set()
        self._decided: set[str] = set()
        self._platform.interceptors.append(self._notice_callbacks)

    @property
    def history(self) -> list[Event]:
        with self._world.lock:
            return self._service.history(self.arn) if self.arn else []

    def run_to_end(self, payload: Any, decide: Callable[[str | None], Answer]) -> Wire:
        """Returns GetDurableExecution's reply. `decide` runs outside the event loop, so that Ctrl-C ends a prompt."""
        try:
            execution = self._create(payload)
        except (SerializationError, ValueError) as error:
            raise CliError(f"The input cannot be used. {error}") from None
        self.arn = execution.arn
        try:
            with asyncio.Runner() as loop:
                while not execution._ended():
                    loop.run(self._run_to_a_callback(execution._ended))
                    self._show_progress()
                    if found := self._next_callback():
                        self._answer(found[0], decide(found[1]))
        except WorkflowStuckError:
            raise CliError(self._why_stuck()) from None
        except BaseException:
            self._progress = None  # functions may still be running, and an error's line must come last
            raise
        return execution._describe()

    async def _run_to_a_callback(self, ended: Callable[[], bool]) -> None:
        await self._world.run_until(lambda: self._may_be_open or ended())
        await self._world.run_until(lambda: not self._world.sandboxes, seconds=_SETTLE_SECONDS * self._fresh)

    def _show_progress(self) -> None:
        if self._progress is not None:
            with self._world.lock:
                self._progress.show()
