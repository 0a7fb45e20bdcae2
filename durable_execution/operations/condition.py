"""wait_for_condition: one step whose attempts are polls, each storing its state for the next."""

from collections.abc import Callable
from typing import Any

from ..durations import Duration
from ..errors import ConditionNotMetError, SerializationError
from ..protocol.kinds import WAIT_FOR_CONDITION
from ..protocol.records import READY
from ..retry import Retry, delay_after
from ..runtime import Body, Call
from ..serialization import Codec
from .outcomes import read_result
from .step import Step, policy_delay

DEFAULT_POLL = Retry(attempts=60, delay=5, max_delay=300, factor=1.5)

Until = Callable[[Any], object]
PollPolicy = Retry | Callable[[Any, int], Duration | None]


class Condition(Step):
    kind = WAIT_FOR_CONDITION

    def __init__(self, call: Call, check: Body, codec: Codec, state: Any, until: Until, poll: PollPolicy) -> None:
        super().__init__(call, check, codec, Retry.NEVER, leading=(state,))
        self._until, self._poll = until, poll

    def launch(self) -> None:
        self.announce()
        if self.record is None or not self.record.attempts:
            self.attempt(self.leading)
        else:
            self.begin_work()
            self.fetch(self.record.result, self._poll_again)

    def _poll_again(self, payload: str) -> None:
        try:
            self.attempt((read_result(self, self.codec, payload),))
        except SerializationError as error:
            self.fail(error)
        self.end_work()

    def on_value(self, payload: str, value: Any) -> None:
        polls = self.attempt_number
        try:
            if self._until(value):
                super().on_value(payload, value)
                return
            delay = delay_after(self._poll, polls) if isinstance(self._poll, Retry) else self._poll(value, polls)
            if delay is None:
                raise ConditionNotMetError(
                    f"The condition of the {self} was not met in {polls} attempt{'s' * (polls > 1)}.", attempts=polls
                )
            seconds = policy_delay(delay)
            self.offload(payload, lambda stored: self.retry_after(seconds, Payload=stored), self.fail)
        except Exception as error:
            self.fail(error)

    def end_attempt(self, action: str, **fields: Any) -> None:
        # A START may erase the stored state, so a later poll sends it only together with the state that replaces it.
        start = [self.update("START")] if self.status == READY else []
        self.write(*start, self.update(action, **fields))
