"""A wait: a timer that the service keeps."""

from ..cancellation import TerminationReason
from ..durations import whole_seconds
from ..protocol.limits import DELAY_SECONDS
from ..runtime import SERVICE, Call, Operation


class Wait(Operation):
    type = "WAIT"
    rank = SERVICE
    needs_only_its_record = True
    suspends_for = TerminationReason.WAIT_SCHEDULED

    def __init__(self, call: Call, *, seconds: float = 0, until_ms: float | None = None) -> None:
        super().__init__(call, "Wait")
        self._seconds = seconds
        self._until_ms = until_ms

    async def elapse(self) -> None:
        await self.outcome()

    def launch(self) -> None:
        if self.record is None:
            seconds = self._seconds
            if self._until_ms is not None:
                seconds = min((self._until_ms - self.kernel.now_ms()) / 1000, DELAY_SECONDS)
            self.write(self.update("START", WaitOptions={"WaitSeconds": whole_seconds(seconds)}))
