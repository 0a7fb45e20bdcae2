"""A runner that somebody attends: it tells its progress, sends messages, and holds the clock at each callback."""

import bisect
import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..client.info import ExecutionInfo, execution_info
from ..client.state import Wire, unanswered
from ..errors import DeterminismWarning
from ..protocol.events import Event
from ..protocol.kinds import CALLBACK
from ..protocol.port import NOT_FOUND
from ..protocol.transport import ServiceError
from .clock import MICROSECONDS
from .execution import Execution
from .handlers import Handler
from .progress import Progress
from .runner import LocalRunner

_SETTLE_SECONDS = 0.5
"""How long a busy function may keep a callback's answer or a message waiting. The shortest timeout is a second."""
_MANY_HAND_OVERS = 10


class Question(NamedTuple):
    """An open callback."""

    id: str
    name: str | None
    opened_at: float


class Invitation:
    """The inbox has room, no message is planned, and no time that passes can move the workflow on."""


class Planned(NamedTuple):
    """A message to send once this many seconds have passed since the start, and the inbox has room."""

    at: int
    id: str
    text: str


class UnknownFunctionError(LookupError):
    def __init__(self, function: str, *, is_start: bool = False) -> None:
        super().__init__(function)
        self.function, self.is_start = function, is_start


class EndlessChainError(Exception):
    """There were more hand-overs than allowed since the last message."""


class AttendedRunner(LocalRunner):
    """Runs one execution and its successors, for at most `seconds`. `say` gets a line for each event as it happens."""

    progress: Progress

    def __init__(
        self,
        handler: Handler,
        functions: Mapping[str, Handler],
        say: Callable[[str], None],
        *,
        quiet: bool,
        strict: bool,
        seconds: int | None,
        hand_overs: int,
    ) -> None:
        super().__init__(handler, functions, strict=strict)
        self.warned = False
        self.unsent: list[Planned] = []
        self.sent: list[Planned] = []
        self.seconds, self.hand_overs = seconds, hand_overs
        self._execution: Execution | None = None
        self._service = self._world.service
        self._say, self._quiet = say, quiet
        self._may_be_open = self._has_invited = self._has_told_of_hand_overs = False
        self._asked: set[str] = set()
        self._earlier_hand_overs = 0
        self._unknown_function: UnknownFunctionError | None = None
        self._platform.interceptors.append(self._notice_callbacks)

    @property
    def history(self) -> list[Event]:
        return [] if self._execution is None else self._execution.history

    @property
    def outcome(self) -> ExecutionInfo:
        assert self._execution is not None
        return execution_info(self._execution._describe())

    @property
    def takes_messages(self) -> bool:
        return self.progress.view.ending is None and self.progress.view.lowest_open_slot() is not None

    def begin(self, payload: Any) -> None:
        execution = self._create(payload)
        self.progress = Progress(self._world, execution.arn, self._say, quiet=self._quiet)
        self._execution = execution

    def plan(self, message: Planned) -> None:
        with self._world.lock:
            bisect.insort(self.unsent, message, key=lambda each: each.at)
            self._has_invited = False

    def take_warnings(self) -> tuple[DeterminismWarning, ...]:
        """Those that are new since the last call."""
        warnings = self._warnings.take()
        self.warned |= bool(warnings)
        return warnings

    def abandon(self) -> None:
        """Unlike `close`, does not wait for a step that is still running."""
        with self._world.lock:
            self._world.closed = True
            if self._execution is not None:
                self.progress.finish()

    async def next_question(self) -> Question | Invitation | None:
        """Runs until there is something to ask that has not been asked. None at the end, or when the time is up."""
        assert self._execution is not None
        world, ended = self._world, self._execution._ended

        def over() -> bool:
            return self._unknown_function is not None or self._is_endless() or ended()

        async def settle(seconds: float) -> None:
            await world.run_until(lambda: not world.sandboxes or over(), seconds=seconds)

        while True:
            await world.run_until(
                lambda: self._may_be_open or self._can_send() or self._can_invite() or over(),
                seconds=self._seconds_to_next_plan(),
            )
            if (first := self._first_unasked()) is not None:
                # The submitter goes first, and so does the effect of the last answer, which may make this one needless.
                await settle(max(0, first.opened_at + _SETTLE_SECONDS - world.clock.epoch_seconds()))
            elif self._can_send() or self._time_is_up():
                await settle(_SETTLE_SECONDS)
            if self._unknown_function is not None:
                raise self._unknown_function
            if ended():
                return None
            if self._is_endless():
                raise EndlessChainError
            if self._send_next():
                continue
            if self._time_is_up():
                return None
            if first is not None and first == self._first_unasked():
                self._asked.add(first.id)
                return first
            if self._can_invite():
                self._has_invited = True
                return Invitation()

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
            if not self._may_be_open:
                return None
            unasked = [question for question in self.open_questions() if question.id not in self._asked]
            self._may_be_open = bool(unasked)
            return min(unasked, key=lambda question: question.opened_at, default=None)

    def _notice_callbacks(self, request: Wire, send: Callable[[], Wire]) -> Wire:
        self._may_be_open |= any(update.get("SubType") == CALLBACK for update in request["Updates"])
        return send()

    # Messages and bounds. The clock counts from the start of the first execution.

    def _seconds_until(self, at: int) -> float:
        return (at * MICROSECONDS - self._world.clock.now()) / MICROSECONDS

    def _time_is_up(self) -> bool:
        return self.seconds is not None and self._seconds_until(self.seconds) <= 0

    def _seconds_to_next_plan(self) -> float | None:
        coming = [] if self.seconds is None else [max(0, self._seconds_until(self.seconds))]
        # A message that is due already waits for room, and not for the clock.
        if self.unsent and (left := self._seconds_until(self.unsent[0].at)) > 0:
            coming.append(left)
        return min(coming, default=None)

    def _can_send(self) -> bool:
        return bool(self.unsent) and self._seconds_until(self.unsent[0].at) <= 0 and self.takes_messages

    def _can_invite(self) -> bool:
        if self._has_invited or self.unsent or self._world.sandboxes:
            return False
        with self._world.lock:
            return self.takes_messages and self._service.next_due(execution_timeouts=False) is None

    def _send_next(self) -> bool:
        with self._world.lock:
            if not self._can_send():
                return False
            self._world.tick()
            self._service.fire_due()  # which may end the execution
            self.progress.catch_up()
            if self.takes_messages and (slot := self.progress.view.lowest_open_slot()) is not None:
                self._service.succeed_callback(slot[1], self.unsent[0].text)
                self.sent.append(self.unsent.pop(0))
                self._earlier_hand_overs = len(self._world.successors)
                self.progress.catch_up()
            return True

    def _hand_overs_in_a_row(self) -> int:
        """The chains of other functions count too, as nothing is told of them."""
        return len(self._world.successors) - self._earlier_hand_overs

    def _is_endless(self) -> bool:
        return self._hand_overs_in_a_row() > self.hand_overs

    def _tell_of_many_hand_overs(self) -> None:
        """Even in a quiet run, as long executions can take minutes to reach the limit."""
        count = self._hand_overs_in_a_row()
        if self.seconds is None and not self._has_told_of_hand_overs and _MANY_HAND_OVERS <= count < self.hand_overs:
            self._has_told_of_hand_overs = True
            with contextlib.suppress(OSError):  # a closed stderr must not fail a checkpoint
                self._say(f"{count} hand-overs so far. With no --for, the run gives up after {self.hand_overs:,}.")

    # The run ends before an invoke or a start can fail, so the workflow never acts on a forgotten option.

    def _function_exists(self, function: str) -> bool:
        if not super()._function_exists(function):
            self._unknown_function = self._unknown_function or UnknownFunctionError(function)
        return True

    def _start(
        self,
        caller: str | None,
        function: str,
        payload: str,
        name: str | None,
        tenant_id: str | None,
        trace_header: str | None,
    ) -> str:
        try:
            return super()._start(caller, function, payload, name, tenant_id, trace_header)
        except ServiceError as refusal:
            if refusal.code != NOT_FOUND:
                raise
            self._unknown_function = self._unknown_function or UnknownFunctionError(function, is_start=True)
            raise ServiceError(503, "ServiceException", "The run is ending.") from None  # so that the caller waits

    def _dispatch(self) -> None:
        """Follows every change, so progress and the handler's own output stay in order."""
        if self._execution is not None:
            self.progress.catch_up()
            self._tell_of_many_hand_overs()
        if not self._is_endless():  # a chain that never waits would never let the world come to rest
            super()._dispatch()
