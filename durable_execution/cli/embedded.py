"""The runner behind `run`: it reports progress, and stops the clock at each callback until that is decided."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, assert_never

from ..client.history import Event
from ..client.info import ExecutionInfo, execution_info
from ..client.state import Wire, unanswered
from ..errors import SerializationError
from ..local import history
from ..protocol.transport import ServiceError
from ..testing.runner import Handler, LocalRunner, _bare_name
from ..testing.timeline import _clock, _Narrator
from ..testing.world import WorkflowStuckError
from .answers import Answer, Fail, Succeed, TimeOut, callback_label
from .common import CliError, tell

_SETTLE_SECONDS = 0.5
"""How long a busy function may keep its callback waiting for an answer. The shortest timeout is a second."""
_CLOCK_WIDTH = len("365d 00:00:00.000")


class _Callback(NamedTuple):
    id: str
    name: str | None
    opened_at: float


class EmbeddedRunner(LocalRunner):
    def __init__(self, handler: Handler, functions: Mapping[str, Handler], *, quiet: bool) -> None:
        super().__init__(handler, functions)
        self._arn: str | None = None
        self._service = self._world.service
        self._narrator = None if quiet else _Narrator()
        self._events_shown = 0
        self._may_be_open = False
        self._decided: set[str] = set()
        self._unknown_function: str | None = None
        self._platform.interceptors.append(self._notice_callbacks)

    @property
    def history(self) -> list[Event]:
        with self._world.lock:
            return self._service.history(self._arn) if self._arn else []

    def run_to_end(self, payload: Any, decide: Callable[[str | None], Answer]) -> ExecutionInfo:
        """`decide` runs outside the event loop, so that Ctrl-C ends a prompt."""
        try:
            execution = self._create(payload)
        except (SerializationError, ValueError) as error:
            raise CliError(f"The input cannot be used. {error}") from None
        self._arn = execution.arn
        try:
            with asyncio.Runner() as loop:
                while callback := loop.run(self._run_to_a_callback(execution._ended)):
                    self._answer(callback, decide(callback.name))
        except WorkflowStuckError:
            raise CliError(self._why_stuck()) from None
        finally:
            with self._world.lock:
                self._world.closed = True
                self._narrator = None  # functions may still be running, and the outcome must come last
        return execution_info(execution._describe())

    async def _run_to_a_callback(self, ended: Callable[[], bool]) -> _Callback | None:
        """None once the execution has ended."""
        world = self._world

        def over() -> bool:
            return self._unknown_function is not None or ended()

        while True:
            await world.run_until(lambda: self._may_be_open or over())
            if (first := self._next_callback()) is not None:
                # The submitter goes first, and so does the effect of the last answer, which may make this one needless.
                left = max(0, first.opened_at + _SETTLE_SECONDS - world.clock.epoch_seconds())
                await world.run_until(lambda: not world.sandboxes or over(), seconds=left)
            if (function := self._unknown_function) is not None:
                name = _bare_name(function)
                raise CliError(
                    f"The workflow invokes {function!r}, which has no target. Pass --function "
                    f"{shlex.quote(f'{name}=module:handler')} or --invoke-result {shlex.quote(f'{name}=JSON')}."
                )
            if ended():
                return None
            if first is not None and first == self._next_callback():
                return first

    def _open_callbacks(self) -> list[_Callback]:
        """Those of invoked workflows too."""
        with self._world.lock:
            running = [arn for arn in self._executions if self._service.status(arn) == "RUNNING"]
            return [
                _Callback(wire["CallbackDetails"]["CallbackId"], name, wire["StartTimestamp"])
                for arn in running
                for wire, name in unanswered(self._service.operations(arn))
                if wire.get("SubType") == "Callback"
            ]

    def _next_callback(self) -> _Callback | None:
        with self._world.lock:
            undecided = [callback for callback in self._open_callbacks() if callback.id not in self._decided]
            self._may_be_open = bool(undecided)
            return min(undecided, key=lambda callback: callback.opened_at, default=None)

    def _answer(self, callback: _Callback, answer: Answer) -> None:
        self._decided.add(callback.id)
        with self._world.lock:
            self._world.tick()
            try:
                match answer:
                    case Succeed(text):
                        self._service.succeed_callback(callback.id, text)
                    case Fail(message):
                        self._service.fail_callback(callback.id, {"ErrorMessage": message} if message else None)
                    case TimeOut():
                        pass
                    case _:
                        assert_never(answer)
            except ServiceError as refusal:
                # Real time passes at a prompt while a blocking step runs, so the answer can be late.
                if refusal.code != "CallbackTimeoutException":
                    raise CliError(f"The answer to {callback_label(callback.name)} was refused. {refusal}") from None
                tell(f"The answer came too late for {callback_label(callback.name)}.")

    def _why_stuck(self) -> str:
        if callbacks := self._open_callbacks():
            label = callback_label(callbacks[0].name)
            return f"The workflow would wait for ever, as {label} has no timeout. Answer it, or give it a timeout=."
        return "The workflow waits only to be cancelled. Run it under `durable-execution serve`, and use `cancel`."

    def _notice_callbacks(self, request: Wire, send: Callable[[], Wire]) -> Wire:
        self._may_be_open |= any(update.get("SubType") == "Callback" for update in request["Updates"])
        return send()

    def _function_exists(self, function: str) -> bool:
        # The run ends before the invoke can fail, so the workflow never acts on a forgotten option.
        if not super()._function_exists(function):
            self._unknown_function = self._unknown_function or function
        return True

    def _dispatch(self) -> None:
        """Follows every change, so progress and the handler's own output stay in order."""
        if self._narrator is not None and self._arn is not None:
            execution = self._service._engine.find(self._arn)
            fresh = dataclasses.replace(execution, events=execution.events[self._events_shown :])
            self._events_shown = len(execution.events)
            with contextlib.suppress(OSError):  # a closed stderr must not fail a checkpoint
                for event in history.events(fresh):
                    elapsed = _clock(event["EventTimestamp"] - execution.root.started_at / 1000)
                    for text in self._narrator.tell(event):
                        tell(f"{elapsed:>{_CLOCK_WIDTH}}  {text}")
        super()._dispatch()
