"""Steps of the SDK's own, whose bodies call Lambda's API."""

from collections.abc import Awaitable, Callable
from typing import Any

from ..cancellation import CancellationToken, unfold
from ..chains.reader import Reader
from ..protocol.kinds import HAND_OVER, START
from ..protocol.port import is_denied, may_pass
from ..protocol.transport import ServiceError
from ..retry import Retry, RetryPolicy
from ..runtime import Body, Call, Operation
from ..serialization import UNDECLARED, stored_codec
from .office import office_of
from .step import Step, StepContext

_ATTEMPT_SECONDS = 10.0
"""An attempt that has to wait longer fails, as the pause before a retry costs nothing."""


class Errand(Step):
    """Its body may run any number of times, so each must be safe to repeat."""

    def __init__(
        self,
        call: Call,
        kind: str,
        action: Callable[[Reader, str], Awaitable[Any]],
        retry: RetryPolicy,
        *,
        interrupt: bool = True,
        seconds: float = _ATTEMPT_SECONDS,
        undoes: bool = False,
    ) -> None:
        """`action` is given a reader, and a key that is the same for all attempts."""

        async def run(step: StepContext, _token: CancellationToken) -> Any:
            reader = office_of(call.kernel).reader(seconds)
            if kind in (START, HAND_OVER):
                reader.trace_header = self.trace_header()
            return await action(reader, step.idempotency_key)

        self.kind = kind
        body = Body(run, (), blocking=False, interrupt=interrupt, protected=True)
        super().__init__(call, body, stored_codec(UNDECLARED, None), retry, undoes=undoes)


class Fact(Operation):
    """A value that is stored at once. Unlike a note, it is an event in the order, and a replay must reach it."""

    type = "STEP"
    observed = heeds_token = False

    def __init__(self, call: Call, kind: str, payload: str) -> None:
        super().__init__(call, kind)
        self._payload = payload

    def launch(self) -> None:
        self.write(*self.context.note(self.id, self.subtype, self._payload))


def refusal_in(error: BaseException) -> ServiceError | None:
    return next((part for part in unfold(error) if isinstance(part, ServiceError)), None)


def while_passing(retry: Retry) -> RetryPolicy:
    """Retries only what the service may yet grant, a wait that timed out, and a directory that failed."""

    def policy(error: Exception, attempt: int) -> float | None:
        refusal = refusal_in(error)
        is_passing = any(isinstance(part, OSError) for part in unfold(error)) if refusal is None else may_pass(refusal)
        return retry(error, attempt) if is_passing else None

    return policy


def explained(error: ServiceError, grants: str) -> str:
    """The service's words, and what the function's role needs if it was denied."""
    said = str(error).rstrip(".")
    return f"{said}. The function's role needs {grants}." if is_denied(error) else f"{said}."
