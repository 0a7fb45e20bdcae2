"""A runner that somebody attends: it tells its progress, and holds the clock at each callback until that is decided."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..client.info import ExecutionInfo, execution_info
from ..client.state import Wire, unanswered
from ..errors import DeterminismWarning
from ..local.history import event_numbered
from ..protocol.events import Event
from ..protocol.kinds import CALLBACK
from .execution import Execution
from .handlers import Handler
from .runner import LocalRunner
from .timeline import Narrator, clock_time

_SETTLE_SECONDS = 0.5
"""How long a busy function may keep its callback waiting for an answer. The shortest timeout is a second."""
_CLOCK_WIDTH = len("365d 00:00:00.000")


class Question(NamedTuple):
    """An open callback."""

    id: str
    name: str | None
    opened_at: float


class UnknownFunctionError(LookupError):
    def __init__(self, function: str) -> None:
        super().__init__(function)
        self.function = function


class AttendedRunner(LocalRunner):
    """Runs one execution. `say` gets a line for each event as it happens."""

    def __init__(
        self, handler: Handler, functions: Mapping[str, Handler], say: Callable[[str], None] | None, *, strict: bool
    ) -> None:
        super().__init__(handler, functions, strict=strict)
        self.warned = False
        self._execution: Execution | None = None
        self._service = self._world.service
        self._say = say
        self._narrator = Narrator()
        self._events_told = 0
        self._may_be_open = False
        self._asked: set[str] = set()
        self._unknown_function: str | None = None
        self._platform.interceptors.append(self._notice_callbacks)

    @property
    def history(self) -> list[Event]:
        return [] if self._execution is None else self._execution.history

    @property
    def outcome(self) -> ExecutionInfo:
        assert self._execution is not None
        return execution_info(self._execution._describe())

    def begin(self, payload: Any) -> None:
        self._execution = self._create(payload)

    def take_warnings(self) -> tuple[DeterminismWarning, ...]:
        """Those that are new since the last call."""
        warnings = self._warnings.take()
        self.warned |= bool(warnings)
        return warnings

    def abandon(self) -> None:
        """Unlike `close`, does not wait for a step that is still running."""
        with self._world.lock:
            self._world.closed = True
            self._say = None

    async def next_question(self) -> Question | None:
        """Runs until a callback is open that has not been asked about. None once the execution has ended."""
        assert self._execution is not None
        world, ended = self._world, self._execution._ended

        def over() -> bool:
            return self._unknown_function is not None or ended()

        while True:
            await world.run_until(lambda: self._may_be_open or over())
            if (first := self._first_unasked()) is not None:
                # The submitter goes first, and so does the effect of the last answer, which may make this one needless.
                left = max(0, first.opened_at + _SETTLE_SECONDS - world.clock.epoch_seconds())
                await world.run_until(lambda: not world.sandboxes or over(), seconds=left)
            if self._unknown_function is not None:
                raise UnknownFunctionError(self._unknown_function)
            if ended():
                return None
            if first is not None and first == self._first_unasked():
                self._asked.add(first.id)
                return first

    def open_questions(self) -> list[Question]:
        """Those of invoked workflows too."""
        with self._world.lock:
            running = [arn for arn in self._executions if self._service.status(arn) == "RUNNING"]
            return [
                Question(wire["CallbackDetails"]["CallbackId"], name, wire["StartTimestamp"])
                for arn in running
                for wire, name in unanswered(self._service.operations(arn))
                if wire.get("SubType") == CALLBACK
            ]

    def succeed(self, question: Question, text: str | None) -> None:
        with self._world.lock:
            self._world.tick()
            self._service.succeed_callback(question.id, text)

    def fail(self, question: Question, message: str | None) -> None:
        with self._world.lock:
            self._world.tick()
            self._service.fail_callback(question.id, {"ErrorMessage": message} if message else None)

    def _first_unasked(self) -> Question | None:
        with self._world.lock:
            unasked = [question for question in self.open_questions() if question.id not in self._asked]
            self._may_be_open = bool(unasked)
            return min(unasked, key=lambda question: question.opened_at, default=None)

    def _notice_callbacks(self, request: Wire, send: Callable[[], Wire]) -> Wire:
        self._may_be_open |= any(update.get("SubType") == CALLBACK for update in request["Updates"])
        return send()

    def _function_exists(self, function: str) -> bool:
        # The run ends before the invoke can fail, so the workflow never acts on a forgotten option.
        if not super()._function_exists(function):
            self._unknown_function = self._unknown_function or function
        return True

    def _dispatch(self) -> None:
        """Follows every change, so progress and the handler's own output stay in order."""
        if self._say is not None and self._execution is not None:
            execution = self._service.execution(self._execution.arn)
            while self._events_told < len(execution.events):
                self._events_told += 1
                event = event_numbered(execution, self._events_told, with_data=True)
                elapsed = clock_time(event["EventTimestamp"] - execution.root.started_at / 1000)
                lines = list(self._narrator.tell(event))
                failures = execution.failed_invocations
                if event["EventType"] == "ExecutionFailed" and failures == self._service.max_failed_invocations:
                    lines.insert(0, f"-- gave up after {failures} failed invocations; Lambda goes on until the timeout")
                for text in lines:
                    with contextlib.suppress(OSError):  # a closed stderr must not fail a checkpoint
                        self._say(f"{elapsed:>{_CLOCK_WIDTH}}  {text}")
        super()._dispatch()
